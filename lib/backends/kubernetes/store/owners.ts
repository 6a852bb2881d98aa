import QuickLRU from 'quick-lru';
import { pause } from '../../../util/timing.js';
import { RESOLUTION_MS } from '../clock.js';
import type { Cluster } from '../cluster.js';
import { type Lease, labelOf, ROLE, writtenAt } from '../objects.js';
import { ENDED, SECOND_LOOK_MS } from './presence.js';

const MAX_SUSPECTS = 1024;

export interface Roll {
  alive: Lease[];
  dead: Lease[];
  /** The Leases that are not owners'. */
  others: Lease[];
}

/** Who is alive. An owner is dead once its Lease has run out by the API server's clock, and is the same at a second look. */
export class Owners {
  readonly #cluster: Cluster;
  readonly #self: string;
  /** When each version of an expired Lease was first seen. */
  readonly #suspects = new QuickLRU<string, number>({ maxSize: MAX_SUSPECTS });

  constructor(cluster: Cluster, self: string) {
    this.#cluster = cluster;
    this.#self = self;
  }

  /** Without `waitsToBeSure`, an owner that has not had its second look counts as alive. */
  async roll(fetch: () => Promise<Lease[]>, waitsToBeSure: boolean, signal: AbortSignal): Promise<Roll> {
    const askedAt = performance.now();
    const leases = await fetch();
    const roll: Roll = { alive: [], dead: [], others: [] };
    let sureInMs = 0;
    for (const lease of leases) {
      if (labelOf(lease, ROLE) !== 'owner') roll.others.push(lease);
      else if (labelOf(lease, ENDED)) roll.dead.push(lease);
      else if (!(await this.#hasExpired(lease, signal))) roll.alive.push(lease);
      else {
        const leftMs = this.#suspectedSince(lease) + SECOND_LOOK_MS - askedAt;
        roll[leftMs > 0 ? 'alive' : 'dead'].push(lease);
        sureInMs = Math.max(sureInMs, leftMs);
      }
    }
    if (!waitsToBeSure || sureInMs === 0) return roll;
    await pause(sureInMs, signal);
    return this.roll(fetch, false, signal);
  }

  async #hasExpired(lease: Lease, signal: AbortSignal): Promise<boolean> {
    const { holderIdentity, renewTime = '', leaseDurationSeconds = Infinity } = lease.spec;
    if (holderIdentity === this.#self) return false;
    const renewedAt = writtenAt(lease) ?? Date.parse(renewTime);
    return (await this.#cluster.clock.now(signal)) > renewedAt + RESOLUTION_MS + leaseDurationSeconds * 1000;
  }

  #suspectedSince({ metadata: { uid, resourceVersion } }: Lease): number {
    const version = `${uid}/${resourceVersion}`;
    const since = this.#suspects.get(version) ?? performance.now();
    this.#suspects.set(version, since);
    return since;
  }
}
