import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inject, onTestFinished } from 'vitest';
import { createBackend } from '../../dist/backends/docker/index.js';
import { createSupervisor, docker, podman } from '../../dist/index.js';
import { servesApi, socketOf, variablesFor } from '../../fixtures/engines/api.js';
import { addDebianImages } from '../../fixtures/images/images.js';
import { hostEnvironment } from './host-environment.js';
import { asOrdinaryUser, nodeForAnyUser } from './ordinary-user.js';

const started = (inject('engines') ?? []).map(addDebianImages);

/** Every engine that this run has yet to test: see test/README.md. */
export const allEngines = started.slice(inject('skipsMainEngine') ? 1 : 0);

export function engineNamed(id) {
  const engine = allEngines.find((candidate) => candidate.id === id);
  if (!engine) throw new Error(`This run has no engine named ${id}.`);
  return engine;
}
export const enginesNamed = (...ids) => ids.map(engineNamed);

/** For a case that is the same on any engine. */
export const [mainEngine] = started;
/** The current Docker and Podman, for a case that depends on the engine. */
export const engines = allEngines.filter(({ id, name }) => id === name);

export const PACKAGE_ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The folder of the package's `index.js` and `conformance.js`, for host programs. */
export const HOST_LIBRARY = inject('hostLibrary');

/** A `library` for a host whose test is about how the package loads: the shipped files, with their dependencies apart. */
export const AS_SHIPPED = `${PACKAGE_ROOT}dist/bundle`;

/** Such a program must share its modules with the package that it uses. */
const importsFromCheckout = (body) => body.includes(PACKAGE_ROOT);

/** Takes the API where the engine serves one, or at `socket`; and the client alone if given a `binary`. */
export function backendOf(engine, { socket, ...options } = {}) {
  if (options.binary || !(socket || servesApi(engine)))
    return { docker, podman }[engine.name]({ ...options, binary: options.binary ?? engine.binary });
  const address = `unix://${socket ?? socketOf(engine)}`;
  if (engine.name === 'docker')
    return createBackend('docker', [engine.client], options, { DOCKER_HOST: address, DOCKER_CONTEXT: '' });
  return createBackend('podman', [engine.client], options, { CONTAINER_HOST: address });
}

/** A folder that is deleted when the test ends. */
export function scratchFolder(atEnd = onTestFinished) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'sandkeeper-test-')));
  atEnd(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export { failureOf } from './failure.js';

/** Starts a command and resolves, once it is really running, to `{ result }`. */
export async function running(box, command, options) {
  let began;
  const hasBegun = new Promise((resolve) => {
    began = resolve;
  });
  const result = box.exec(`echo begun; ${command}`, { ...options, onStdout: began });
  await Promise.race([hasBegun, result]);
  return { result };
}

/** One test's own profile and state directory on an engine. All that it starts is ended when the test does. */
export class World {
  events = [];
  profile = `test-${randomBytes(6).toString('hex')}`;
  #supervisors = [];
  #hosts = [];

  constructor(engine, atEnd = onTestFinished) {
    this.engine = engine;
    this.dir = scratchFolder(atEnd);
    this.stateDir = join(this.dir, 'state');
    atEnd(() => this.#end());
  }

  backend(options) {
    return backendOf(this.engine, options);
  }

  /** The plain part of a supervisor's options. The reaper is off unless a test turns it on. */
  options({ sandbox, ...options } = {}) {
    const { profile, stateDir } = this;
    return {
      profile,
      stateDir,
      reaper: false,
      ...options,
      sandbox: { image: this.engine.images.bash, ...this.engine.sandbox, ...sandbox },
    };
  }

  supervisor(options) {
    const onEvent = (event) => this.events.push(event);
    const supervisor = createSupervisor({ backend: this.backend(), onEvent, ...this.options(options) });
    this.#supervisors.push(supervisor);
    return supervisor;
  }

  /** The sandbox `key` of a new supervisor. */
  box(sandbox, options) {
    return this.supervisor({ ...options, sandbox }).sandbox('key');
  }

  eventsOf(type) {
    return this.events.filter((event) => event.type === type);
  }

  /** Runs the engine's own client. */
  cli(...args) {
    return execFileSync(this.engine.binary, args, { encoding: 'utf8', stdio: 'pipe' }).trim();
  }

  /** What the engine has for a profile: `{ id, name, state, key, labels }` for each container, in any state. */
  containers(profile = this.profile) {
    const ids = this.#ids(profile);
    if (ids.length === 0) return [];
    const { stdout } = spawnSync(this.engine.binary, ['container', 'inspect', ...ids], {
      encoding: 'utf8',
      maxBuffer: 1e9,
    });
    const found = JSON.parse(stdout || '[]');
    // One went between the two calls.
    if (found.length < ids.length) return this.containers(profile);
    return found.map(({ Id, Name, State, Config: { Labels } }) => {
      return {
        id: Id,
        name: Name.replace(/^\//, ''),
        state: State.Status,
        key: Labels['sandkeeper.key'],
        labels: Labels,
      };
    });
  }

  states() {
    return this.containers().map(({ state }) => state);
  }

  /** The command lines in the profile's one container, asked of the engine and not of the agent. */
  processes() {
    const [{ id }] = this.containers();
    const ps = this.engine.private ? ['exec', id, 'ps', '-e'] : ['top', id];
    const rows = this.cli(...ps, '-o', 'pid,args').split('\n');
    return rows.slice(1).map((row) => row.replace(/^\s*\d+\s+/, ''));
  }

  /** The paths in a folder of the profile's state: `data`, `trash`, `records` and so on. */
  stored(kind) {
    const profiles = join(this.stateDir, 'profiles');
    const name = existsSync(profiles) && readdirSync(profiles).find((folder) => folder.startsWith(this.profile));
    const folder = join(profiles, name || 'none', kind);
    return existsSync(folder) ? readdirSync(folder).map((entry) => join(folder, entry)) : [];
  }

  /** An engine client that first runs some shell code, with the client's arguments in "$@": for injecting faults. */
  faultyBinary(code) {
    const path = join(this.dir, `engine-${randomBytes(4).toString('hex')}`);
    writeFileSync(path, `#!/bin/sh\nreal=${this.engine.binary} dir=${this.dir}\n${code}\nexec "$real" "$@"\n`, {
      mode: 0o755,
    });
    return path;
  }

  /** The source of a host program. `body` has `supervisor`, `makeSupervisor(options)`, `say(value)` and `heard()`. */
  hostSource(
    body,
    { binary = servesApi(this.engine) ? undefined : this.engine.binary, socket, library, ...options } = {},
  ) {
    const given = JSON.stringify(this.options(options), (_, value) => (value === Infinity ? 1e300 : value));
    library ??= importsFromCheckout(body) ? `${PACKAGE_ROOT}dist` : HOST_LIBRARY;
    return `import { createSupervisor, ${this.engine.name} as backend } from '${library}/index.js';
      Object.assign(process.env, ${JSON.stringify(binary ? {} : variablesFor(this.engine, socket))});
      const say = (value) => console.log(JSON.stringify(value));
      const heard = () => new Promise((resolve) => process.stdin.once('data', () => resolve(process.stdin.pause())).resume());
      const makeSupervisor = (more) => createSupervisor({ ...${given}, backend: backend(${JSON.stringify({ binary })}), ...more });
      const supervisor = makeSupervisor();
      async function main() { ${body} }
      main();`;
  }

  /** Runs a host program in a real process that leads its own group. With `asUser`, that process is not root; `before` is shell code that it runs first. */
  host(body, { asUser = this.engine.rootless, before, ...options } = {}) {
    const file = join(this.dir, `host-${this.#hosts.length}.mjs`);
    writeFileSync(file, this.hostSource(body, options));
    if (before) return this.start('sh', ['-c', `${before} && exec "$0" "$1"`, process.execPath, file]);
    if (!asUser) return this.start(process.execPath, [file]);
    this.giveToUser(this.dir);
    if (importsFromCheckout(body)) return this.start(...asOrdinaryUser(this.engine, file));
    return this.start(this.engine.asUser, [nodeForAnyUser(), file]);
  }

  /** What `body` returns in a host program, which then closes its supervisor and ends. */
  async inHost(body, options) {
    const whole = `try { say({ value: await (async () => { ${body} })() }); } finally { await supervisor.close(); }`;
    const host = this.host(whole, options);
    const { code } = await host.ended;
    if (code !== 0) throw new Error(`The host failed: ${host.stderr}`);
    return host.said.at(-1).value;
  }

  /** Has a `{ child, ended }` killed at the end, before the containers go. */
  adopt(host) {
    this.#hosts.push(host);
  }

  giveToUser(path) {
    chownSync(path, this.engine.user.uid, this.engine.user.gid);
  }

  /** `{ child, said, stderr, ended, hears(value), tell() }`. `said` has its lines of JSON. */
  start(file, args, options) {
    const child = spawn(file, args, { detached: true, env: hostEnvironment(), ...options });
    const host = { child, said: [], stderr: '', tell: () => child.stdin.write('\n') };
    let partial = '';
    child.stdout.setEncoding('utf8').on('data', (text) => {
      const lines = (partial + text).split('\n');
      partial = lines.pop();
      host.said.push(...lines.map((line) => JSON.parse(line)));
      child.emit('said');
    });
    child.stderr.on('data', (text) => {
      host.stderr += text;
    });
    host.ended = new Promise((resolve) => child.on('close', (code, signal) => resolve({ code, signal })));
    host.hears = (value) =>
      new Promise((resolve, reject) => {
        const check = () => host.said.includes(value) && resolve(void child.off('said', check));
        child.on('said', check);
        host.ended.then(() => reject(new Error(`The host ended before it said ${value}: ${host.stderr}`)));
        check();
      });
    this.#hosts.push(host);
    return host;
  }

  #ids(profile) {
    const args = ['ps', '--all', '--quiet', '--no-trunc', `--filter=label=sandkeeper.profile=${profile}`];
    for (let attempt = 1; ; attempt++) {
      try {
        return this.cli(...args)
          .split('\n')
          .filter(Boolean);
      } catch (error) {
        // Podman's ps fails when any container, another test's too, is removed under it.
        if (attempt === 5) throw error;
      }
    }
  }

  async #end() {
    for (const { child } of this.#hosts) child.kill('SIGKILL');
    await Promise.all([
      ...this.#hosts.map(({ ended }) => ended),
      ...this.#supervisors.map((supervisor) => supervisor.close()),
    ]);
    const ids = this.#ids(this.profile);
    const quickly = this.engine.name === 'podman' ? ['--time=0', '--ignore'] : [];
    if (ids.length > 0) spawnSync(this.engine.binary, ['rm', '--force', '--volumes', ...quickly, ...ids]);
    if (process.getuid() !== 0) {
      // What a sandbox's root has made may be more than this user can delete.
      const sweeper = createSupervisor({
        ...this.options(),
        backend: this.backend(),
        retention: { dataMs: 0, trashMs: 0 },
      });
      await sweeper.reap().finally(() => sweeper.close());
    }
  }
}
