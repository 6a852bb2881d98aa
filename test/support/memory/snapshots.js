// Snapshots for the in-memory backend: a store with one chunk for each part, and a link's way to fill and read it.
import { hashOf } from '../../../dist/policy/chunks.js';

export function marks(shared, store) {
  return {
    async mark(id, mark) {
      if (shared.data.has(id)) shared.data.get(id).mark = mark;
    },
    async renew(id, mark, replaced) {
      shared.data.get(id).mark = replaced.mark;
      if (replaced !== 'delete') void store.trashData(id, undefined, { reason: 'rollback' });
      shared.data.set(id, { token: String(++shared.count), files: new Map(), mark });
    },
  };
}

/** Stands in for lib/state/snapshots/vault.ts. */
export class MemoryVault {
  #chunks = new Map();
  #albums = new Map();

  album(name) {
    const [chunks, albums] = [this.#chunks, this.#albums];
    const notes = () => albums.get(name) ?? new Map();
    const set = async (id, note) => void (note ? albums.set(name, notes().set(id, note)) : notes().delete(id));
    return {
      list: async () => [...notes()].flatMap(([id, note]) => (id === 'pending' ? [] : [note])),
      pending: async () => notes().get('pending'),
      make: async () => void albums.set(name, notes()),
      commit: (snapshot) => set(snapshot.id, snapshot),
      drop: (id) => set(id),
      setPending: (pending) => set('pending', pending),
      put: async (hash, bytes) => chunks.set(hash.toString('hex'), bytes) && 0,
      index: async ({ hashes, ...part }) => ({ part: { ...part, index: [hashes.toString('hex')] }, added: 0 }),
      lend: async () => Buffer.alloc(0),
      async *read(parts) {
        for (const { index } of parts) yield { bytes: chunks.get(index[0]) };
      },
      async flush() {},
      hasLeftovers: async () => false,
      tidy: async () => albums.get(name)?.size === 0,
      erase: async () => void albums.delete(name),
    };
  }

  async sweep() {}
}

const holdsFiles = ({ target }) => target === '/workspace';

/** Stands in for lib/link/snapshots.ts. `reach` waits as the engine's faults say, and throws if the container has stopped. */
export function snapshotLink(container, reach) {
  return {
    async capture(parts, _createdAt, sink, signal) {
      await reach(signal);
      const cut = [];
      for (const part of parts) {
        const files = holdsFiles(part) ? [...container.files] : [];
        const bytes = Buffer.from(
          JSON.stringify(files.map(([path, data]) => [path, Buffer.from(data).toString('base64')])),
        );
        await sink.put(hashOf(bytes), bytes);
        cut.push({ ...part, hashes: hashOf(bytes), bytes: 0 });
      }
      return { parts: cut, installs: 0, unread: 0 };
    },
    async restore({ parts }, chunks, signal) {
      await reach(signal);
      let position = 0;
      for await (const bytes of chunks) {
        if (!holdsFiles(parts[position++])) continue;
        container.files.clear();
        for (const [path, data] of JSON.parse(bytes)) container.files.set(path, Buffer.from(data, 'base64'));
      }
      return { homeless: [], denied: 0, missing: 0, example: '', covered: 0 };
    },
  };
}
