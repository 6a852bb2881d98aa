import PQueue from 'p-queue';
import { withSignals } from '../../util/abort.js';
import { whenAdmitted } from '../../util/queue.js';
import { after } from '../../util/timing.js';

const LATE_MS = 2000;

export interface Turn {
  /** How long until the client must have its answer. */
  leftMs(): number;
  /** Lets the next call begin, for a call that will only wait from here on. */
  pass(): void;
  /** Refuses the calls that are waiting, which were sent in the belief that this one would have ended. */
  refuseWaiting(reason: string): void;
}

/** A connection's calls take effect one at a time, in the order in which they came. */
export class Turns {
  readonly #queue = new PQueue({ concurrency: 1 });
  readonly #waiting = new Set<(reason: Error) => void>();
  readonly #answerWithinMs: number;

  constructor(answerWithinMs: number) {
    this.#answerWithinMs = answerWithinMs;
  }

  take<T>(signal: AbortSignal, task: (turn: Turn) => Promise<T>): Promise<T> {
    const deadline = performance.now() + this.#answerWithinMs;
    return withSignals([signal], (waiting, refuse) => {
      const tooLate = (): void =>
        refuse(new Error('Nothing was done, since an earlier call has not ended. Try again.'));
      // After the deadline of any call before it, which may give a better reason.
      const cancel = after(this.#answerWithinMs + LATE_MS, tooLate);
      const stopWaiting = (): void => {
        cancel();
        this.#waiting.delete(refuse);
      };
      this.#waiting.add(refuse);
      return new Promise<T>((resolve, reject) => {
        const begin = () =>
          new Promise<void>((pass) => {
            stopWaiting();
            const leftMs = (): number => Math.max(deadline - performance.now(), 0);
            task({ leftMs, pass, refuseWaiting: (reason) => this.#refuseWaiting(reason) })
              .then(resolve, reject)
              .finally(pass);
          });
        whenAdmitted(this.#queue, waiting, begin).catch(reject).finally(stopWaiting);
      });
    });
  }

  #refuseWaiting(reason: string): void {
    for (const refuse of this.#waiting) refuse(new Error(reason));
  }
}
