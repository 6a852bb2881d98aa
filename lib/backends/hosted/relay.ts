import { randomBytes } from 'node:crypto';
import { onAbort, sharedController, unlessAborted } from '../../util/abort.js';
import { deferred, withDeadline, within } from '../../util/timing.js';
import { Decoder, encode, type Frame, KIND, MOST_BYTES, READY, WINDOW } from './frames.js';
import { deliverAgent, relayLine } from './programs.js';
import type { Access, Channel } from './provider.js';

const OPEN_TRIES = 5;
const OPEN_MS = 180_000;
const CLOSE_MS = 10_000;
/** Less would let a busy machine pass for a dead one. */
const LEAST_PATIENCE_MS = 10_000;
const BEATS = 5;

export interface Printed {
  isError: boolean;
  bytes: Uint8Array;
}

/** One exec, through the agent's relay. It outlasts a dropped connection, and ends inside when this process falls silent. */
export class Relay {
  readonly #closing = sharedController();
  readonly #patienceMs: number;
  /** Undefined while there is none that takes frames. */
  #channel: Channel | undefined;
  #decoder = new Decoder(READY);
  #changed = deferred();
  #unacknowledged: Buffer[] = [];
  #unread: Frame[] = [];
  /** Counts of frames: ours, the agent's that have come, those that have been read, and those that it knows of. */
  #sent = 0;
  #received = 0;
  #taken = 0;
  #told = 0;
  #silentBeats = 0;

  constructor(reach: (signal: AbortSignal) => Promise<Access | undefined>, script: string, reconnectMs: number) {
    this.#patienceMs = Math.max(reconnectMs, LEAST_PATIENCE_MS);
    this.#carry(reach, script).catch((error) => this.#closing.abort(error));
  }

  /** Without bytes, it ends the input. */
  async write(bytes?: Uint8Array): Promise<void> {
    for (let start = 0; start < (bytes?.length ?? 1); start += MOST_BYTES) {
      await this.#until(() => this.#sent > 0 && this.#unacknowledged.length < WINDOW);
      this.#enqueue(bytes ? KIND.input : KIND.endOfInput, bytes?.subarray(start, start + MOST_BYTES));
    }
  }

  /** Nothing, once the script has ended. */
  async read(): Promise<Printed[]> {
    await this.#until(() => this.#unread.length > 0);
    const exit = this.#unread.findIndex(({ kind }) => kind === KIND.exit);
    const frames = this.#unread.splice(0, exit < 0 ? Infinity : exit);
    this.#taken += frames.length;
    if (this.#taken - this.#told >= WINDOW / 4) this.#send();
    // A view would take all of its buffer to the other thread.
    return frames.map(({ kind, payload }) => ({ isError: kind === KIND.errorOutput, bytes: new Uint8Array(payload) }));
  }

  close(): void {
    this.#closing.abort(new Error('it was let go'));
  }

  async #carry(reach: (signal: AbortSignal) => Promise<Access | undefined>, script: string): Promise<void> {
    const { signal } = this.#closing;
    const access = await reach(signal);
    if (!access) throw new Error('it is not running');
    let beating: NodeJS.Timeout | undefined;
    try {
      const tooSlow = (): Error => new Error('its agent did not start in time');
      let channel = await withDeadline(OPEN_MS, tooSlow, signal, (either) => this.#open(access, either));
      beating = setInterval(() => this.#beat(), this.#patienceMs / BEATS);
      this.#enqueue(KIND.script, Buffer.from(access.preamble + script));
      for (let greeting: Buffer[] = []; ; ) {
        const ending = await this.#use(channel, greeting);
        const mark = randomBytes(16);
        this.#decoder = new Decoder(mark);
        const next = ending === 'dropped' && (await channel.reattach?.((bytes) => this.#hear(bytes), signal));
        if (!next) throw new Error('its connection has ended');
        [channel, greeting] = [next, [encode(KIND.resume, 0, mark)]];
      }
    } finally {
      clearInterval(beating);
      access.release();
    }
  }

  /** A sandbox that lacks this version's agent is sent it. */
  async #open(access: Access, signal: AbortSignal): Promise<Channel> {
    for (let tries = 1, isDelivered = false; ; tries++) {
      this.#decoder = new Decoder(READY);
      const line = relayLine(Math.ceil(this.#patienceMs / 1000));
      const channel = await access.open(line, (bytes) => this.#hear(bytes), signal);
      const isReady = this.#until(() => this.#decoder.skipped === undefined);
      const ending = await unlessAborted(Promise.race([isReady, channel.ended]), signal).catch(() => 'dropped');
      if (!ending) return channel;
      await within(CLOSE_MS, channel.close());
      signal.throwIfAborted();
      if (tries >= OPEN_TRIES || (isDelivered && ending === 'exited'))
        throw new Error(`its agent did not start: ${this.#decoder.skipped?.replace(/\p{Cc}+/gu, ' ').trim()}`);
      if (ending === 'exited') await deliverAgent(access, signal);
      isDelivered ||= ending === 'exited';
    }
  }

  async #use(channel: Channel, greeting: readonly Buffer[]): Promise<'exited' | 'dropped'> {
    const { signal } = this.#closing;
    const stopListening = onAbort(signal, () => channel.send(encode(KIND.hangUp)));
    try {
      this.#channel = channel;
      for (const frame of [...greeting, ...this.#unacknowledged]) this.#send(frame);
      return await unlessAborted(channel.ended, signal);
    } finally {
      stopListening();
      this.#channel = undefined;
      await within(CLOSE_MS, channel.close());
    }
  }

  #beat(): void {
    if (++this.#silentBeats > BEATS) this.#closing.abort(new Error('its connection has gone silent'));
    else this.#send(encode(KIND.ping));
  }

  #enqueue(kind: number, payload?: Uint8Array): void {
    const frame = encode(kind, this.#sent++, payload);
    this.#unacknowledged.push(frame);
    this.#send(frame);
    this.#notify();
  }

  #send(...frames: Buffer[]): void {
    this.#told = this.#taken;
    this.#channel?.send(Buffer.concat([encode(KIND.ack, this.#taken), ...frames]));
  }

  #hear(bytes: Buffer): void {
    try {
      for (const frame of this.#decoder.push(bytes)) this.#admit(frame);
    } catch (error) {
      this.#closing.abort(error);
    }
    this.#notify();
  }

  #admit(frame: Frame): void {
    this.#silentBeats = 0;
    if (frame.kind === KIND.ack) {
      const left = (this.#sent - frame.number) >>> 0;
      this.#unacknowledged.splice(0, this.#unacknowledged.length - left);
    } else if (frame.number === this.#received >>> 0) {
      if (this.#unread.length >= WINDOW) throw new Error('it sent more than it may');
      this.#received++;
      this.#unread.push(frame);
    }
  }

  #notify(): void {
    this.#changed.resolve();
    this.#changed = deferred();
  }

  async #until(holds: () => boolean): Promise<void> {
    while (!holds()) await unlessAborted(this.#changed.promise, this.#closing.signal);
  }
}
