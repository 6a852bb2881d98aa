import PQueue from 'p-queue';
import { SandboxError } from '../../contract/errors.js';
import { unlessAborted } from '../../util/abort.js';
import { formatDuration } from '../../util/durations.js';
import { withDeadline, within } from '../../util/timing.js';
import { noteTimeSpentSince } from './exit-hooks.js';

const WORKERS = 8;
/** A short shutdownMs must not make an ordinary stop() fail. */
const MIN_DEADLINE_MS = 5000;
/** A removal that has used this much of its time runs on without a worker, so that a key which hangs holds up no other. */
const WORKER_SHARE = 1 / 3;

/** Runs removals, a few at a time, each under a deadline. */
export class CleanupWorkers {
  readonly deadlineMs: number;
  readonly #queue = new PQueue({ concurrency: WORKERS });
  readonly #signal: AbortSignal;
  readonly #running = new Set<{ since: number }>();
  #lastAnsweredAt = -Infinity;

  constructor(shutdownMs: number, signal: AbortSignal) {
    this.deadlineMs = Math.max(shutdownMs, MIN_DEADLINE_MS);
    this.#signal = signal;
  }

  /** When the oldest removal in flight began. */
  get busySince(): number {
    return Math.min(...[...this.#running].map(({ since }) => since));
  }

  run<T>(task: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const queuedAt = performance.now();
    return new Promise((resolve, reject) => {
      void this.#queue.add(() => {
        // Waiting counts only while the engine is silent, so that all who wait on it share one deadline.
        const ended = this.#runFrom(Math.max(queuedAt, this.#lastAnsweredAt), task).then(resolve, reject);
        return within(this.deadlineMs * WORKER_SHARE, ended);
      });
    });
  }

  async #runFrom<T>(since: number, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const running = { since };
    const timeUp = new SandboxError(
      'ENGINE_UNAVAILABLE',
      `The engine did not confirm it in ${formatDuration(this.deadlineMs)}.`,
    );
    const leftMs = since + this.deadlineMs - performance.now();
    this.#running.add(running);
    try {
      const result = await withDeadline(
        leftMs,
        () => timeUp,
        this.#signal,
        (signal) => unlessAborted(task(signal), signal),
      );
      this.#lastAnsweredAt = performance.now();
      return result;
    } catch (error) {
      if (performance.now() - since >= MIN_DEADLINE_MS - 100) noteTimeSpentSince(since);
      throw error;
    } finally {
      this.#running.delete(running);
    }
  }
}
