import { SandboxError } from '../../../contract/errors.js';
import { sharedController, unlessAborted, withSignals } from '../../../util/abort.js';
import { after, within } from '../../../util/timing.js';
import { localMs } from '../clock.js';
import type { Cluster } from '../cluster.js';
import { type Draft, type Lease, labelOf, ownLabels } from '../objects.js';

const RETRY_MS = 1000;
const ROUND_MS = 2000;
const KEY_PREFIX = 'key.sandkeeper/';

/** After an outage every Lease has run out. A live owner tries to renew every second or two, so it gets this long to show itself. */
export const SECOND_LOOK_MS = 5000;

/** The label of an owner that ended with cleanup undone. */
export const ENDED = 'sandkeeper.ended';

export type Claim = 'hold' | 'lock';

interface Renewal {
  lease: Lease;
  sentAt: number;
}

/** On a key's record and on every owner with a claim to the key, so that one list finds them all. */
export const keyLabel = (id: string): string => KEY_PREFIX + id;

export const ownerLeaseName = (owner: string): string => `sandkeeper-owner-${owner}`;

export function hasClaim(lease: Lease, claim: Claim, id: string): boolean {
  return labelOf(lease, keyLabel(id))?.split('.').includes(claim) === true;
}

export function heldIds(lease: Lease): string[] {
  const labels = Object.keys(lease.metadata.labels ?? {}).filter((name) => name.startsWith(KEY_PREFIX));
  return labels.map((name) => name.slice(KEY_PREFIX.length)).filter((id) => hasClaim(lease, 'hold', id));
}

/**
 * This supervisor's one Lease, whose labels are its holds and locks. So one heartbeat serves all of its sandboxes,
 * one deletion lets go of them all, and a change that failed to arrive goes with the next heartbeat.
 */
export class Presence {
  readonly #cluster: Cluster;
  readonly #scope: string;
  readonly #owner: string;
  readonly #claims = { hold: new Set<string>(), lock: new Set<string>() };
  readonly #life = sharedController();
  #stored: Lease['metadata'] | undefined;
  #mayExist = false;
  #writes = 0;
  /** When the last write that arrived was sent. */
  #renewedAt = -Infinity;
  #lapses = 0;
  #lastWrite: Promise<void> = Promise.resolve();
  #nextWrite: Promise<void> | undefined;
  #cancelRenewal = (): void => {};

  constructor(cluster: Cluster, scope: string, owner: string) {
    this.#cluster = cluster;
    this.#scope = scope;
    this.#owner = owner;
  }

  async add(claim: Claim, id: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#claims[claim].add(id);
    await unlessAborted(this.#publish(), signal);
  }

  /** Makes sure that there is a Lease, though it may hold nothing. */
  async announce(signal: AbortSignal): Promise<void> {
    if (!this.#stored) await unlessAborted(this.#publish(), signal);
  }

  async drop(claim: Claim, id: string): Promise<void> {
    if (this.#claims[claim].delete(id)) await this.#publish();
  }

  /** Leaves the next heartbeat to tell the cluster: for when it has just failed to answer. */
  dropLater(claim: Claim, id: string): void {
    this.#claims[claim].delete(id);
  }

  /** Returns a function that says whether others could have taken this owner for dead at any time from now on. */
  watchForLapse(): () => boolean {
    const lapses = this.#lapses;
    return () => this.#lapses > lapses || this.#overdueMs > SECOND_LOOK_MS;
  }

  async end(isClean: boolean, signal: AbortSignal): Promise<void> {
    if (!this.#stop()) return;
    const { api } = this.#cluster;
    if (isClean) await api.delete('leases', ownerLeaseName(this.#owner), {}, signal);
    else await api.put('leases', this.#draft({ [ENDED]: '1' }), this.#stored, signal);
  }

  /** A Lease that stays runs out, and then its owner counts as dead. */
  endSync(isClean: boolean, timeoutMs: number): void {
    const { api, kubectl } = this.#cluster;
    if (this.#stop() && isClean) kubectl.deleteSync(api.address('leases', ownerLeaseName(this.#owner)), timeoutMs);
  }

  get #overdueMs(): number {
    return localMs() - this.#renewedAt - this.#cluster.settings.leaseMs;
  }

  /** Says whether there may be a Lease to see to. */
  #stop(): boolean {
    this.#life.abort(new SandboxError('CLOSED', 'The supervisor is closed. Create a new one.'));
    this.#cancelRenewal();
    return this.#mayExist;
  }

  /** Writes go one at a time, and all changes that come during one share the next. */
  #publish(): Promise<void> {
    if (!this.#nextWrite) {
      this.#nextWrite = this.#lastWrite.then(() => {
        this.#nextWrite = undefined;
        return this.#write();
      });
      this.#lastWrite = this.#nextWrite.catch(() => {});
    }
    return this.#nextWrite;
  }

  async #write(): Promise<void> {
    const { settings } = this.#cluster;
    const { signal } = this.#life;
    signal.throwIfAborted();
    this.#cancelRenewal();
    this.#mayExist = true;
    const labels: Record<string, string> = {};
    for (const [claim, ids] of Object.entries(this.#claims)) {
      for (const name of [...ids].map(keyLabel)) labels[name] = labels[name] ? `${labels[name]}.${claim}` : claim;
    }
    let renewInMs = RETRY_MS;
    try {
      const { lease, sentAt } = await this.#renew(labels, signal);
      if (this.#overdueMs > SECOND_LOOK_MS) this.#lapses++;
      this.#stored = lease.metadata;
      this.#renewedAt = sentAt;
      renewInMs = settings.leaseMs / 3;
    } finally {
      if (this.#stored && !signal.aborted)
        this.#cancelRenewal = after(renewInMs, () => void this.#publish().catch(() => {}));
    }
  }

  /** A request that an outage has swallowed outlasts the second look, so an overdue owner keeps a fresh one beside it. */
  #renew(labels: Record<string, string>, signal: AbortSignal): Promise<Renewal> {
    return withSignals([signal], async (all, endAll) => {
      const first = this.#send(labels, all);
      const nextRound = (round: AbortSignal, endRound: () => void): Promise<Renewal | undefined> => {
        const fresh = this.#stored && this.#overdueMs > 0 ? [this.#send(labels, round)] : [];
        return within(ROUND_MS, Promise.race([first, ...fresh])).finally(endRound);
      };
      try {
        let renewal = await within(RETRY_MS, first);
        while (!renewal) renewal = await withSignals([signal], nextRound);
        return renewal;
      } finally {
        endAll();
      }
    });
  }

  async #send(labels: Record<string, string>, signal: AbortSignal): Promise<Renewal> {
    const { api, clock } = this.#cluster;
    const sentAt = localMs();
    const put = (): Promise<Lease> => api.put('leases', this.#draft(labels), this.#stored, signal, { isUrgent: true });
    return { lease: await clock.learnFrom(put), sentAt };
  }

  #draft(labels: Record<string, string>): Draft {
    const { clock, settings } = this.#cluster;
    return {
      metadata: { name: ownerLeaseName(this.#owner), labels: { ...ownLabels(this.#scope, 'owner'), ...labels } },
      spec: {
        holderIdentity: this.#owner,
        leaseDurationSeconds: Math.ceil(settings.leaseMs / 1000),
        // The microseconds make every write a change, which the server then puts its own time on.
        renewTime: new Date(clock.estimate)
          .toISOString()
          .replace('Z', `${String(this.#writes++ % 1000).padStart(3, '0')}Z`),
      },
    };
  }
}
