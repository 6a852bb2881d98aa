import { SandboxError } from '../../../dist/index.js';
import { OPEN_LINK } from '../../../dist/supervisor/shared/link.js';
import { VAULT } from '../../../dist/supervisor/shared/vaults.js';
import { unlessAborted } from '../../../dist/util/abort.js';
import { pause } from '../../../dist/util/timing.js';
import { MemoryLink } from './link.js';
import { MemoryVault } from './snapshots.js';
import { MemoryStore, SharedState } from './store.js';

const HONOURED = [
  'network',
  'publicNetwork',
  'user',
  'mounts',
  'egress',
  'cpus',
  'memoryMb',
  'diskMb',
  'pids',
  'shmMb',
];

const matches = (container, labels) =>
  Object.entries(labels).every(([name, value]) => container.labels[name] === value);
const described = ({ id, name, state, labels, changedAt }) => ({ id, name, state, labels, changedAt });

/**
 * An engine and a store in memory, which any number of supervisors may share.
 *
 * `inject(operation, key)` is asked before each of the engine's operations, and may return `{ delayMs, fails, landsLate }`.
 * A create that `landsLate` goes on after its caller has given up, as a real engine's can.
 */
export class MemoryEngine {
  containers = new Map();
  shared = new SharedState();
  vault = new MemoryVault();
  /** What began in a container: `{ command, container }`. */
  begun = [];
  #count = 0;

  constructor(inject = () => {}) {
    this.inject = inject;
  }

  containersOf(key) {
    return [...this.containers.values()].filter((container) => container.key === key);
  }

  /** Waits, or throws, as `inject` says. */
  async pass(operation, key, signal, fault = this.inject(operation, key)) {
    signal?.throwIfAborted();
    if (fault?.delayMs) await pause(fault.delayMs, signal);
    if (fault?.fails) throw new SandboxError('ENGINE_UNAVAILABLE', `The injected fault of ${operation}.`);
  }

  /** Ends its processes; and removes it, unless it is only to `sleep`. */
  end(container, how = 'remove') {
    container.state = 'stopped';
    container.changedAt = Date.now();
    container.cancelWatch?.();
    for (const job of container.jobs) if (job.state === 'running') job.state = 'lost';
    for (const link of [...container.links]) link.lose();
    if (how === 'remove' && this.containers.get(container.name) === container) this.containers.delete(container.name);
  }

  backend() {
    const keyNamed = (name) => this.containers.get(name)?.key;
    const all = () => [...this.containers.values()];
    return {
      name: 'memory',
      capabilities: { isolation: true, resume: true, execAsRoot: false, honours: HONOURED },
      settings: {},
      createStore: (context) => new MemoryStore(this.shared, context),
      list: async (labels, signal) => {
        await this.pass('list', undefined, signal);
        return all()
          .filter((container) => matches(container, labels))
          .map(described);
      },
      find: async (name, signal) => {
        await this.pass('find', keyNamed(name), signal);
        return this.containers.has(name) ? described(this.containers.get(name)) : undefined;
      },
      create: (request, signal) => {
        const exactKey = request.labels['sandkeeper.exact-key'];
        const key = exactKey && JSON.parse(Buffer.from(exactKey, 'base64url'));
        const fault = this.inject('create', key) ?? {};
        const passed = this.pass('create', key, fault.landsLate ? undefined : signal, fault);
        return unlessAborted(
          passed.then(() => this.#add(key, request)),
          signal,
        );
      },
      resume: async ({ name, id }, signal) => {
        await this.pass('resume', keyNamed(name), signal);
        const container = this.containers.get(name);
        if (container?.id === id) container.state = 'running';
        return container?.id === id;
      },
      remove: async (doomed, force, signal) => {
        if (doomed.length > 0) await this.pass('remove', keyNamed(doomed[0].name), signal);
        const found = all().filter(({ id }) => doomed.some((container) => container.id === id));
        const left = found.filter(({ state }) => state === 'running' && !force);
        for (const container of found) if (!left.includes(container)) this.end(container);
        return new Map(left.map(({ id }) => [id, 'it is running']));
      },
      removeSync: (selectors) => {
        for (const container of all()) if (selectors.some((labels) => matches(container, labels))) this.end(container);
        return true;
      },
      exec: () => Promise.reject(new Error('The in-memory backend has no shell.')),
      [VAULT]: this.vault,
      [OPEN_LINK]: (name, signal) => MemoryLink.open(this, name, signal),
    };
  }

  #add(key, { name, labels, env, data, spec, removeOnExit }) {
    if (this.containers.has(name)) return 'conflict';
    const container = {
      ...{ id: `container-${++this.#count}`, name, key, labels, env, spec, removeOnExit },
      ...{ state: 'running', changedAt: Date.now(), links: new Set(), jobs: [] },
      files: this.shared.filesAt(data?.token) ?? new Map(),
    };
    this.containers.set(name, container);
    return described(container);
  }
}
