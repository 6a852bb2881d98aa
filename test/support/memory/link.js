import { SandboxError } from '../../../dist/index.js';
import { Unreachable } from '../../../dist/link/not-begun.js';
import { sharedController, withSignals } from '../../../dist/util/abort.js';
import { after } from '../../../dist/util/timing.js';
import { interpret } from './commands.js';
import { snapshotLink } from './snapshots.js';

const OWNER_GRACE_SECONDS = 2;
const SLEEP_SECONDS = 3600;
let jobCount = 0;

/** The in-memory backend's Link (lib/supervisor/shared/link.ts). */
export class MemoryLink {
  isClosed = false;
  commands = 0;
  files = {
    readFile: (...args) => this.#readFile(...args),
    writeFile: (...args) => this.#writeFile(...args),
    endWrites: async () => {},
  };
  jobs = {
    start: (...args) => this.#startJob(...args),
    list: (...args) => this.#listJobs(...args),
    control: (...args) => this.#controlJob(...args),
    logs: (...args) => this.#readLogs(...args),
    endAll: () => this.#endJobs(),
  };
  looks = { areBare: async () => this.#container.files.size === 0 };
  #engine;
  #container;
  #ended = sharedController();
  #onLost = () => {};

  static async open(engine, name, signal) {
    await engine.pass('connect', engine.containers.get(name)?.key, signal);
    const container = engine.containers.get(name);
    if (container?.state !== 'running') throw new Unreachable('it is not running');
    return new MemoryLink(engine, container);
  }

  constructor(engine, container) {
    this.#engine = engine;
    this.#container = container;
    this.snapshots = snapshotLink(container, (signal) => this.#reach('copy', signal));
    container.links.add(this);
    container.cancelWatch?.();
  }

  get isConnected() {
    return !this.#ended.signal.aborted;
  }

  leadsTo({ id }) {
    return id === this.#container.id;
  }

  onLost(listener) {
    this.#onLost = listener;
  }

  assign() {}

  async prepare() {}

  async setGuard() {}

  async readProfile() {}

  async run({ request, output, signal, calledAt }) {
    await this.#reach('exec', signal);
    const ending = {
      endCwd: request.start,
      limit: null,
      queuedMs: performance.now() - calledAt,
    };
    this.#note(request.command);
    this.commands++;
    try {
      await withSignals([signal, this.#ended.signal], (either) =>
        interpret(this.#container, request.command, output.stdout, either),
      );
      return { ...ending, outcome: 'exited', exitCode: 0 };
    } catch (error) {
      if (!signal.aborted && this.isConnected) throw error;
      return { ...ending, outcome: signal.aborted ? 'interrupted' : 'lost', exitCode: null };
    } finally {
      this.commands--;
    }
  }

  async #readFile({ path }, signal, onProgress) {
    await this.#reach('exec', signal);
    this.#note(`read ${path}`);
    const data = this.#container.files.get(path);
    if (!data) throw new SandboxError('FILE_ERROR', `${path} does not exist.`);
    onProgress(data.length);
    await this.#transfer(data, signal);
    return data;
  }

  async #writeFile({ path }, data, signal) {
    await this.#reach('exec', signal);
    this.#note(`write ${path}`);
    await this.#transfer(data, signal);
    this.#container.files.set(path, data);
  }

  async #startJob({ command }, signal) {
    await this.#reach('exec', signal);
    this.#note(command);
    const job = { id: `job-${++jobCount}`, command, state: 'running', exitCode: null };
    this.#container.jobs.push(job);
    return job;
  }

  async #listJobs(signal) {
    await this.#reach('exec', signal);
    return this.#container.jobs.map((job) => ({ ...job }));
  }

  async #controlJob(verb, id, signal) {
    await this.#reach('exec', signal);
    const job = this.#container.jobs.find((candidate) => candidate.id === id);
    if (verb === 'kill' && job?.state === 'running') job.state = 'killed';
    return { state: job?.state ?? 'lost', exitCode: null };
  }

  async #readLogs(_id, offset, signal) {
    await this.#reach('exec', signal);
    return { output: '', nextOffset: offset, droppedBytes: 0 };
  }

  async #endJobs() {
    // The real one can be slow, but never throws.
    await this.#engine.pass('endJobs', this.#container.key).catch(() => {});
    if (!this.isConnected) return undefined;
    const { jobs, links } = this.#container;
    const running = jobs.filter(({ state }) => state === 'running');
    for (const job of running) job.state = 'killed';
    const others = [...links].filter((link) => link !== this);
    return { jobs: running.map(({ id }) => id), commands: others.reduce((sum, link) => sum + link.commands, 0) };
  }

  async watchRefusals() {}

  async ping() {
    return this.isConnected;
  }

  async isReachable() {
    return this.isConnected;
  }

  async close(graceSeconds) {
    this.isClosed = true;
    this.#hangUp(graceSeconds);
  }

  destroy() {
    this.isClosed = true;
    this.#hangUp();
  }

  /** The container has ended. */
  lose() {
    this.#hangUp();
    after(10, () => this.isClosed || this.#onLost());
  }

  /** As the keeper does, ends a container that nobody has held for a while. */
  #hangUp(graceSeconds = SLEEP_SECONDS) {
    const container = this.#container;
    this.#ended.abort();
    if (!container.links.delete(this) || container.links.size > 0 || container.state !== 'running') return;
    const [seconds, how] = container.removeOnExit ? [OWNER_GRACE_SECONDS, 'remove'] : [graceSeconds, 'sleep'];
    const lingers = how === 'sleep' && container.jobs.some(({ state }) => state === 'running');
    if (seconds >= 0 && !lingers) container.cancelWatch = after(seconds * 1000, () => this.#engine.end(container, how));
  }

  async #reach(operation, signal) {
    await this.#engine.pass(operation, this.#container.key, signal).catch((error) => {
      throw signal.aborted ? error : new Unreachable('its shell stopped answering');
    });
    signal.throwIfAborted();
    if (!this.isConnected) throw new Unreachable('it was let go');
  }

  async #transfer(data, signal) {
    if (data.length > 1024) await this.#engine.pass('transfer', this.#container.key, signal);
    if (!this.isConnected) throw new SandboxError('FILE_ERROR', 'The sandbox was lost.');
  }

  #note(command) {
    this.#engine.begun.push({ command, container: this.#container.id });
  }
}
