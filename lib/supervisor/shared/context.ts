import type PQueue from 'p-queue';
import type { Backend } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Emit } from '../../contract/events.js';
import type { Store } from '../../contract/store.js';
import type { Settings } from '../../options/supervisor.js';
import type { Bases } from '../../state/bases.js';
import type { AbandonedCreates } from './abandoned-creates.js';
import type { CleanupWorkers } from './cleanup-workers.js';
import type { History } from './history.js';
import type { OwnContainers } from './own-containers.js';
import type { Pulls } from './pulls.js';
import type { Shelf } from './shelf.js';
import type { Vaults } from './vaults.js';

/** What the parts of one supervisor share. */
export interface Context {
  settings: Settings;
  backend: Backend;
  /** The way to list, find, resume and remove a key's containers: the backend alone does not know a taken spare. */
  containers: OwnContainers;
  store: Store;
  vaults: Vaults;
  /** Undefined unless the store keeps its records in the state directory. */
  bases: (() => Bases) | undefined;
  /** Undefined if the backend has a store of its own. */
  stateDir: string | undefined;
  owner: string;
  emit: Emit;
  /** Aborts when the supervisor's time is up: every call to the engine and the store ends with it. */
  signal: AbortSignal;
  abort(): void;
  /** Bounds the engine's creates, and nothing else: an attach never waits here. */
  creators: PQueue;
  cleaners: CleanupWorkers;
  abandonedCreates: AbandonedCreates;
  shelf: Shelf;
  pulls: Pulls;
  history: History;
}

export function closedError(): SandboxError {
  return new SandboxError('CLOSED', 'The supervisor is closed. Create a new one with createSupervisor().');
}
