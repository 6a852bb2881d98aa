import dns from 'node:dns';
import PQueue from 'p-queue';
import { HOST_ALIAS } from '../../policy/egress.js';
import { canonicalHost, isAddress } from '../../policy/network-rules.js';
import { NEVER } from '../../util/abort.js';
import { SharedCalls } from '../../util/shared-calls.js';
import { LIMITS } from './limits.js';
import { Refusal } from './refusal.js';

const HOST_LOOPBACK = ['127.0.0.1', '::1'];

/** IPv4 comes first, since many hosts have an IPv6 address and no route for it. */
function lookUp(name: string): Promise<string[]> {
  return new Promise((resolve, reject) => {
    dns.lookup(name, { all: true }, (error, found) => {
      if (error) return reject(error);
      resolve(found.toSorted((a, b) => a.family - b.family).flatMap(({ address }) => canonicalHost(address) ?? []));
    });
  });
}

/** Looks up one sandbox's names, one at a time: Node has only two threads for all the lookups of a process. */
export class Resolver {
  readonly #queue = new PQueue({ concurrency: 1 });
  #pending = new SharedCalls<string[], string>();

  async addressesOf(host: string): Promise<string[]> {
    if (isAddress(host)) return [host];
    if (host === HOST_ALIAS) return HOST_LOOPBACK;
    if (!this.#pending.has(host) && this.#pending.size >= LIMITS.lookups)
      throw new Refusal(429, 'too many names are waiting to be looked up');
    return this.#pending.join(NEVER, () => this.#queue.add(() => lookUp(host)), host);
  }

  dropWaiting(): void {
    this.#queue.clear();
    this.#pending = new SharedCalls();
  }
}
