import { sharedController, unlessAborted } from './abort.js';

/** Callers who want the same thing at the same time share one call. It is called off when the last of them gives up. */
export class SharedCalls<T, Name = void> {
  readonly #calls = new Map<Name, { result: Promise<T>; controller: AbortController; waiting: number }>();

  get size(): number {
    return this.#calls.size;
  }

  has(name: Name): boolean {
    return this.#calls.has(name);
  }

  async join(signal: AbortSignal, start: (signal: AbortSignal) => Promise<T>, name: Name): Promise<T> {
    signal.throwIfAborted();
    let call = this.#calls.get(name);
    if (!call) {
      const controller = sharedController();
      call = { result: start(controller.signal), controller, waiting: 0 };
      this.#calls.set(name, call);
    }
    call.waiting++;
    try {
      return await unlessAborted(call.result, signal);
    } finally {
      if (--call.waiting === 0) {
        this.#calls.delete(name);
        if (signal.aborted) call.controller.abort(signal.reason);
      }
    }
  }
}
