import { setImmediate } from 'node:timers/promises';

const TURN_MS = 10;

/** Many small files are far quicker to handle synchronously. This lets the event loop in between them. */
export class Turns {
  #givenAt = performance.now();

  get isDue(): boolean {
    return performance.now() - this.#givenAt > TURN_MS;
  }

  async give(): Promise<void> {
    await setImmediate();
    this.#givenAt = performance.now();
  }
}
