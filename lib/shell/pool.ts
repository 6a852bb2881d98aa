import { randomBytes } from 'node:crypto';
import type { Backend, ExecStream } from '../contract/backend.js';
import { SandboxError } from '../contract/errors.js';
import { CommandQueue } from '../link/command-queue.js';
import { OutOfPids, Unreachable } from '../link/not-begun.js';
import { NEVER, unlessAborted } from '../util/abort.js';
import { pause, withDeadline, within } from '../util/timing.js';
import { Channel, type Greeting } from './channel.js';
import { DiskWatch } from './pooling/disk-watch.js';
import { IdleChannels } from './pooling/idle-channels.js';
import { expectAnswer, type OnStall } from './pooling/watchdog.js';
import { BOOTSTRAP, type GraceSeconds } from './programs.js';
import { begin, keepingOutput, type SideProgram } from './side-stream.js';

const GREETING_MS = 60_000;
const REOPEN_GAP_MS = 500;
const PING_MS = 1000;
/** About what an engine needs in the container, in threads, to start a process there. */
const PIDS_PER_EXEC = 8;

/** Not Unreachable, which would be tried again: the program may yet begin. */
const noAnswer = (): SandboxError =>
  new SandboxError('ENGINE_UNAVAILABLE', 'The sandbox did not answer for a minute. Check that its engine is running.');

export interface PoolOptions {
  backend: Backend;
  name: string;
  /** What the container's format and creation id must start with. */
  container: string;
  grace: GraceSeconds;
  pids: number;
  onStall: OnStall;
}

/** The channels of one process to one container. At least one stays open: it tells the keeper that we are here. */
export class ChannelPool {
  /** Called when the last channel has ended by itself, and no other could be opened. */
  onLost: () => void = () => {};
  readonly commands: CommandQueue;
  readonly disks = new DiskWatch();

  readonly #options: PoolOptions;
  readonly #id = randomBytes(6).toString('hex');
  readonly #all = new Set<Channel>();
  readonly #sideStreams = new Set<ExecStream>();
  readonly #idle = new IdleChannels(this.#all, (channel) => this.#dismiss(channel));
  #container: string;
  #opened = 0;
  #closed = false;
  #reopenedAt = -Infinity;

  constructor(options: PoolOptions) {
    this.#options = options;
    this.#container = options.container;
    this.commands = new CommandQueue(options.pids);
  }

  get isClosed(): boolean {
    return this.#closed;
  }

  /** Opens the first channel. Every later one must reach the same container. */
  async connect(signal: AbortSignal): Promise<Greeting> {
    const { channel, greeting } = await this.#open(signal);
    this.#container = greeting.container;
    this.#idle.add(channel);
    return greeting;
  }

  /** Gives the task a channel of its own. */
  async use<T>(signal: AbortSignal, task: (channel: Channel) => Promise<T>): Promise<T> {
    const channel = (await this.#idle.take(signal)) ?? (await this.#openAnother(signal));
    try {
      return await task(channel);
    } finally {
      this.#idle.add(channel);
    }
  }

  /** It takes no channel, and is dropped with the pool. Throws Unreachable or OutOfPids only if it has not begun. */
  async openSideStream({ program, asRoot }: SideProgram, signal: AbortSignal): Promise<ExecStream> {
    const { backend, name } = this.#options;
    if (this.#closed) throw new Unreachable('it was let go');
    const stream = keepingOutput(await backend.exec(name, BOOTSTRAP, { asRoot }));
    this.#sideStreams.add(stream);
    void stream.closed.then(() => this.#sideStreams.delete(stream));
    if (this.#closed) stream.kill();
    try {
      const complaint = await withDeadline(GREETING_MS, noAnswer, signal, (either) =>
        unlessAborted(begin(stream, this.#container, program), either),
      );
      if (complaint === undefined) return stream;
      throw await this.#explain(new Unreachable(complaint || 'its shell did not answer'));
    } catch (error) {
      stream.kill();
      throw error;
    }
  }

  /** A channel whose listener can be asked something now, an idle one if there is one. */
  anyChannel(): Channel | undefined {
    const channels = [...this.#idle.ready, ...this.#all];
    return channels.find((channel) => !this.#idle.isSilent(channel)) ?? channels[0];
  }

  /** Waits for something that a live channel answers promptly. Throws Unreachable, and keeps the channel, if it doesn't. */
  expect<T>(channel: Channel, answer: Promise<T>, timeoutMs: number): Promise<T> {
    return expectAnswer(channel, answer, timeoutMs, this.#options.onStall);
  }

  /** Readies a channel for another command of the task that has it. */
  async settle(channel: Channel): Promise<void> {
    if (channel.needsSettling) await this.expect(channel, channel.settle(), GREETING_MS);
  }

  /** Whether the container answers right now. */
  async ping(): Promise<boolean> {
    const channel = this.anyChannel();
    return channel !== undefined && (await within(PING_MS, channel.ask(':'))) !== undefined;
  }

  /** False once every channel has ended. One that is only silent may still hold the sandbox, and must not be dropped. */
  async isReachable(): Promise<boolean> {
    for (const channel of this.#all) {
      const answer = this.#idle.isSilent(channel) ? undefined : this.expect(channel, channel.ask(':'), GREETING_MS);
      await answer?.catch(() => {});
      if (channel.isOpen) return true;
    }
    return false;
  }

  async close(grace: GraceSeconds): Promise<void> {
    this.#closed = true;
    for (const stream of this.#sideStreams) stream.kill();
    await Promise.all([...this.#all].map((channel) => channel.close(grace)));
  }

  destroy(): void {
    this.#closed = true;
    for (const stream of this.#sideStreams) stream.kill();
    for (const channel of this.#all) channel.destroy();
  }

  async #openAnother(signal: AbortSignal): Promise<Channel> {
    try {
      return (await this.#open(signal)).channel;
    } catch (error) {
      throw error instanceof Unreachable && !error.cause ? await this.#explain(error) : error;
    }
  }

  /** An exec fails at the pid limit as it does in a container that is gone. */
  async #explain(error: Unreachable): Promise<Error> {
    const room = await within(PING_MS, Promise.resolve(this.anyChannel()?.ask(`_sk_has_room ${PIDS_PER_EXEC}`)));
    return room?.ok === false ? new OutOfPids() : error;
  }

  async #open(signal: AbortSignal): Promise<{ channel: Channel; greeting: Greeting }> {
    const { backend, name, grace } = this.#options;
    if (this.#closed) throw new Unreachable('it was let go');
    const stream = await backend.exec(name, BOOTSTRAP);
    const channel = new Channel(stream, `${this.#id}-${++this.#opened}`, this.#container, grace);
    this.#all.add(channel);
    if (this.#closed) channel.destroy();
    try {
      const greeting = await unlessAborted(this.expect(channel, channel.greeting, GREETING_MS), signal);
      if (!greeting) throw new Unreachable(channel.startupOutput || 'its shell did not answer');
      void channel.ended.then(() => this.#onEnded(channel));
      this.#idle.dismissStandby();
      return { channel, greeting };
    } catch (error) {
      channel.destroy();
      this.#all.delete(channel);
      throw error;
    }
  }

  #dismiss(channel: Channel): void {
    this.#idle.remove(channel);
    this.#all.delete(channel);
    void channel.close();
  }

  #onEnded(channel: Channel): void {
    this.#idle.remove(channel);
    if (this.#all.delete(channel) && this.#all.size === 0 && !this.#closed) this.#idle.expect(this.#reopen());
  }

  async #reopen(): Promise<void> {
    // A sandbox that kills each channel as it opens must not keep the host spinning.
    if (performance.now() - this.#reopenedAt < REOPEN_GAP_MS) await pause(REOPEN_GAP_MS);
    this.#reopenedAt = performance.now();
    try {
      this.#idle.add((await this.#open(NEVER)).channel);
    } catch {
      if (!this.#closed && this.#all.size === 0) this.onLost();
    }
  }
}
