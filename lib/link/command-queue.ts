import PQueue from 'p-queue';
import { onAbort, withSignals } from '../util/abort.js';
import { after } from '../util/timing.js';

/** Commands that run at once in one sandbox. */
const MAX_COMMANDS = 8;
/** Leaves each command room for the processes that it starts. */
const PIDS_PER_COMMAND = 20;
/** A burst of quick commands is through by then. */
const WARN_AFTER_MS = 1000;

/** Bounds the commands that one process runs at once in one sandbox. */
export class CommandQueue {
  readonly #queue: PQueue;
  #hasWarned = false;

  constructor(pids: number) {
    const concurrency = Math.max(1, Math.min(MAX_COMMANDS, Math.floor((pids || Infinity) / PIDS_PER_COMMAND)));
    this.#queue = new PQueue({ concurrency });
  }

  /** The signal ends the wait. Warns once for each time that the queue backs up. */
  async run<T>(signal: AbortSignal, warn: (reason: string) => void, task: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const queue = this.#queue;
    if (queue.size === 0) this.#hasWarned = false;
    if (queue.pending < queue.concurrency) return queue.add(task);

    // p-queue frees the place of a running task when its signal aborts, so it gets one that can't abort by then.
    return withSignals([], (whileWaiting, abort) => {
      const stopListening = onAbort(signal, () => abort(signal.reason));
      const cancelWarning = after(WARN_AFTER_MS, () => this.#warnOnce(warn));
      const stopWaiting = (): void => {
        stopListening();
        cancelWarning();
      };
      const begin = (): Promise<T> => {
        stopWaiting();
        return task();
      };
      return queue.add(begin, { signal: whileWaiting }).finally(stopWaiting);
    });
  }

  #warnOnce(warn: (reason: string) => void): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    const { concurrency } = this.#queue;
    const why = concurrency < MAX_COMMANDS ? ` (one for every ${PIDS_PER_COMMAND} pids)` : '';
    warn(
      `A command is waiting, as the sandbox already runs the most at once: ${concurrency}${why}. Its timeoutMs does not count the wait; its signal ends it. Run what lasts with spawn(), or call interrupt().`,
    );
  }
}
