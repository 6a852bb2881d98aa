import QuickLRU from 'quick-lru';
import type { Entry, KeyRecord } from '../../../contract/store.js';
import { isRecord } from '../../../options/schema.js';
import { LABEL } from '../../../policy/identity.js';
import { readRecord } from '../../../policy/record.js';
import { parseJson } from '../../../util/json.js';
import type { Cluster } from '../cluster.js';
import { isNewer, type Lease, ownLabels } from '../objects.js';
import { keyLabel } from './presence.js';

/** An annotation of JSON, on a record and on a claim. */
export const NOTE = 'sandkeeper.note';
/** Each process knows the cluster's time only to within a second or two. */
const FUTURE_SLACK_MS = 60_000;
const MAX_REMEMBERED = 1024;

export function noteOf({ metadata }: Pick<Lease, 'metadata'>): Record<string, unknown> {
  const note = parseJson(metadata.annotations?.[NOTE] ?? '');
  return isRecord(note) ? note : {};
}

/** Undefined for anything but a time, and for one from the future. */
export function ageOf(time: unknown, now: number): number | undefined {
  return typeof time === 'number' && now - time > -FUTURE_SLACK_MS ? Math.max(now - time, 0) : undefined;
}

export function toRecord(lease: Lease, now: number): Pick<Entry, 'record' | 'isUndated'> {
  if (isNewer(lease)) return { record: 'newer' };
  const note = noteOf(lease);
  return readRecord(note, ageOf(note.usedAt, now));
}

/** A Lease for each key, which nobody holds or renews: it only carries the record. */
export class Records {
  readonly #cluster: Cluster;
  readonly #scope: string;
  /** The records last seen. A write follows a read, and must name the version that it replaces. */
  readonly #recent = new QuickLRU<string, Lease>({ maxSize: MAX_REMEMBERED });
  #writes = 0;

  constructor(cluster: Cluster, scope: string) {
    this.#cluster = cluster;
    this.#scope = scope;
  }

  nameOf(id: string): string {
    return `sandkeeper-${this.#scope}-${id}`;
  }

  recent(id: string): Lease | undefined {
    return this.#recent.get(id);
  }

  /** The stored fields of the key's record, as last seen. */
  async fieldsOf(id: string, signal: AbortSignal): Promise<Record<string, unknown>> {
    const lease = this.recent(id) ?? (await this.#cluster.api.get('leases', this.nameOf(id), signal));
    return lease ? noteOf(lease) : {};
  }

  remember(id: string, lease: Lease | undefined): void {
    if (lease) this.#recent.set(id, lease);
    else this.#recent.delete(id);
  }

  async write(id: string, { idleMs, ...record }: KeyRecord, signal: AbortSignal): Promise<void> {
    const { api, clock, fence } = this.#cluster;
    // The count makes every write a change, and only a change gets a new version.
    const note = { ...record, usedAt: Math.round((await clock.now(signal)) - idleMs), write: ++this.#writes };
    const metadata = {
      name: this.nameOf(id),
      labels: { ...ownLabels(this.#scope, 'record'), [LABEL.id]: id, [keyLabel(id)]: 'record' },
      annotations: { [NOTE]: JSON.stringify(note) },
    };
    const fenced = fence.around(this.#scope, id);
    this.remember(id, await api.put('leases', { metadata }, this.recent(id)?.metadata, signal, fenced));
  }

  async forget(id: string, signal: AbortSignal): Promise<void> {
    this.remember(id, undefined);
    const { api, fence } = this.#cluster;
    await api.delete('leases', this.nameOf(id), {}, signal, fence.around(this.#scope, id));
  }
}
