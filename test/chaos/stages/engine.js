// A private Docker or Podman for one run: what can be done to it from outside, and what it and its disk show.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { servesApi, socketOf, variablesFor } from '../../../fixtures/engines/api.js';
import { importImage, startEngine, stopEngine } from '../../../fixtures/engines/engines.js';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { filesIn, storeOf } from '../../support/chunks.js';
import { nodeForAnyUser } from '../../support/ordinary-user.js';
import { PRIVATE_ADDRESS, PROFILES, SECRET } from '../plan.js';
import { seeded } from '../script.js';
import { faultySocket } from './faulty-socket.js';
import { contentOf, linesOf, pathsIn, runsIn, writesInData } from './machine.js';
import { run, Stage } from './stage.js';

const ENGINE_SCRIPT = fileURLToPath(new URL('../../../fixtures/engines/engine.sh', import.meta.url));
const KINDS = [
  'data',
  'folders',
  'trash',
  'records',
  'holders',
  'locks',
  'owners',
  'drafts',
  'spares',
  'taken',
  'incoming',
  'bases',
];

/** The state directory has a disk of its own, to be filled. An engine sees only what was mounted before it started. */
function mountDisk(engineDir) {
  requirePrograms({ 'mkfs.ext4': 'e2fsprogs' });
  const [file, folder] = [join(engineDir, 'disk.img'), join(engineDir, 'chaos', 'disk')];
  mkdirSync(folder, { recursive: true });
  writeFileSync(file, '');
  truncateSync(file, 8 * 2 ** 30);
  execFileSync('mkfs.ext4', ['-q', '-m0', '-O^has_journal', file]);
  execFileSync('mount', ['--options=loop,noinit_itable', file, folder]);
}

export class EngineStage extends Stage {
  lanes = 5;
  lacking = [];
  /** Taken in turn, so that a short run has each. */
  upsets = [
    'kill agent',
    'rm',
    'errors',
    'stop agent',
    'freeze',
    'full disk',
    'pause',
    'restart',
    'kill',
    'kill agent',
    'errors',
    'rm',
    'freeze',
    'full disk',
    'pause',
  ];
  #servers = [];

  constructor(id) {
    const engine = startEngine(id, { prepare: mountDisk });
    super(join(engine.dir, 'chaos'));
    this.engine = engine;
  }

  async open(broken, seed) {
    const { engine, dir, places } = this;
    await super.open(broken);
    const image = importImage(engine, 'localhost/sandkeeper-chaos:1', { kind: 'ash', changes: ['VOLUME /cache'] });
    this.sandbox = { image, network: false, mounts: [`${places.folder}:/mounted`] };
    // In a folder of the user's, so no reset or sweep may touch it.
    places.ledger = '/mounted/ledger';
    writeFileSync(join(places.folder, 'ledger'), '');
    this.backend = { name: engine.name, options: servesApi(engine) ? await this.#leadToApi(seed) : this.#wrapClient() };
    if (engine.rootless) {
      this.node = [engine.asUser, nodeForAnyUser()];
      await run('chown', ['--recursive', `${engine.user.name}:`, dir]);
    }
    places.serverPort = await this.#listen(this.node, '127.0.0.1');
    await run(engine.enter, ['ip', 'address', 'add', `${PRIVATE_ADDRESS}/32`, 'dev', 'lo']);
    places.privatePort = await this.#listen([engine.enter, process.execPath], PRIVATE_ADDRESS);
  }

  async #listen([program, ...args], address) {
    const orders = [this.programs.server, join(this.places.folder, 'ledger'), address];
    const server = spawn(program, [...args, ...orders], { stdio: ['pipe', 'pipe', 'inherit'] });
    this.#servers.push(server);
    return Number(await once(server.stdout, 'data'));
  }

  close() {
    for (const server of this.#servers) server.kill();
    stopEngine(this.engine);
  }

  #flag(name) {
    return join(this.dir, name);
  }

  /** Hosts reach the engine through a link, which leads to the faulty socket only while it is to fail. */
  async #leadToApi(seed) {
    const isFailing = () => existsSync(this.#flag('failing'));
    await faultySocket(this.#flag('faulty.sock'), socketOf(this.engine), isFailing, seeded(`${seed}/errors`));
    this.#linkTo(socketOf(this.engine));
    Object.assign(this.env, variablesFor(this.engine, this.#flag('engine.sock')));
    return {};
  }

  #linkTo(socket) {
    symlinkSync(socket, this.#flag('next.sock'));
    renameSync(this.#flag('next.sock'), this.#flag('engine.sock'));
  }

  /** Podman has no daemon, so it is its client that waits or fails. */
  #wrapClient() {
    const binary = join(this.dir, 'podman');
    const lines = [
      '#!/bin/sh',
      `while [ -e ${this.#flag('frozen')} ]; do sleep 0.2; done`,
      `[ ! -e ${this.#flag('failing')} ] || [ $(($$ % 2)) = 0 ] || { echo 'Error: database is locked' >&2; exit 125; }`,
      `exec ${this.engine.binary} "$@"\n`,
    ];
    writeFileSync(binary, lines.join('\n'), { mode: 0o755 });
    return { binary };
  }

  async #cli(...args) {
    return linesOf((await run(this.engine.binary, args, { timeout: 120_000, killSignal: 'SIGKILL' })).stdout);
  }

  /** One listing, so that it shows one moment. */
  async containers() {
    const lines = await this.#cli('ps', '--all', '--no-trunc', '--format={{.ID}} {{.State}} {{.Names}} {{.Labels}}');
    return lines.map((line) => {
      const [id, state] = line.split(' ');
      const label = (name) => [name, new RegExp(`sandkeeper\\.${name}[=:]([\\w-]+)`).exec(line)?.[1]];
      const labels = Object.fromEntries(['profile', 'key', 'lifetime', 'creation'].map(label));
      return { id, state, ...labels, ...(line.includes(SECRET) && { isExposing: true }) };
    });
  }

  async #during(flag, durationMs) {
    writeFileSync(this.#flag(flag), '');
    await sleep(durationMs);
    rmSync(this.#flag(flag));
  }

  async freeze(durationMs) {
    if (!servesApi(this.engine)) return this.#during('frozen', durationMs);
    const daemon = Number(contentOf(join(this.engine.dir, 'engine.pid')));
    process.kill(daemon, 'SIGSTOP');
    await sleep(durationMs);
    process.kill(daemon, 'SIGCONT');
  }

  async errors(durationMs) {
    this.#linkTo(this.#flag('faulty.sock'));
    await this.#during('failing', durationMs);
    this.#linkTo(socketOf(this.engine));
  }

  async 'full disk'(durationMs) {
    const ballast = join(this.dir, 'disk', 'ballast');
    // It fails once it has taken all that there is.
    await run('fallocate', ['--length=9G', ballast]).catch(() => {});
    await sleep(durationMs);
    rmSync(ballast);
  }

  /** For Podman, the nearest thing is the end of every container at once. */
  async restart() {
    if (servesApi(this.engine)) await run(ENGINE_SCRIPT, ['restart', 'docker', this.engine.dir]);
    else await this.#cli('stop', '--all', '--time=0').catch(() => {});
  }

  /** Without the container's volumes, as people do. */
  byHand(verb, { id }) {
    const force = verb === 'rm' ? ['--force', ...(this.engine.name === 'podman' ? ['--time=0'] : [])] : [];
    return this.#cli(verb, ...force, id);
  }

  #stored(profile, kind, stateDir = this.stateDir) {
    const roots = pathsIn(join(stateDir, 'profiles')).filter((root) => basename(root).startsWith(`${profile}-`));
    return roots.flatMap((root) => pathsIn(join(root, kind)));
  }

  async #inventory() {
    return {
      containers: (await this.containers()).map(({ id }) => id),
      volumes: await this.#cli('volume', 'ls', '--quiet'),
      images: await this.#cli('images', '--all', '--quiet', '--no-trunc'),
    };
  }

  /** Sandboxes of another profile and of another install, and a stranger's container and volume that look like ours. */
  async placeBystanders() {
    const stateDir = join(this.dir, 'other-install');
    const faults = await Promise.all([
      this.takeCare('useOne', 'neighbour'),
      this.takeCare('useOne', 'keeping', { stateDir }),
    ]);
    if (faults.flat().length > 0) throw new Error(faults.join('\n'));
    const labels = ['managed=1', 'profile=fleeting', 'key=shared-a'].map((label) => `--label=sandkeeper.${label}`);
    await this.#cli('create', '--name=sandkeeper-shared-a', ...labels, this.sandbox.image, 'true');
    await this.#cli('volume', 'create', ...labels, 'stranger');
    const folders = [...this.#stored('neighbour', 'data'), ...this.#stored('keeping', 'data', stateDir)];
    this.bystanders = { ...(await this.#inventory()), files: folders.map((path) => join(path, 'workspace', 'mine')) };
  }

  async missingBystanders() {
    const { files, ...placed } = this.bystanders;
    const present = Object.values(await this.#inventory()).flat();
    return [
      ...Object.values(placed)
        .flat()
        .filter((name) => !present.includes(name)),
      ...files.filter((file) => contentOf(file) !== 'mine\n'),
    ];
  }

  async lookAtDisk() {
    const folders = ['data', 'trash'].flatMap((kind) =>
      this.#stored('keeping', kind).map((path) => ({
        kind,
        keyId: basename(path).split('.')[0],
        ...writesInData(path),
      })),
    );
    // On a command line, a run beside this one would take it for a leak.
    const patterns = join(this.dir, 'patterns');
    writeFileSync(patterns, SECRET);
    const search = ['--recursive', '--files-with-matches', '--devices=skip', `--file=${patterns}`, this.stateDir];
    const { stdout } = await run('grep', search).catch((error) => (error.code === 1 ? error : Promise.reject(error)));
    return { folders, runs: runsIn(join(this.places.folder, 'ledger')), exposed: linesOf(stdout) };
  }

  async leftovers() {
    const describe = async (kind, name) =>
      `one of the ${kind} is left: ${name} ${await this.#cli('inspect', '--format={{json .}}', name)}`.slice(0, 600);
    const left = await Promise.all(
      Object.entries(await this.#inventory()).flatMap(([kind, names]) =>
        names.filter((name) => !this.bystanders[kind].includes(name)).map((name) => describe(kind, name)),
      ),
    );
    const paths = Object.keys(PROFILES).flatMap((profile) => KINDS.flatMap((kind) => this.#stored(profile, kind)));
    return [...left, ...[...paths, ...filesIn(storeOf(this))].map((path) => `a path is left: ${path}`)];
  }
}
