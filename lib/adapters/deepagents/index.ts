import { BaseSandbox } from 'deepagents';
import { type Sandbox, SandboxError } from '../../index.js';
import { sharedController } from '../../util/abort.js';
import { withNotes } from '../common/endings.js';
import { Notices } from '../common/notices.js';
import { Order } from '../common/order.js';
import { FileTools } from './file-tools.js';

type ArgumentsOf<Name extends Exclude<keyof FileTools, 'id'>> = Parameters<FileTools[Name]>;

class DeepAgentsSandbox extends BaseSandbox {
  readonly id: string;
  readonly #box: Sandbox;
  readonly #files: FileTools;
  readonly #notices: Notices;
  readonly #order = new Order();
  readonly #closing = sharedController();

  constructor(box: Sandbox) {
    super();
    this.id = box.key;
    this.#box = box;
    this.#files = new FileTools(box);
    this.#notices = new Notices(box);
  }

  get isRunning(): boolean {
    return !this.#closing.signal.aborted;
  }

  async close(): Promise<void> {
    if (!this.isRunning) return;
    this.#closing.abort(new SandboxError('CLOSED', 'This backend was closed. Call toDeepAgents() for another.'));
    await this.#order.afterFileCalls();
    await this.#box.release();
  }

  async execute(command: string) {
    const { signal } = this.#closing;
    await this.#order.afterFileCalls();
    signal.throwIfAborted();
    const result = await this.#box.exec(command, { shell: false, mergeOutput: true, truncationMarker: true, signal });
    const output = withNotes(result.stdout, await this.#notices.after(result));
    return { output, exitCode: result.exitCode, truncated: result.truncated };
  }

  uploadFiles(...given: ArgumentsOf<'uploadFiles'>) {
    return this.#inTurn(() => this.#files.uploadFiles(...given));
  }

  downloadFiles(...given: ArgumentsOf<'downloadFiles'>) {
    return this.#inTurn(() => this.#files.downloadFiles(...given));
  }

  override ls(...given: ArgumentsOf<'ls'>) {
    return this.#inTurn(() => this.#files.ls(...given));
  }

  override read(...given: ArgumentsOf<'read'>) {
    return this.#inTurn(() => this.#files.read(...given));
  }

  override readRaw(...given: ArgumentsOf<'readRaw'>) {
    return this.#inTurn(() => this.#files.readRaw(...given));
  }

  override grep(...given: ArgumentsOf<'grep'>) {
    return this.#inTurn(() => this.#files.grep(...given));
  }

  override glob(...given: ArgumentsOf<'glob'>) {
    return this.#inTurn(() => this.#files.glob(...given));
  }

  override write(...given: ArgumentsOf<'write'>) {
    return this.#inTurn(() => this.#files.write(...given));
  }

  override edit(...given: ArgumentsOf<'edit'>) {
    return this.#inTurn(() => this.#files.edit(...given));
  }

  override delete(...given: ArgumentsOf<'delete'>) {
    return this.#inTurn(() => this.#files.delete(...given));
  }

  async #inTurn<T>(task: () => Promise<T>): Promise<T> {
    this.#closing.signal.throwIfAborted();
    return this.#order.inTurn(task);
  }
}

/** A `backend` for `createDeepAgent`. */
export function toDeepAgents(box: Sandbox): BaseSandbox & {
  /** True until `close()`. A container is started or woken whenever a call needs one. */
  readonly isRunning: boolean;
  /** Kills this backend's commands, and calls `release()`. The files stay. */
  close(): Promise<void>;
} {
  return new DeepAgentsSandbox(box);
}
