import { keyId } from '../../../dist/policy/identity.js';

/** The in-memory backend with what a pool needs, for workspaces in memory. */
export function backendWithPool(engine) {
  const backend = engine.backend();
  engine.bindings ??= new Map();
  const spares = {
    async prepare() {},
    async dropData() {},
    bind: async (binding) => void engine.bindings.set(binding.creation, binding),
    unbind: async ({ creation }) => void engine.bindings.delete(creation),
    bindings: (passes) => [...engine.bindings.values()].filter(({ key, creation }) => passes(keyId(key), creation)),
  };
  return {
    ...backend,
    createStore: (context) => Object.assign(backend.createStore(context), { spares }),
    spares: {
      watchForDeath: () => ({ async update() {}, end() {} }),
      async rename({ name: oldName }, name) {
        const container = engine.containers.get(oldName);
        if (!container) return 'gone';
        if (engine.containers.has(name)) return 'conflict';
        engine.containers.delete(oldName);
        engine.containers.set(name, Object.assign(container, { name }));
        return 'renamed';
      },
    },
  };
}
