// The `snapshots` of the in-memory store and backend, over maps of files.

export function snapshotFolders(shared, store) {
  const dataOf = (id) => shared.data.get(id);
  const list = async (id) => dataOf(id)?.snapshots ?? [];
  const without = async (id, snapshot) => (await list(id)).filter((other) => other.id !== snapshot.id);
  return {
    list,
    begin: async () => (++shared.count).toString(16).padStart(12, '0'),
    async commit(id, snapshot) {
      dataOf(id).snapshots = [...(await without(id, snapshot)), snapshot].sort((a, b) => a.number - b.number);
    },
    async drop(id, snapshot) {
      dataOf(id).snapshots = await without(id, snapshot);
    },
    stage: async (_, pending) => ({ token: String(++shared.count), files: new Map(), pending }),
    async give(staged, id) {
      if (dataOf(id)) throw new Error('The key has data.');
      shared.data.set(id, staged);
    },
    beginSwap: async (staged, id) => void Object.assign(dataOf(id), { incoming: staged }),
    undoSwap: async (_, id) => void delete dataOf(id).incoming,
    async finishSwap(id) {
      const { snapshots, incoming: staged } = dataOf(id);
      Object.assign(dataOf(id), { snapshots: [], incoming: undefined });
      await store.trashData(id, undefined, { reason: 'rollback' });
      shared.data.set(id, { ...staged, snapshots });
    },
    pending: async (id) => dataOf(id)?.pending,
    dropPending: async (id) => void delete dataOf(id).pending,
    hasLeftovers: async () => false,
    async clearLeftovers() {},
  };
}

export function copier(engine) {
  const running = ({ name, id }) => {
    const container = engine.containers.get(name);
    if (container?.id !== id) throw new Error('its container has stopped');
    return container;
  };
  return {
    check() {},
    async capture({ container }, signal) {
      await engine.pass('copy', undefined, signal);
      return { bytes: 0, contents: new Map(running(container).files) };
    },
    async stage({ snapshot, staged }, signal) {
      await engine.pass('copy', undefined, signal);
      staged.files = new Map(snapshot.contents);
    },
    async imageOf() {},
    async apply({ container }, signal) {
      await engine.pass('copy', undefined, signal);
      running(container);
      return [];
    },
  };
}
