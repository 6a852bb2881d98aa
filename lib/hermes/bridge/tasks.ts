import { mkdir } from 'node:fs/promises';
import {
  createSupervisor,
  type DockerOptions,
  describeReport,
  type LifecycleReport,
  type Sandbox,
  type SandboxEvent,
  type Supervisor,
  type SupervisorOptions,
} from '../../index.js';
import { mount } from '../../options/mounts.js';
import { quote } from '../../util/quote.js';
import { load } from '../config/load.js';
import { sharedFolders } from '../config/shared-folders.js';
import { keyOf } from '../keys.js';
import { runCommand } from './command.js';
import type { Call, ExecRequest, LifecycleRequest, Log } from './protocol.js';

/** The sandboxes of one hermes home. */
export class Tasks {
  readonly #options: SupervisorOptions;
  readonly #hostEnv: Record<string, string | undefined>;
  readonly #supervisor: Supervisor;
  readonly #log: (log: Log) => void;
  readonly #handles = new Map<string, { settings: string; box: Sandbox }>();
  /** hermes lets no hook answer the user, so the model is told with its next command. */
  readonly #untold = new Map<string, Promise<string[]>>();

  static async open(home: string, log: (log: Log) => void): Promise<Tasks> {
    const { options, warnings } = await load({ home }, { inContainers: true });
    for (const warning of warnings) log({ log: warning, isWarning: true });
    // hermes makes them on first use, which is too late for a mount.
    await Promise.allSettled(sharedFolders(home).map(({ source }) => mkdir(source, { recursive: true })));
    return new Tasks(options, log);
  }

  private constructor(options: SupervisorOptions, log: (log: Log) => void) {
    this.#options = options;
    this.#hostEnv = { ...options.hostEnv };
    this.#log = log;
    const onEvent = ({ type, key, reason }: SandboxEvent): void =>
      log({ log: `${key ? `${key}: ` : ''}${type}: ${reason}`, isWarning: type === 'warning' });
    this.#supervisor = createSupervisor({ ...options, hostEnv: this.#hostEnv, onEvent });
  }

  /** Awaits nothing before the call has its place in its key's order. */
  async perform(call: Call, signal: AbortSignal): Promise<object> {
    if (call.call === 'describe') return this.#describe();
    return call.call === 'exec' ? this.#exec(call, signal) : this.#end(call);
  }

  async close(): Promise<void> {
    await this.#supervisor.close();
  }

  #describe(): object {
    const { sandbox: { mounts = [], cwd, lifetime } = {}, backend } = this.#options;
    const folders = mounts.map((given) => mount(given, 'mounts')).filter(({ type }) => type === 'bind');
    const { extraArgs = [] } = (backend?.settings ?? {}) as DockerOptions;
    return {
      cwd,
      isPersistent: lifetime === 'persistent',
      mountedFolder: folders.find(({ target }) => target === '/workspace')?.source ?? null,
      // Any argument may open the host, and so may a read-only mount that holds a socket. Only hermes' own are optional.
      mayChangeHost: extraArgs.length > 0 || folders.some(({ optional }) => !optional),
    };
  }

  #exec(request: ExecRequest, signal: AbortSignal): Promise<object> {
    const { task, passthrough, isForModel } = request;
    for (const [name, value] of Object.entries(passthrough)) if (value) this.#hostEnv[name] = value;
    const untold = isForModel ? this.#untold.get(task) : undefined;
    if (untold) this.#untold.delete(task);
    return runCommand(this.#handle(request), request, signal, untold);
  }

  #handle({ task, image, passthrough }: ExecRequest): Sandbox {
    const asked = Object.keys(passthrough).filter((name) => /^[A-Za-z]\w*$/.test(name));
    const passthroughEnv = [...new Set([...(this.#options.sandbox?.passthroughEnv ?? []), ...asked])];
    const overrides = { passthroughEnv, ...(image !== null && { image }) };
    const settings = JSON.stringify(overrides);
    const known = this.#handles.get(task);
    if (known?.settings === settings) return known.box;
    const box = this.#supervisor.sandbox(keyOf(task), overrides);
    this.#handles.set(task, { settings, box });
    return box;
  }

  async #end({ call, task }: LifecycleRequest): Promise<object> {
    const box = this.#handles.get(task)?.box ?? this.#supervisor.sandbox(keyOf(task));
    this.#handles.delete(task);
    if (call === 'release') return box.release();
    const telling = box[call]().then((report) => this.#tell(call, box.key, report));
    const [earlier = [], latest] = [this.#untold.get(task), telling.catch(() => [])];
    this.#untold.set(
      task,
      Promise.all([earlier, latest]).then((notes) => notes.flat()),
    );
    await telling;
    return {};
  }

  async #tell(call: 'stop' | 'reset', key: string, report: LifecycleReport): Promise<string[]> {
    const [trashed] = report.data === 'trashed' ? await this.#supervisor.trash(key) : [];
    if (report.container === 'absent' && !trashed) return [];
    const restore = `sandkeeper restore --hermes --profile ${quote(this.#options.profile ?? 'default')} ${quote(key)}`;
    const undo = trashed ? ` The user can bring the files back with: ${restore} --id ${trashed.id}` : '';
    const told = `After the user's /${call}: ${describeReport(report)}${undo}`;
    this.#log({ log: told, isWarning: false });
    return [told];
  }
}
