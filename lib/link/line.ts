import { randomBytes } from 'node:crypto';
import { SandboxError } from '../contract/errors.js';
import { NEVER, onAbort, sharedController, unlessAborted, withSignals } from '../util/abort.js';
import { after, pause, withDeadline, within } from '../util/timing.js';
import { Unreachable } from './not-begun.js';
import { reach, type Way } from './reach/reach.js';
import type { Call, Listener } from './wire/call.js';
import { AgentFailure, ConnectionLost, countIn, listIn, type Reply, textIn } from './wire/reply.js';
import { Wire } from './wire/wire.js';

const GREETING_MS = 60_000;
const KNOCK_MS = 30_000;
const ANSWER_MS = 120_000;
/** Silence for this long is worth a question to the engine: the container may be paused. */
const STALL_MS = 1000;
const PING_MS = 1000;
const REOPEN_GAP_MS = 500;
/** In place of a knock's answer, for a call that does no harm however late it comes. */
const ANY_TIME = -1;

/** Seconds without a holder until the container ends; -1 is never. */
export type GraceSeconds = number;

export interface LineOptions extends Way {
  /** What the container's format and creation id must start with. */
  container: string;
  /** Without one, the line only looks: it is no holder, and is not opened again once it has ended. */
  grace?: GraceSeconds;
  /** Checks on a silent container, and wakes it if it can. False if there is no point in waiting. */
  onStall?(): Promise<boolean>;
  warn?(reason: string): void;
  /** The line that this one is part of, and ends with. */
  holder?: Line;
}

export interface Greeting {
  /** The format and the creation id of the container that answered. */
  container: string;
  /** The sandbox's user can't write its folders yet. */
  isUnprepared: boolean;
  hasUnreadProfile: boolean;
  /** The mounted folders whose owner is not who runs the commands. */
  misowned: string[];
}

export interface AskOptions extends Listener {
  /** The call changes nothing, so one that is cut off counts as not begun. */
  isRepeatable?: boolean;
}

const noAnswer = (): SandboxError =>
  new SandboxError('ENGINE_UNAVAILABLE', 'The sandbox did not answer in time. Check its engine, or stop() it.');

/** One process's connection to one container's agent. While it is open, the container's keeper knows that we are here. */
export class Line {
  /** Called when the connection has ended by itself, and no other could be opened. */
  onLost: () => void = () => {};
  /** Gives the line for a call whose request names a `user`. */
  lineFor: (user: string, signal: AbortSignal) => Promise<Line> = async () => this;

  readonly #options: LineOptions;
  readonly #holder: string;
  readonly #stopFollowing: () => void;
  readonly #closing = sharedController();
  #wire: Wire | undefined;
  #reopening: Promise<Wire> | undefined;
  #reopenedAt = -Infinity;
  #checking: Promise<boolean> | undefined;

  constructor(options: LineOptions) {
    const { holder } = options;
    this.#options = { ...options };
    this.#holder = holder ? holder.#holder : randomBytes(6).toString('hex');
    this.#stopFollowing = holder ? onAbort(holder.#closing.signal, () => this.destroy()) : () => {};
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Whether or not it answers. */
  get isConnected(): boolean {
    return this.#wire?.isOpen === true;
  }

  warn(reason: string): void {
    this.#options.warn?.(reason);
  }

  /** Opens the first connection. Every later one must reach the same container. */
  async connect(signal: AbortSignal): Promise<Greeting> {
    const { greeting } = await this.#open(signal);
    Object.assign(this.#options, { container: greeting.container, isStarting: false });
    return greeting;
  }

  /**
   * Begins a call. The agent must answer a knock first, so if this throws, the call has provably not begun. Once it may have,
   * nothing is ever repeated. The signal ends only the wait for that.
   */
  async begin(name: string, request: object, listener: Listener, signal: AbortSignal): Promise<Call> {
    signal.throwIfAborted();
    const user = 'user' in request ? request.user : undefined;
    const line = typeof user === 'string' ? await this.lineFor(user, signal) : this;
    if (line !== this) return line.begin(name, request, listener, signal);
    const wire = this.#wire?.isOpen ? this.#wire : await unlessAborted(this.#reopen(), signal);
    const at = await unlessAborted(this.expect(knock(wire), KNOCK_MS), signal);
    signal.throwIfAborted();
    if (!wire.isOpen || this.isClosed) throw new Unreachable('it stopped answering');
    return wire.open(name, request, at, listener);
  }

  /** A call that ends by itself, and soon. The signal drops it. */
  async ask(name: string, request: object, signal: AbortSignal, options: AskOptions = {}): Promise<Reply> {
    const call = await this.begin(name, request, options, signal);
    try {
      return await withDeadline(ANSWER_MS, noAnswer, signal, (either) => unlessAborted(call.result, either));
    } catch (error) {
      call.drop();
      throw options.isRepeatable && error instanceof ConnectionLost ? new Unreachable('it stopped answering') : error;
    }
  }

  /**
   * Waits for something that a live agent answers promptly, and throws Unreachable if it doesn't.
   * Only the engine's word ends the connection. Silence never does: a keeper takes that end for the host's.
   */
  expect<T>(answer: Promise<T>, timeoutMs: number, hangUp = this.#wire?.destroy.bind(this.#wire)): Promise<T> {
    return new Promise((resolve, reject) => {
      let isWaiting = true;
      const giveUp = (cause?: unknown): void => reject(new Unreachable('it did not answer', { cause }));
      const cancelStall = after(STALL_MS, () => {
        this.#checkOnce()?.then((isRunning) => isWaiting && !isRunning && hangUp?.(), giveUp);
      });
      // After the host has blocked the event loop, the answer may be waiting unread: let I/O go first.
      const cancelDeadline = after(timeoutMs, () => setImmediate(giveUp));
      answer.then(resolve, reject).finally(() => {
        isWaiting = false;
        cancelStall();
        cancelDeadline();
      });
    });
  }

  /** Whether the container answers right now. */
  async ping(): Promise<boolean> {
    const answer = this.#wire && knock(this.#wire).catch(() => undefined);
    return answer !== undefined && (await within(PING_MS, answer)) !== undefined;
  }

  /** False once the connection has ended for good. One that is only silent may still hold the sandbox. */
  async isReachable(): Promise<boolean> {
    if (this.#wire?.isOpen) await this.expect(knock(this.#wire), GREETING_MS).catch(() => {});
    await this.#reopening?.catch(() => {});
    return this.isConnected;
  }

  /** Says how long the container is to stay up without us. */
  async setGrace(grace: GraceSeconds): Promise<void> {
    this.#options.grace = grace;
    const told = this.#wire?.open('grace', { grace }, ANY_TIME).result;
    await within(3 * PING_MS, Promise.resolve(told)).catch(() => {});
  }

  async close(grace: GraceSeconds): Promise<void> {
    this.#closing.abort(new Unreachable('it was let go'));
    await this.setGrace(grace);
    await this.#wire?.close();
  }

  destroy(): void {
    this.#stopFollowing();
    this.#closing.abort(new Unreachable('it was let go'));
    this.#wire?.destroy();
  }

  /** Hundreds of calls may stall together. */
  #checkOnce(): Promise<boolean> | undefined {
    this.#checking ??= this.#options.onStall?.().finally(() => (this.#checking = undefined));
    return this.#checking;
  }

  #open(parent: AbortSignal): Promise<{ wire: Wire; greeting: Greeting }> {
    const { container, grace } = this.#options;
    return withSignals([parent, this.#closing.signal], async (signal, abort) => {
      const greet = async (): Promise<{ wire: Wire; greeting: Greeting }> => {
        signal.throwIfAborted();
        const wire = new Wire(await reach(this.#options, signal));
        const stopListening = onAbort(signal, () => wire.destroy());
        const reply = await wire.open('greet', { container, grace, holder: this.#holder }, ANY_TIME).result;
        stopListening();
        const [isUnprepared, hasUnreadProfile] = [reply.isUnprepared === true, reply.hasUnreadProfile === true];
        const misowned = listIn(reply.misowned, 8).map((folder) => textIn(folder, 200));
        return { wire, greeting: { container: textIn(reply.container, 64), isUnprepared, hasUnreadProfile, misowned } };
      };
      const greeted = greet();
      try {
        const gone = (): void => abort(new Unreachable('it is not running'));
        const { wire } = await this.expect(unlessAborted(greeted, signal), GREETING_MS, gone);
        signal.throwIfAborted();
        this.#wire = wire;
        void wire.ended.then(() => this.#reopen()).catch(() => {});
        return await greeted;
      } catch (error) {
        abort(error);
        greeted.then(({ wire }) => wire.destroy()).catch(() => {});
        throw error instanceof AgentFailure || error instanceof ConnectionLost ? new Unreachable(error.message) : error;
      }
    });
  }

  #reopen(): Promise<Wire> {
    const reopen = async (): Promise<Wire> => {
      if (this.#options.grace === undefined) throw new Unreachable('it stopped answering');
      // A sandbox that kills each agent as it starts must not keep the host spinning.
      const isSoon = performance.now() - this.#reopenedAt < REOPEN_GAP_MS;
      if (isSoon) await pause(REOPEN_GAP_MS, this.#closing.signal);
      this.#reopenedAt = performance.now();
      return (await this.#open(NEVER)).wire;
    };
    this.#reopening ??= reopen()
      .finally(() => (this.#reopening = undefined))
      .catch((error) => {
        if (!this.isClosed) this.onLost();
        throw error;
      });
    return this.#reopening;
  }
}

/** Gives the agent's clock. */
function knock(wire: Wire): Promise<number> {
  return wire.open('knock', {}, 0).result.then(
    ({ at }) => countIn(at),
    () => Promise.reject(new Unreachable('it stopped answering')),
  );
}
