import { Duplex } from 'node:stream';
import { SandboxError } from '../../contract/errors.js';
import { type Deferred, deferred } from '../../util/timing.js';
import type { Call, Listener } from '../wire/call.js';

const WRITE_AHEAD_BYTES = 256 * 1024;

type Done = (error?: Error | null) => void;

const wasReset = (): SandboxError => new SandboxError('PORT_ERROR', 'The connection was reset inside the sandbox.');

export const wayClosed = (cause?: unknown): SandboxError =>
  new SandboxError(
    'PORT_ERROR',
    'The way to the ports of the sandbox has closed: it was stopped or let go, or its agent was killed. Call again.',
    { cause },
  );

/** One TCP connection, which is one call. agent/ports/carry.go is its other end. */
export class PortSocket extends Duplex {
  #call: Call | undefined;
  #peer: 'open' | 'ended' | 'reset' = 'open';
  /** Settles once all that has come has been read. */
  #drained: Deferred<void> | undefined;
  #writing: { length: number; done: Done } | undefined;

  constructor() {
    // `_read` then means that all has been read, so the window alone bounds what is held.
    super({ readableHighWaterMark: 0, writableHighWaterMark: WRITE_AHEAD_BYTES });
    // What the sandbox does must not crash a host that has no listener yet.
    this.on('error', () => {});
  }

  /** Resolves once it is connected. Otherwise it rejects as the call does. */
  async open(begin: (listener: Listener) => Promise<Call>): Promise<void> {
    const opened = deferred();
    const call = await begin({
      output: (bytes) => this.#take(bytes),
      endOfOutput: () => void this.#take(null),
      note: ({ event }) => {
        if (event === 'opened') opened.resolve();
        else if (event === 'written' && this.#writing?.length === 0) this.#finishWriting();
        else if (event === 'reset') this.#onReset();
      },
    });
    this.#call = call;
    if (this.destroyed) call.stop();
    await Promise.race([opened.promise, call.result]);
    const onOver = (cause: unknown): void => void (this.destroyed || this.destroy(wayClosed(cause)));
    call.result.then(() => onOver(undefined), onOver);
  }

  override _read(): void {
    if (this.#peer === 'reset') this.destroy(wasReset());
    this.#drained?.resolve();
    this.#drained = undefined;
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    if (this.#peer === 'reset') return void done(wasReset());
    const [first] = chunks;
    const bytes = first && chunks.length === 1 ? first.chunk : Buffer.concat(chunks.map(({ chunk }) => chunk));
    this.#writing = { length: bytes.length, done };
    void this.#call?.write(bytes).then(() => this.#call?.isOver || this.#finishWriting());
  }

  /** It has finished only once the sandbox's socket has all of it, so that closing it then loses nothing. */
  override _final(done: Done): void {
    if (this.#peer === 'reset') return void done();
    this.#writing = { length: 0, done };
    this.#call?.end();
  }

  override _destroy(error: Error | null, done: Done): void {
    // Without the end of its input, the agent resets the connection.
    if (!error && this.writableLength <= (this.#writing?.length ?? 0)) this.#call?.end();
    this.#call?.stop();
    this.#finishWriting(error ?? wasReset());
    done(error);
  }

  #take(bytes: Buffer | null): Promise<void> | undefined {
    if (this.destroyed || this.#peer !== 'open') return undefined;
    if (!bytes) this.#peer = 'ended';
    try {
      if (this.push(bytes)) return undefined;
    } catch (error) {
      this.destroy(error as Error);
    }
    this.#drained ??= deferred();
    return this.#drained.promise;
  }

  /** What has come is still read first, unless a write fails before that. */
  #onReset(): void {
    if (this.#peer === 'reset') return;
    const hadEnded = this.#peer === 'ended';
    this.#peer = 'reset';
    if (this.readableLength === 0) this.destroy(wasReset());
    else if (hadEnded) this.once('end', () => this.destroy(wasReset()));
    this.#finishWriting(wasReset());
  }

  #finishWriting(error?: Error): void {
    // The host's callbacks run outside the reading of frames.
    if (this.#writing) process.nextTick(this.#writing.done, error);
    this.#writing = undefined;
  }
}
