import type {
  DataLocation,
  Entry,
  KeyRecord,
  Store,
  StoreContext,
  StoreNotes,
  StoreSnapshots,
  TrashItem,
  TrashRequest,
  Unlock,
} from '../../../contract/store.js';
import { digest, LABEL } from '../../../policy/identity.js';
import { readOrigin } from '../../../policy/record.js';
import type { Cluster } from '../cluster.js';
import { isNewer, type Lease, labelOf, ROLE, selectorOf } from '../objects.js';
import { Locks } from './locks.js';
import { clusterNotes } from './notes.js';
import { Owners, type Roll } from './owners.js';
import { heldIds, keyLabel, ownerLeaseName, Presence } from './presence.js';
import { noteOf, Records, toRecord } from './records.js';
import { ClusterSpares } from './spares.js';
import { sweepIfDue } from './sweep-gate.js';
import { type Volume, Volumes } from './volumes.js';

/** No key has this id. */
const SWEEP_LOCK = 'sweep';

/** Leases and claims in the namespace, so that replicas with no shared disk agree. ../README.md lists them. */
export class ClusterStore implements Store {
  readonly isOpaque = true;
  readonly spares: ClusterSpares;
  readonly notes: StoreNotes;
  readonly snapshots: StoreSnapshots = {
    mark: (...args) => this.#volumes.mark(...args),
    renew: async (id, mark, replaced, signal) =>
      this.#volumes.renew(id, readOrigin(await this.#records.fieldsOf(id, signal)), mark, replaced, signal),
  };

  readonly #cluster: Cluster;
  readonly #scope: string;
  readonly #owner: string;
  readonly #presence: Presence;
  readonly #owners: Owners;
  readonly #locks: Locks;
  readonly #records: Records;
  readonly #volumes: Volumes;

  constructor(cluster: Cluster, { profile, owner }: StoreContext) {
    this.#cluster = cluster;
    this.#scope = digest(24, 'kubernetes', profile);
    this.#owner = owner;
    this.#presence = new Presence(cluster, this.#scope, owner);
    this.#owners = new Owners(cluster, owner);
    this.#locks = new Locks(this.#presence, owner, async (id, signal) => {
      return (await this.#roll(keyLabel(id), false, signal)).alive;
    });
    this.#records = new Records(cluster, this.#scope);
    this.notes = clusterNotes(cluster, this.#scope);
    this.#volumes = new Volumes(cluster, this.#scope);
    const parts = { presence: this.#presence, records: this.#records, volumes: this.#volumes };
    this.spares = new ClusterSpares({ cluster, scope: this.#scope, ...parts });
  }

  /** The namespace sets installs apart. Replicas share no secret that could be had without asking the cluster. */
  identity(): { scope: string; salt: string } {
    return { scope: this.#scope, salt: this.#scope };
  }

  async tryLock(id: string, signal: AbortSignal): Promise<Unlock | undefined> {
    const lock = await this.#locks.tryLock(id, signal);
    if (!lock) return undefined;
    const leaveFence = this.#cluster.fence.add({ scope: this.#scope, id, isLost: lock.isLost });
    return () => {
      leaveFence();
      this.#volumes.onUnlock(id);
      return lock.unlock();
    };
  }

  async ownerState(owner: string, signal: AbortSignal): ReturnType<Store['ownerState']> {
    if (!/^[a-z0-9-]+$/.test(owner)) return 'unknown';
    const fetch = async (): Promise<Lease[]> => {
      const lease = await this.#cluster.api.get('leases', ownerLeaseName(owner), signal);
      return lease ? [lease] : [];
    };
    const { alive, dead } = await this.#owners.roll(fetch, true, signal);
    return alive.length > 0 ? 'alive' : dead.length > 0 ? 'dead' : 'unknown';
  }

  async read(id: string, signal: AbortSignal): Promise<Entry> {
    // Only under the lock is anything decided by who holds the key, so only there is it worth a wait to be sure.
    const [roll, volumes] = await Promise.all([
      this.#roll(keyLabel(id), this.#locks.has(id), signal),
      this.#volumes.list('data', id, signal),
    ]);
    this.#records.remember(id, roll.others[0]);
    const entries = await this.#entries(roll, volumes, signal);
    return entries.get(id) ?? blankEntry(id);
  }

  async readAll(signal: AbortSignal): Promise<Entry[]> {
    // Claims first: a key's record is written before its claim is made, so no claim is seen without its record.
    const volumes = await this.#volumes.list('data', undefined, signal);
    const entries = await this.#entries(await this.#roll(ROLE, true, signal), volumes, signal);
    return [...entries.values()].filter(({ id }) => /^[0-9a-f]{32}$/.test(id));
  }

  write(id: string, record: KeyRecord, signal: AbortSignal): Promise<void> {
    return this.#records.write(id, record, signal);
  }

  forget(id: string, signal: AbortSignal): Promise<void> {
    return this.#records.forget(id, signal);
  }

  hold(id: string, signal: AbortSignal): Promise<void> {
    return this.#presence.add('hold', id, signal);
  }

  letGo(id: string): Promise<void> {
    return this.#presence.drop('hold', id);
  }

  prepareData(id: string, signal: AbortSignal): Promise<DataLocation> {
    const record = this.#records.recent(id);
    return this.#volumes.prepare(id, { key: record && noteOf(record).key }, signal);
  }

  async trashData(id: string, signal: AbortSignal, trashing: TrashRequest): Promise<boolean> {
    return this.#volumes.trash(id, readOrigin(await this.#records.fieldsOf(id, signal)), trashing, signal);
  }

  deleteEmptyData(id: string, signal: AbortSignal): Promise<boolean> {
    return this.#volumes.deleteIfEmpty(id, signal);
  }

  restoreData(item: TrashItem, signal: AbortSignal): Promise<void> {
    return this.#volumes.restore(item, signal);
  }

  listTrash(signal: AbortSignal): Promise<TrashItem[]> {
    return this.#volumes.listTrash(signal);
  }

  deleteTrash(item: TrashItem, _scrub: unknown, signal: AbortSignal): Promise<void> {
    return this.#volumes.deleteTrash(item, signal);
  }

  sweepIfDue(intervalMs: number, sweep: () => Promise<void>, signal: AbortSignal): Promise<void> {
    const tryLock = (): Promise<Unlock | undefined> => this.tryLock(SWEEP_LOCK, signal);
    return sweepIfDue(this.#cluster, this.#scope, tryLock, intervalMs, sweep, signal);
  }

  async tidy(signal: AbortSignal): Promise<void> {
    const { dead } = await this.#roll(selectorOf({ [ROLE]: 'owner' }), false, signal);
    // By version, so that one whose owner has come back is left.
    for (const { metadata } of dead.filter((lease) => !isNewer(lease)))
      await this.#cluster.api.delete('leases', metadata.name, metadata, signal);
  }

  close(isClean: boolean, signal: AbortSignal): Promise<void> {
    return this.#presence.end(isClean, signal);
  }

  closeSync(isClean: boolean, resetIds: readonly string[], timeoutMs: number): void {
    const deadline = performance.now() + timeoutMs;
    try {
      this.#volumes.trashSync(resetIds, timeoutMs);
      this.spares.dropAllSync(this.#owner, deadline - performance.now());
      this.#presence.endSync(isClean, deadline - performance.now());
    } catch {}
  }

  /** The profile's Leases that meet one more requirement of a label selector. */
  #roll(requirement: string, waitsToBeSure: boolean, signal: AbortSignal): Promise<Roll> {
    const labelSelector = `${selectorOf({ [LABEL.scope]: this.#scope })},${requirement}`;
    return this.#owners.roll(() => this.#cluster.api.list('leases', { labelSelector }, signal), waitsToBeSure, signal);
  }

  async #entries({ alive, others }: Roll, volumes: Volume[], signal: AbortSignal): Promise<Map<string, Entry>> {
    const entries = new Map<string, Entry>();
    const entryOf = (id = ''): Entry => {
      const entry = entries.get(id) ?? blankEntry(id);
      entries.set(id, entry);
      return entry;
    };
    for (const lease of others.filter((other) => labelOf(other, ROLE) === 'record')) {
      const entry = entryOf(labelOf(lease, LABEL.id));
      Object.assign(entry, toRecord(lease, await this.#cluster.clock.now(signal)));
      entry.revision = lease.metadata.resourceVersion;
    }
    for (const volume of volumes) {
      const entry = entryOf(labelOf(volume, LABEL.id));
      entry.data ??= this.#volumes.describe(volume);
      if (isNewer(volume)) entry.record = 'newer';
    }
    for (const lease of alive) {
      const owner = lease.spec.holderIdentity ?? '';
      for (const id of heldIds(lease)) entryOf(id).holders.push({ id: owner, pid: Number.parseInt(owner, 10) });
    }
    return entries;
  }
}

function blankEntry(id: string): Entry {
  return { id, record: 'missing', revision: 'missing', holders: [], data: undefined };
}
