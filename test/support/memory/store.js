import { marks } from './snapshots.js';

const isEmpty = (data) => !data?.files.size && !data?.mark;

/** What a state directory would hold, for one profile. */
export class SharedState {
  records = new Map();
  data = new Map();
  trash = [];
  locks = new Map();
  /** Each owner's `{ isAlive, holds }`. */
  owners = new Map();
  count = 0;

  filesAt(token) {
    return [...this.data.values(), ...this.trash].find((data) => data.token === token)?.files;
  }

  holdersOf(id) {
    return [...this.owners].filter(([, { isAlive, holds }]) => isAlive && holds.has(id)).map(([owner]) => owner);
  }
}

/** The Store of the in-memory backend. */
export class MemoryStore {
  #shared;
  #owner;
  #self = { isAlive: true, holds: new Set() };

  constructor(shared, { owner }) {
    this.#shared = shared;
    this.#owner = owner;
    shared.owners.set(owner, this.#self);
  }

  identity() {
    return { scope: 'memory', salt: 'salt' };
  }

  async tryLock(id) {
    const { locks, owners } = this.#shared;
    if (owners.get(locks.get(id))?.isAlive) return undefined;
    locks.set(id, this.#owner);
    return async () => void (locks.get(id) === this.#owner && locks.delete(id));
  }

  async ownerState(owner) {
    const found = this.#shared.owners.get(owner);
    if (!found) return 'unknown';
    return found.isAlive ? 'alive' : 'dead';
  }

  async read(id) {
    const stored = this.#shared.records.get(id);
    const data = this.#shared.data.get(id);
    return {
      id,
      record: stored ? { ...stored.record, idleMs: Date.now() - stored.usedAt } : 'missing',
      revision: stored?.revision ?? 'missing',
      holders: this.#shared.holdersOf(id).map((owner) => ({ id: owner, pid: process.pid })),
      data: data && { token: data.token, source: data.token, mark: data.mark, empty: isEmpty(data) },
    };
  }

  readAll() {
    const { records, data } = this.#shared;
    return Promise.all([...new Set([...records.keys(), ...data.keys()])].map((id) => this.read(id)));
  }

  async write(id, record) {
    this.#shared.records.set(id, { record, usedAt: Date.now() - record.idleMs, revision: this.#unique() });
  }

  async forget(id) {
    this.#shared.records.delete(id);
  }

  async hold(id) {
    this.#self.holds.add(id);
  }

  async letGo(id) {
    this.#self.holds.delete(id);
  }

  async prepareData(id) {
    const { data } = this.#shared;
    if (!data.has(id)) data.set(id, { token: this.#unique(), files: new Map() });
    return { token: data.get(id).token, source: data.get(id).token };
  }

  async trashData(id, _signal, { reason }) {
    const { data, trash, records } = this.#shared;
    const { key, remembered, retention } = records.get(id)?.record ?? {};
    if (data.has(id))
      trash.unshift({ ...data.get(id), id, origin: { key, remembered, retention, reason }, at: Date.now() });
    return data.delete(id);
  }

  async deleteEmptyData(id) {
    const { data } = this.#shared;
    if (isEmpty(data.get(id))) data.delete(id);
    return !data.has(id);
  }

  async restoreData(item) {
    const { token, files, mark } = this.#shared.trash.find(({ token }) => token === item.location);
    this.#shared.data.set(item.id, { token, files, mark });
    await this.deleteTrash(item);
  }

  async listTrash() {
    return this.#shared.trash.map(({ id, origin, token, at, ...data }) => {
      const { mark } = data;
      return { id, ...origin, mark, location: token, ageMs: Date.now() - at, empty: isEmpty(data), image: undefined };
    });
  }

  async deleteTrash({ location }) {
    this.#shared.trash = this.#shared.trash.filter(({ token }) => token !== location);
  }

  get snapshots() {
    return marks(this.#shared, this);
  }

  sweepIfDue(_intervalMs, sweep) {
    return sweep();
  }

  async tidy() {}

  async close() {
    this.closeSync();
  }

  closeSync() {
    this.#self.isAlive = false;
  }

  #unique() {
    return String(++this.#shared.count);
  }
}
