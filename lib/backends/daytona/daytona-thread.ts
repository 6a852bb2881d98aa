import { serve } from '../hosted/serve.js';
import { Api } from './api.js';
import { create } from './create.js';
import { createdAt, look } from './look.js';
import type { DaytonaSettings } from './options.js';
import { remove } from './remove.js';
import { resume } from './start.js';
import { accessTo } from './terminal.js';
import { erase } from './volume.js';

serve('Daytona', (settings: DaytonaSettings) => {
  const api = new Api(settings);
  return {
    secrets: api.secrets,
    idsOf: (labels, signal) => api.idsOf(labels, signal),
    get: (id, signal) => look(api, id, signal),
    find: (name, signal) => look(api, name, signal),
    create: (order, signal) => create(api, order, signal),
    resume: (id, signal) => resume(api, id, signal),
    remove: (id, signal) => remove(api, id, signal),
    createdAt: (id, signal) => createdAt(api, id, signal),
    access: (name, signal) => accessTo(api, name, signal),
    erase: (storage, signal) => erase(api, storage, signal),
  };
});
