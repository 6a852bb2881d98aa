import type { Context } from '../shared/context.js';
import { Places } from './places.js';
import { KeyWorker, type WorkerHooks } from './worker.js';

/** A worker for each key that this supervisor has anything to do with right now. */
export class KeyWorkers {
  readonly #context: Context;
  readonly #hooks: Omit<WorkerHooks, 'onEmpty'>;
  readonly #places: Places;
  readonly #workers = new Map<string, KeyWorker>();

  constructor(context: Context, hooks: Omit<WorkerHooks, 'onEmpty'>) {
    this.#context = context;
    this.#hooks = hooks;
    this.#places = new Places(context.settings.maxSandboxes);
  }

  get all(): KeyWorker[] {
    return [...this.#workers.values()];
  }

  find(key: string): KeyWorker | undefined {
    return this.#workers.get(key);
  }

  /** The caller must start a call on it at once: a worker with nothing to do is dropped. */
  open(key: string): KeyWorker {
    const worker: KeyWorker =
      this.#workers.get(key) ??
      new KeyWorker(this.#context, key, this.#places, {
        ...this.#hooks,
        onEmpty: () => this.#workers.get(key) === worker && this.#workers.delete(key),
      });
    this.#workers.set(key, worker);
    return worker;
  }
}
