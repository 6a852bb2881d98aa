import { after } from '../util/timing.js';

/** The sandbox says when it is held still, and it is not trusted. */
const MOST_HELD_MS = 10 * 60_000;

/** A command's timeout, which stands still while a snapshot holds the sandbox. */
export class RunClock {
  readonly #expire: () => void;
  #leftMs: number;
  #mayHoldMs = MOST_HELD_MS;
  #isHeld = false;
  #since = performance.now();
  #cancel: (() => void) | undefined;

  constructor(timeoutMs: number, expire: () => void) {
    this.#leftMs = timeoutMs;
    this.#expire = expire;
    this.#cancel = after(timeoutMs, expire);
  }

  setHeld(isHeld: boolean): void {
    if (!this.#cancel || isHeld === this.#isHeld) return;
    const now = performance.now();
    const excusedMs = this.#isHeld ? Math.min(now - this.#since, this.#mayHoldMs) : 0;
    this.#leftMs -= now - this.#since - excusedMs;
    this.#mayHoldMs -= excusedMs;
    [this.#isHeld, this.#since] = [isHeld, now];
    this.#cancel();
    this.#cancel = after(this.#leftMs + (isHeld ? this.#mayHoldMs : 0), this.#expire);
  }

  cancel(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }
}
