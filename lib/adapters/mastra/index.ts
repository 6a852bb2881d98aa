import {
  type CommandResult,
  type ExecuteCommandOptions,
  MastraSandbox,
  type ProviderStatus,
  type SandboxFileInput,
  type SandboxNetworking,
  type SandboxProcessManager,
  validateSandboxFileMode,
  type WorkspaceFilesystem,
  type WriteFilesOptions,
} from '@mastra/core/workspace';
import type { Sandbox } from '../../index.js';
import { withSignals } from '../../util/abort.js';
import { quote } from '../../util/quote.js';
import type { Ending } from '../common/endings.js';
import { BaseDirectory } from '../common/files.js';
import { Forwards } from '../common/forwards.js';
import { Notices } from '../common/notices.js';
import { Order } from '../common/order.js';
import { Filesystem } from './filesystem.js';
import { callOptions, Handle, Processes } from './processes.js';

class WorkspaceSandbox extends MastraSandbox {
  readonly id: string;
  override readonly name = 'sandkeeper';
  readonly provider = 'sandkeeper';
  status: ProviderStatus = 'pending';
  declare readonly processes: Processes;
  readonly filesystem: WorkspaceFilesystem;
  /** To Mastra, a checkpoint is what `clone()` starts another sandbox from. Ours are for `rollback()` and `fork()`. */
  override readonly supportsCheckpoints = false;
  override readonly networking: SandboxNetworking = {
    getPortUrl: async (port) => (this.status === 'running' ? (await this.#forwards.open(port)).url : null),
  };
  readonly #box: Sandbox;
  readonly #base: BaseDirectory;
  readonly #forwards: Forwards;
  readonly #notices: Notices;
  readonly #order: Order;

  constructor(box: Sandbox, order: Order) {
    super({ name: 'sandkeeper', processes: new Processes(box, order) });
    this.#notices = new Notices(box);
    this.#order = order;
    this.id = box.key;
    this.#box = box;
    this.#base = new BaseDirectory(box);
    this.#forwards = new Forwards(box);
    this.filesystem = new Filesystem(box, this.#base, order, () => this.ensureRunning());
  }

  override getInstructions(): string {
    return 'Commands run in a sandbox with a POSIX shell. Files last between commands; the directory and variables do not.';
  }

  /** The base class would start a process, which costs an exec of the engine; a command goes over a held channel. */
  override async executeCommand(command: string, args: string[] = [], options: ExecuteCommandOptions = {}) {
    await this.#order.afterFileCalls();
    await this.ensureRunning();
    const whole = [command, ...args.map(quote)].join(' ');
    const call = callOptions({ ...options, env: { ...this.getEnv(), ...options.env } });
    const result: CommandResult = await withSignals([options.abortSignal], (signal, abort) => {
      const notesAfter = (ending: Ending) => this.#notices.after(ending);
      const handle = new Handle(options, notesAfter, (self) => {
        const output = {
          onStdout: self.emitStdout.bind(self),
          onStderr: self.emitStderr.bind(self),
          maxOutputBytes: 0,
        };
        const ended = this.#box.exec(whole, { ...call, ...output, signal, timeoutMs: options.timeout || undefined });
        return { ended, kill: abort };
      });
      return handle.wait();
    });
    return { ...result, command: whole };
  }

  override async writeFiles(files: SandboxFileInput[], { abortSignal }: WriteFilesOptions = {}): Promise<void> {
    for (const { mode } of files) if (mode !== undefined) validateSandboxFileMode(mode);
    await this.#order.inTurn(async () => {
      await this.ensureRunning();
      for (const { path, content, mode } of files) {
        abortSignal?.throwIfAborted();
        await this.#box.writeFile(await this.#base.resolve(path), content, { mode });
      }
    });
  }

  override async snapshot(): Promise<void> {
    await this.#box.snapshot();
  }

  override start(): Promise<void> {
    return this.#box.prewarm();
  }

  /** Ends what Mastra started, and lets go: the sandbox's `lifetime` says what becomes of its container. */
  override async stop(): Promise<void> {
    await Promise.all([this.processes.killAll(), this.#forwards.closeAll()]);
    await this.#box.release();
  }

  /** Mastra destroys its workspaces whenever it shuts down, which is no reason to lose a key's files. */
  override destroy(): Promise<void> {
    return this.stop();
  }
}

/** The `sandbox` of a Mastra `Workspace`. Its `filesystem` gives the workspace's file tools the same files. */
export function toMastra(box: Sandbox): MastraSandbox &
  Required<Pick<MastraSandbox, 'executeCommand' | 'writeFiles' | 'networking'>> & {
    readonly processes: SandboxProcessManager;
    readonly filesystem: WorkspaceFilesystem;
  } {
  return new WorkspaceSandbox(box, new Order());
}
