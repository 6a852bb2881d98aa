/** For each sandbox. docs/network.md lists them. */
export const LIMITS = {
  /** Just under the agent's own limit, past which a client gets no reason. */
  connections: 250,
  /** Requests that one connection has sent and that are not yet answered. */
  pipelined: 32,
  /** For each connection in HTTP/2. */
  http2Streams: 100,
  http2SessionMb: 4,
  /** Over all connections, since each stream has buffers of its own. */
  http2StreamsInAll: 500,
  headerBytes: 64 * 1024,
  requestsPerSecond: 500,
  requestsAtOnce: 2000,
  /** Names that wait to be looked up. */
  lookups: 256,
  /** For a request's head to arrive, a name to resolve, a server to accept, and a credential's function. */
  stepMs: 30_000,
  idleMs: 15 * 60_000,
  /** Different events in each window. */
  events: 20,
  eventWindowMs: 10_000,
};

export class RequestRate {
  #left = LIMITS.requestsAtOnce;
  #countedAt = performance.now();

  admits(): boolean {
    const now = performance.now();
    const earned = ((now - this.#countedAt) / 1000) * LIMITS.requestsPerSecond;
    this.#left = Math.min(this.#left + earned, LIMITS.requestsAtOnce);
    this.#countedAt = now;
    if (this.#left < 1) return false;
    this.#left--;
    return true;
  }
}

/** A client that tries one host again and again must not crowd out the news of another. */
export class EventRate {
  readonly #seen = new Set<string>();
  #since = -Infinity;

  admits(text: string): boolean {
    if (performance.now() - this.#since >= LIMITS.eventWindowMs) {
      this.#since = performance.now();
      this.#seen.clear();
    }
    if (this.#seen.has(text) || this.#seen.size >= LIMITS.events) return false;
    this.#seen.add(text);
    return true;
  }
}
