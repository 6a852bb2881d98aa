import { uptime } from 'node:os';
import type { Api } from './api.js';
import { type Stored, writtenAt } from './objects.js';

const FRESH_MS = 600_000;
/** The API server's times are whole seconds. */
export const RESOLUTION_MS = 1000;

/** Runs on through a laptop's sleep, and nobody can set it. */
export const localMs = (): number => uptime() * 1000;

/**
 * The API server's clock, so that replicas agree on ages whatever their own clocks say. It is read off the times that
 * the server puts on our writes, and runs a little behind: nothing seems older than it is.
 */
export class ClusterClock {
  readonly #api: Api;
  #offset: number | undefined;
  #learnedAt = -Infinity;

  constructor(api: Api) {
    this.#api = api;
  }

  /** The local clock stands in until the server's has been seen. */
  get estimate(): number {
    return this.#offset === undefined ? Date.now() : Math.round(localMs() + this.#offset);
  }

  async now(signal: AbortSignal): Promise<number> {
    if (localMs() - this.#learnedAt > FRESH_MS) {
      const draft = { metadata: { name: 'sandkeeper-clock' }, spec: { holderIdentity: 'nobody' } };
      await this.learnFrom(() => this.#api.create('leases', draft, signal, { query: { dryRun: 'All' } }));
    }
    return this.estimate;
  }

  /** `write` must change its object, or the server leaves the old time on it. */
  async learnFrom<T extends Stored>(write: () => Promise<T>): Promise<T> {
    const sentAt = localMs();
    const object = await write();
    const time = writtenAt(object);
    if (time === undefined) return object;
    this.#learnedAt = localMs();
    const [least, most] = [time - this.#learnedAt, time + RESOLUTION_MS - sentAt];
    if (this.#offset === undefined || this.#offset < least || this.#offset > most) this.#offset = least;
    return object;
  }
}
