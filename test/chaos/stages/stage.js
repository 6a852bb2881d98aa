// Where a chaos run takes place: what an engine's stage and a cluster's have in common.
import { execFile, spawn } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { hostEnvironment } from '../../support/host-environment.js';
import { bundle } from '../bundle.js';
import { FILE_BYTES, FILE_NAME, now, PROFILES, SECRET } from '../plan.js';
import { contentOf, hasVariable, pathsIn, processes, writesIn } from './machine.js';

export const run = promisify(execFile);

export class Stage {
  /** The program and first arguments that run a script. */
  node = [process.execPath];

  constructor(dir) {
    this.dir = dir;
    this.stateDir = join(dir, 'disk', 'state');
    this.places = { tag: basename(dirname(dir)), folder: join(dir, 'mounted'), canary: join(dir, 'canary') };
    const direct = Object.entries(hostEnvironment()).filter(([name]) => !/_proxy$/i.test(name));
    // Every process that a host starts inherits CHAOS_RUN, and can be found by it.
    this.env = { ...Object.fromEntries(direct), CHAOS_RUN: dir };
    for (const folder of [join(this.places.folder, 'downloads'), this.places.canary])
      mkdirSync(folder, { recursive: true });
    writeFileSync(join(this.places.folder, FILE_NAME), Buffer.alloc(FILE_BYTES));
    writeFileSync(join(this.places.canary, 'canary'), 'alive');
    for (const profile of [...Object.keys(PROFILES), 'neighbour']) {
      mkdirSync(this.#projectOf(profile), { recursive: true });
      writeFileSync(join(this.#projectOf(profile), '.gitignore'), '/drafts\n');
    }
  }

  #projectOf(profile) {
    return join(this.dir, 'projects', profile);
  }

  /** `broken` names GUARDS to take out of the programs' copy of the library. */
  async open(broken) {
    this.programs = await bundle(this.dir, broken);
  }

  #commandLine(program, profile, { options, flags = [], ...more }) {
    const { stateDir, snapshotDir, sandbox, backend } = this;
    const places = { ...this.places, project: this.#projectOf(profile) };
    const all = { profile, stateDir, snapshotDir, sandbox, retention: PROFILES[profile], reaper: false, ...options };
    const orders = JSON.stringify({ backend, options: all, places, ...more });
    return [this.node[0], [...this.node.slice(1), ...flags, this.programs[program], orders], { env: this.env }];
  }

  start(program, profile, orders) {
    return spawn(...this.#commandLine(program, profile, orders));
  }

  /** Resolves to what the caretaker found. */
  async takeCare(task, profile, options) {
    return JSON.parse((await run(...this.#commandLine('caretaker', profile, { task, options }))).stdout);
  }

  /** The calls whose runaway child is alive, and the command lines that hold the secret, from `at` on. */
  lookAtProcesses() {
    const at = now();
    const commands = processes().map(({ command }) => command);
    const stray = new RegExp(` stray:${this.places.tag}:(\\S+)`);
    return {
      at,
      strays: commands.flatMap((command) => stray.exec(command)?.[1] ?? []),
      exposed: commands.filter((command) => command.includes(SECRET)),
    };
  }

  /** Sends a signal to the agent's server in one of the run's containers, and gives the number that got it. */
  #signalAgent({ creation }, signal) {
    const isAgent = ({ pid, command }) =>
      / tend\b/.test(command) && contentOf(`/proc/${pid}/environ`).includes(creation);
    const agents = processes().filter(isAgent);
    for (const { pid } of agents) process.kill(Number(pid), signal);
    return agents.length;
  }

  async 'kill agent'(victim) {
    if (this.#signalAgent(victim, 'SIGKILL') === 0) throw new Error('It has no agent running.');
  }

  async 'stop agent'(victim, durationMs) {
    if (this.#signalAgent(victim, 'SIGSTOP') === 0) throw new Error('It has no agent running.');
    await sleep(durationMs);
    this.#signalAgent(victim, 'SIGCONT');
  }

  /** How many files each change has in the host's project. What an unfinished apply leaves counts as a change with none. */
  lookAtProject() {
    const paths = pathsIn(this.#projectOf('keeping')).filter((path) => /^(change-|\.sandkeeper)/.test(basename(path)));
    const countIn = (path) =>
      pathsIn(path).filter((file) => `change-${contentOf(file)}` === `${basename(path)}\n`).length;
    return { changes: Object.fromEntries(paths.map((path) => [basename(path), countIn(path)])) };
  }

  /** Podman's monitor of a bystander's container is no leak. */
  leftProcesses() {
    return processes()
      .filter((process) => hasVariable(process, `CHAOS_RUN=${this.dir}`))
      .filter(({ command }) => !this.bystanders.containers.some((id) => command.includes(id)))
      .map(({ command }) => `a process is left: ${command.slice(0, 300)}`);
  }

  async ours() {
    return (await this.containers()).filter(({ id }) => !this.bystanders.containers.includes(id));
  }

  /** The host's own files that sandboxes have had to do with. */
  lookAtHostFiles() {
    const { canary, folder } = this.places;
    return {
      canary: pathsIn(canary).map((path) => `${basename(path)} ${contentOf(path)}`),
      downloadedBytes: writesIn(join(folder, 'downloads')).wholeBytes,
    };
  }
}
