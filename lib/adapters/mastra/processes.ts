import { randomUUID } from 'node:crypto';
import type { Writable } from 'node:stream';
import {
  type CommandResult,
  ProcessHandle,
  type ProcessInfo,
  SandboxProcessManager,
  type SpawnProcessOptions,
} from '@mastra/core/workspace';
import { type Sandbox, SandboxError } from '../../index.js';
import { after, keepingAlive } from '../../util/timing.js';
import { type Ending, exitCodeOf, notesOn, withNotes } from '../common/endings.js';
import { keepNews, type News } from '../common/news.js';
import type { Order } from '../common/order.js';
import { readToExit } from '../common/process-output.js';

/** Mastra's variables may be undefined, as those of `process.env` are. */
export function callOptions({ cwd, env = {} }: SpawnProcessOptions) {
  const defined = Object.entries(env).filter((pair): pair is [string, string] => pair[1] !== undefined);
  return { cwd, env: Object.fromEntries(defined), shell: false as const };
}

interface Control {
  ended: Promise<Ending>;
  kill(): unknown;
  stdin?: Writable;
}

/** Mastra's base class keeps the newest output, and calls the listeners. */
export class Handle extends ProcessHandle {
  readonly pid = randomUUID().slice(0, 8);
  exitCode: number | undefined;
  readonly #control: Control;
  readonly #result: Promise<CommandResult>;

  constructor(
    options: SpawnProcessOptions,
    notesAfter: (ending: Ending) => Promise<string[]>,
    begin: (handle: Handle) => Control,
  ) {
    super(options);
    const startedAt = Date.now();
    this.#control = begin(this);
    this.#result = this.#control.ended.then(async (ending) => {
      const notes = await notesAfter(ending);
      const exitCode = exitCodeOf(ending);
      this.exitCode = exitCode;
      return {
        success: exitCode === 0,
        exitCode,
        stdout: this.stdout,
        stderr: withNotes(this.stderr, notes),
        executionTimeMs: Date.now() - startedAt,
        timedOut: ending.outcome === 'timeout',
        killed: ending.outcome !== 'exited',
      };
    });
  }

  override wait(_options?: Parameters<ProcessHandle['wait']>[0]): Promise<CommandResult> {
    return keepingAlive(this.#result);
  }

  async kill(): Promise<boolean> {
    if (this.exitCode !== undefined) return false;
    await this.#control.kill();
    return true;
  }

  async sendStdin(data: string): Promise<void> {
    const { stdin } = this.#control;
    if (!stdin?.writable || this.exitCode !== undefined)
      throw new SandboxError('CLOSED', `Process ${this.pid} has ended, or its stdin is closed.`);
    await new Promise<void>((resolve, reject) => stdin.write(data, (error) => (error ? reject(error) : resolve())));
  }

  override async closeStdin(): Promise<void> {
    this.#control.stdin?.end();
  }
}

export class Processes extends SandboxProcessManager {
  readonly #box: Sandbox;
  readonly #order: Order;

  constructor(box: Sandbox, order: Order) {
    super();
    this.#box = box;
    this.#order = order;
  }

  override async spawn(command: string, options: SpawnProcessOptions = {}): Promise<ProcessHandle> {
    await this.#order.afterFileCalls();
    const child = await this.#box.start(command, callOptions(options));
    if (options.stdinMode === 'ignore') child.stdin.end();
    let timedOut = false;
    const cancel = after(options.timeout || Infinity, () => {
      timedOut = true;
      return child.kill();
    });
    // Nobody may ever read this result, so news is kept for the next command.
    const notesAfter = async (ending: Ending & News) => notesOn(keepNews(this.#box, ending));
    const handle = new Handle(options, notesAfter, (self) => ({
      stdin: child.stdin,
      kill: () => child.kill(),
      ended: readToExit(child, self.emitStdout.bind(self), self.emitStderr.bind(self))
        .then((exit): Ending => (timedOut ? { outcome: 'timeout', exitCode: null } : exit))
        .finally(cancel),
    }));
    this._tracked.set(handle.pid, handle);
    return handle;
  }

  override async list(): Promise<ProcessInfo[]> {
    return Array.from(this._tracked.values(), ({ pid, command, exitCode }) => {
      return { pid, command, exitCode, running: exitCode === undefined };
    });
  }

  async killAll(): Promise<void> {
    await Promise.all(Array.from(this._tracked.values(), (handle) => handle.kill()));
  }
}
