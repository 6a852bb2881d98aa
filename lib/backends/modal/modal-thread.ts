import { serve } from '../hosted/serve.js';
import { Api } from './api.js';
import { create, createdAt } from './create.js';
import { accessTo } from './exec.js';
import type { ModalSettings } from './options.js';
import { remove } from './remove.js';
import { find, get, idsOf } from './sandboxes.js';

serve('Modal', (settings: ModalSettings) => {
  const api = new Api(settings);
  return {
    secrets: api.secrets,
    idsOf: (labels, signal) => idsOf(api, labels, signal),
    get: (id, signal) => get(api, id, signal),
    find: (name, signal) => find(api, name, signal),
    create: (order, signal) => create(api, order, signal),
    resume: async () => false,
    remove: (id, signal) => remove(api, id, signal),
    createdAt: (id, signal) => createdAt(api, id, signal),
    async access(name, signal) {
      const sandbox = await api.named(name, signal);
      return sandbox && accessTo(api, sandbox);
    },
    erase: ({ name }, signal) => api.deleteVolume(name, signal),
  };
});
