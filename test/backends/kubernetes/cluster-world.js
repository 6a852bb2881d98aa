import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { createSupervisor, kubernetes } from '../../../dist/index.js';
import { asAdmin, setFrozen } from '../../../fixtures/engines/cluster.js';
import { startServer } from '../../support/serve.js';
import { scratchFolder } from '../../support/world.js';
import { cluster } from './current-cluster.js';
import { Front } from './front.js';

export { cluster };
export const admin = (...args) => asAdmin(cluster, args);

/** Everything that nobody holds is due at once. The values pass through JSON. */
export const NO_RETENTION = { removeMs: 0, dataMs: 0, trashMs: 0 };
export const SHORT_LEASE = { leaseMs: 9000 };
export const ROUTES = ['directly', 'through kubectl'];

/** The objects of sandboxes and supervisors, as `kind/name`. A profile's one note of its last sweep stays for good. */
export function sandboxObjects(...requirements) {
  const selector = ['sandkeeper.managed', 'sandkeeper.role!=sweep', ...requirements].join(',');
  const names = admin('get', 'pods,pvc,secrets,networkpolicies,leases', `--selector=${selector}`, '--output=name');
  return names.split('\n').filter(Boolean);
}

/** One test's own profile in the cluster. When the test ends, a sweep must be able to remove all of it. */
export class ClusterWorld {
  events = [];
  profile = `test-${randomBytes(6).toString('hex')}`;
  dir = scratchFolder();
  #supervisors = [];
  #hosts = [];
  #fronts = [];
  #isSilent = false;

  /** By default its supervisors go straight to the API server. */
  constructor(route = 'directly') {
    if (route !== 'directly') this.binary = this.wrappedBinary('while [ -e "$dir/silent" ]; do sleep 0.1; done');
    this.scope = kubernetes().createStore({ profile: this.profile }).identity().scope;
    onTestFinished(() => this.#end());
  }

  /** A kubectl that first runs some shell code, with its arguments in "$@". */
  wrappedBinary(code) {
    const path = join(this.dir, `kubectl-${randomBytes(4).toString('hex')}`);
    writeFileSync(path, `#!/bin/sh\ndir=${this.dir}\n${code}\nexec ${cluster.binary} "$@"\n`, { mode: 0o755 });
    return path;
  }

  async front(options) {
    const front = await Front.start(options);
    this.#fronts.push(front);
    return front;
  }

  /** Options for a backend with a fault: `shell` for a wrapped kubectl, or else `intercept` for a proxy's. */
  async faulty({ shell, intercept }) {
    if (this.binary) return { binary: this.wrappedBinary(shell) };
    return { kubeconfig: this.kubeconfig({ cluster: (await this.front({ intercept })).entry }) };
  }

  /** Writes the test account's kubeconfig, with another cluster or user. */
  kubeconfig(entries, name = `kubeconfig-${randomBytes(4).toString('hex')}`) {
    const config = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
    config.clusters[0].cluster = entries.cluster ?? config.clusters[0].cluster;
    config.users[0].user = entries.user ?? config.users[0].user;
    writeFileSync(this.path(name), JSON.stringify(config));
    return this.path(name);
  }

  path(name) {
    return join(this.dir, name);
  }

  /** Plain data, with the options of `kubernetes()` as `backend`. No two supervisors share a state directory. */
  options({ sandbox, backend, ...options } = {}) {
    const { kubeconfig, context, namespace, images } = cluster;
    return {
      profile: this.profile,
      stateDir: join(this.dir, `state-${randomBytes(4).toString('hex')}`),
      reaper: false,
      shutdownMs: 90_000,
      ...options,
      // Walls add seconds to each start, and have tests of their own.
      sandbox: { image: images.bash, network: true, ...sandbox },
      backend: { binary: this.binary, kubeconfig, context, namespace, reconnectMs: 2000, ...backend },
    };
  }

  supervisor(given) {
    const { backend, ...options } = this.options(given);
    const onEvent = (event) => this.events.push(event);
    const supervisor = createSupervisor({ ...options, backend: kubernetes(backend), onEvent });
    this.#supervisors.push(supervisor);
    return supervisor;
  }

  box(sandbox, backend) {
    return this.supervisor({ sandbox, backend }).sandbox('key');
  }

  /** A replica in a process of its own: `box(method, ...args)` calls its sandbox, and `supervisor(...)` its supervisor. */
  host(given) {
    const child = fork(new URL('host.js', import.meta.url), [JSON.stringify(this.options(given))], { execArgv: [] });
    const waiting = [];
    child.on('message', ({ id, value, error }) => (error ? waiting[id].reject(error) : waiting[id].resolve(value)));
    const call = (key, method, ...args) =>
      new Promise((resolve, reject) => child.send({ id: waiting.push({ resolve, reject }) - 1, key, method, args }));
    const host = {
      child,
      ended: once(child, 'exit'),
      box: (...args) => call('key', ...args),
      supervisor: (...args) => call(undefined, ...args),
    };
    this.#hosts.push(host);
    return host;
  }

  /** A replica of `sandkeeper serve`. */
  async server(apiKey) {
    const { profile, stateDir, sandbox } = this.options();
    const named = ['kubeconfig', 'context', 'namespace'].map((name) => `--${name}=${cluster[name]}`);
    const own = [`--profile=${profile}`, `--state-dir=${stateDir}`, `--snapshot-dir=${this.path('snapshots')}`];
    const settings = [`--image=${sandbox.image}`, '--network', '--pids=0'];
    const server = await startServer(['--backend=kubernetes', ...named, ...own, ...settings], {
      SANDKEEPER_API_KEY: apiKey,
    });
    this.#hosts.push(server);
    return server;
  }

  /** What the cluster has of one kind for this profile. */
  objects(kind, ...requirements) {
    const selector = [`sandkeeper.scope=${this.scope}`, ...requirements].join(',');
    return JSON.parse(admin('get', kind, `--selector=${selector}`, '--output=json')).items;
  }

  left() {
    return sandboxObjects(`sandkeeper.scope=${this.scope}`);
  }

  reasonsOf(type) {
    return this.events.filter((event) => event.type === type).map(({ reason }) => reason);
  }

  /** A private cluster's API server is suspended. A named cluster is not ours to stop, so there each kubectl hangs. */
  setSilent(isSilent) {
    this.#isSilent = isSilent;
    if (cluster.private) setFrozen(cluster, isSilent);
    else if (isSilent) writeFileSync(join(this.dir, 'silent'), '');
    else rmSync(join(this.dir, 'silent'));
  }

  async #end() {
    if (this.#isSilent) this.setSilent(false);
    for (const { child } of this.#hosts) child.kill('SIGTERM');
    await Promise.all([...this.#hosts.map(({ ended }) => ended), ...this.#supervisors.map((each) => each.close())]);
    for (const front of this.#fronts) front.close();
    const sweep = async () => {
      if (this.left().length === 0) return [];
      const sweeper = this.supervisor({ retention: NO_RETENTION });
      await sweeper.reap().finally(() => sweeper.close());
      return this.left();
    };
    await expect.poll(sweep, { timeout: 150_000, interval: 1000 }).toEqual([]);
  }
}
