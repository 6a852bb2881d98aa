import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { docker } from '../backends/docker/index.js';
import { createEmitter } from '../contract/events.js';
import type { Settings } from '../options/supervisor.js';
import { FileStore } from '../state/file-store.js';
import { sharedController } from '../util/abort.js';
import { AbandonedCreates } from './shared/abandoned-creates.js';
import { CleanupWorkers } from './shared/cleanup-workers.js';
import { type Context, closedError } from './shared/context.js';
import { History } from './shared/history.js';
import { OwnContainers } from './shared/own-containers.js';
import { Pulls } from './shared/pulls.js';
import { Shelf } from './shared/shelf.js';
import { Vaults } from './shared/vaults.js';

const CREATE_WORKERS = 8;

export function createContext(settings: Settings): Context {
  const { profile, stateDir } = settings;
  const backend = settings.backend ?? docker();
  const owner = `${process.pid}-${randomBytes(6).toString('hex')}`;
  const storeContext = { profile, stateDir, owner };
  const ownStore = backend.createStore?.(storeContext);
  const store = ownStore ?? new FileStore(storeContext);
  const containers = new OwnContainers(backend, store, profile, stateDir);
  const controller = sharedController();
  const cleaners = new CleanupWorkers(settings.shutdownMs, controller.signal);
  const emit = createEmitter(settings.onEvent);
  return {
    settings,
    backend,
    containers,
    store,
    vaults: new Vaults(settings, backend, !ownStore),
    bases: store instanceof FileStore ? () => store.bases : undefined,
    stateDir: ownStore ? undefined : stateDir,
    owner,
    emit,
    signal: controller.signal,
    abort: () => controller.abort(closedError()),
    creators: new PQueue({ concurrency: CREATE_WORKERS }),
    cleaners,
    abandonedCreates: new AbandonedCreates(containers, store, cleaners, controller.signal),
    shelf: new Shelf(),
    pulls: new Pulls(backend, emit, join(stateDir, 'builds')),
    history: new History(),
  };
}
