import { canonicalHost, type Endpoint } from '../policy/network-rules.js';
import { NEVER, unlessAborted } from '../util/abort.js';
import { deferred } from '../util/timing.js';
import type { Line } from './line.js';
import { countIn, type Reply, textIn } from './wire/reply.js';

const OPENING_MS = 30_000;

/** The place that the agent's note names, if it is one. */
export function endpointIn({ host, port }: Reply): Endpoint | undefined {
  const name = host === undefined ? undefined : canonicalHost(textIn(host, 300));
  return name === undefined ? undefined : { host: name, port: Math.min(countIn(port), 65_535) };
}

/** Hears from the agent what the sandbox's fence has refused. */
export class RefusalWatch {
  readonly #line: Line;
  #opening: Promise<unknown> | undefined;

  constructor(line: Line) {
    this.#line = line;
  }

  /** The fence holds without it, so no failure keeps a call from the sandbox. */
  async ensure(listener: (target: Endpoint) => void, signal: AbortSignal): Promise<void> {
    this.#opening ??= this.#open(listener).catch(() => (this.#opening = undefined));
    await unlessAborted(this.#opening, signal);
  }

  async #open(listener: (target: Endpoint) => void): Promise<void> {
    const opened = deferred();
    const note = (said: Reply): void => {
      const target = endpointIn(said);
      if (target) listener(target);
      else opened.resolve();
    };
    const { result } = await this.#line.begin('refusals', {}, { note }, NEVER);
    result.catch(() => (this.#opening = undefined));
    await this.#line.expect(Promise.race([opened.promise, result]), OPENING_MS);
  }
}
