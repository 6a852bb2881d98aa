import type { Access } from '../settings/want.js';
import type { Context } from '../shared/context.js';
import type { Transfer } from './transfers.js';
import type { KeyWorker, Task } from './worker.js';

/** How the parts of one handle get to its key. */
export interface Reach {
  context: Context;
  key: string;
  access: Access;
  /** Throws CLOSED after close(). Never keep it: a worker is dropped once it is empty. */
  worker(key?: string): KeyWorker;
}

/** A handle's own access gets a container or throws, so the task always runs. */
export function inSandbox<T>({ access, worker }: Reach, task: Task<T>, transfer?: Transfer): Promise<T> {
  return worker().call(access, task, transfer) as Promise<T>;
}
