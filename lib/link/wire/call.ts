import { parseJson } from '../../util/json.js';
import { type Deferred, deferred } from '../../util/timing.js';
import { OutOfPids, Unreachable } from '../not-begun.js';
import { costOf, type Frame, KIND, NARROW_BYTES, WINDOW_BYTES } from './frames.js';
import { AgentFailure, ConnectionLost, type Reply, replyIn } from './reply.js';

/** A window; the last bytes of a stream, which wait for no credit; credit that is still on its way; and a frame for each. */
const MOST_UNPAID_WINDOWS = 4;

/** What a call sends before its result. One that throws drops the call, whose result is then that error. */
export interface Listener {
  /** A promise that either returns holds that stream back until it settles, though up to a window is on its way. */
  output?(bytes: Buffer): unknown;
  errors?(bytes: Buffer): unknown;
  /** Only if the output ends before the call does. */
  endOfOutput?(): void;
  note?(note: Reply): void;
  /** For a call that the agent narrows: how wide its window may be by now. It never shrinks. */
  window?(): number;
}

export type Send = (kind: number, payload?: Uint8Array, onSent?: () => void) => void;

function failureIn(reply: Reply): Error {
  const failure = new AgentFailure(reply);
  if (failure.code === 'pids') return new OutOfPids();
  return failure.code === 'stale' ? new Unreachable(failure.message) : failure;
}

/** One request to the agent, with a stream each way. */
export class Call {
  /**
   * Comes after all of the output. It rejects with AgentFailure or ConnectionLost; or with Unreachable or OutOfPids if
   * the call has not begun. Nobody has to await it.
   */
  readonly result: Promise<Reply>;

  readonly #send: Send;
  readonly #outcome = deferred<Reply | Error>();
  readonly #streams = { output: { unpaid: 0, read: 0, widened: 0 }, errors: { unpaid: 0, read: 0, widened: 0 } };
  #listener: Listener | undefined;
  #isOver = false;
  #window: number;
  #credit: number;
  #isMidWrite = false;
  #awaitsCredit = false;
  #wakeWriter: Deferred<void> | undefined;

  constructor(send: Send, listener: Listener) {
    this.#send = send;
    this.#listener = listener;
    this.#window = listener.window ? NARROW_BYTES : WINDOW_BYTES;
    this.#credit = this.#window;
    this.result = this.#outcome.promise.then((outcome) =>
      outcome instanceof Error ? Promise.reject(outcome) : outcome,
    );
    this.result.catch(() => {});
  }

  /** Resolves once the bytes are on their way, or the call is over. Await each before the next, and don't change them. */
  async write(bytes: Uint8Array): Promise<void> {
    for (let start = 0; start < bytes.length && this.#listener; ) {
      const wake = deferred();
      this.#wakeWriter = wake;
      this.#widen();
      this.#awaitsCredit = this.#credit <= 0;
      if (!this.#awaitsCredit) {
        const piece = bytes.subarray(start, start + this.#window / 4);
        start += piece.length;
        this.#credit -= costOf(piece);
        // An agent that grants credit and reads nothing must not make us hold more.
        this.#send(KIND.data, piece, wake.resolve);
      }
      this.#isMidWrite = start < bytes.length;
      await wake.promise;
    }
  }

  /** The input is complete. Without this, the agent never takes it for that. In the middle of a write, it does nothing. */
  end(): void {
    if (this.#listener && !this.#isMidWrite) this.#send(KIND.end);
  }

  /** Asks for the call's end, and goes on listening. */
  stop(): void {
    if (this.#listener) this.#send(KIND.stop);
  }

  /** Gives the call up. The result still tells when the agent has tidied up. */
  drop(): void {
    if (this.#listener) this.#send(KIND.drop);
    this.#listener = undefined;
    this.#wakeWriter?.resolve();
  }

  get takesInput(): boolean {
    return this.#listener !== undefined;
  }

  get isOver(): boolean {
    return this.#isOver;
  }

  /** For the wire. Throws if the agent has gone past its window. */
  take({ kind, payload }: Frame): void {
    if (kind === KIND.data || kind === KIND.errors) {
      this.#deliver(kind, payload);
    } else if (kind === KIND.credit) {
      this.#credit = Math.min(this.#credit + payload.readUInt32BE(1), this.#window);
      if (this.#awaitsCredit) this.#wakeWriter?.resolve();
    } else if (kind === KIND.end) {
      this.#tell((listener) => listener.endOfOutput?.());
    } else {
      const reply = replyIn(parseJson(payload.toString()));
      if (kind === KIND.note) this.#tell((listener) => listener.note?.(reply));
      else this.finish(reply.failure ? failureIn(replyIn(reply.failure)) : replyIn(reply.value));
    }
  }

  /** For the wire. */
  finish(outcome: Reply | Error = new ConnectionLost()): void {
    this.#isOver = true;
    this.#listener = undefined;
    this.#outcome.resolve(outcome);
    this.#wakeWriter?.resolve();
  }

  #deliver(kind: number, bytes: Buffer): void {
    if (!this.#listener) return;
    const name = kind === KIND.data ? 'output' : 'errors';
    const stream = this.#streams[name];
    stream.unpaid += costOf(bytes);
    if (stream.unpaid > MOST_UNPAID_WINDOWS * this.#window)
      throw new Error('The agent sent more than it was allowed to.');
    const grant = (): void => {
      stream.read += costOf(bytes);
      this.#widen();
      if (stream.read + stream.widened < this.#window / 4 || !this.#listener) return;
      const [cost, credit] = [stream.read, Buffer.alloc(5, kind)];
      credit.writeUInt32BE(cost + stream.widened, 1);
      [stream.read, stream.widened] = [0, 0];
      this.#send(KIND.credit, credit, () => (stream.unpaid -= cost));
    };
    const held = this.#tell((listener) => listener[name]?.(bytes));
    if (held instanceof Promise) held.then(grant, grant);
    else grant();
  }

  #widen(): void {
    while (2 * this.#window <= Math.min(this.#listener?.window?.() ?? 0, WINDOW_BYTES)) {
      this.#credit += this.#window;
      this.#streams.output.widened += this.#window;
      this.#window *= 2;
    }
  }

  #tell(task: (listener: Listener) => unknown): unknown {
    try {
      return this.#listener && task(this.#listener);
    } catch (error) {
      this.#outcome.resolve(error instanceof Error ? error : new Error(String(error)));
      return this.drop();
    }
  }
}
