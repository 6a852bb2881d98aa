import type { ExecStream } from '../../contract/backend.js';
import { after, deferred } from '../../util/timing.js';
import { Call, type Listener } from './call.js';
import { FrameReader, header, KIND } from './frames.js';

const CLOSING_MS = 3000;
/** Far more than a frame of each call. Only an agent that answers what it has not read can cause it. */
const MAX_UNSENT_BYTES = 256 * 1024 * 1024;
/** What a queued write costs besides its bytes. */
const WRITE_OVERHEAD_BYTES = 512;
/** A call is kept until its result, which an agent may never send. Past this many, a new one is lost at once. */
export const MAX_CALLS = 100_000;
const NOTHING = new Uint8Array();

/** Bytes to an agent and back: an exec's streams, or a socket. */
export type Transport = Pick<ExecStream, 'stdin' | 'stdout' | 'kill'>;

/** One connection to an agent, which carries many calls. Whatever breaks the protocol ends it. */
export class Wire {
  readonly ended: Promise<void>;

  readonly #transport: Transport;
  readonly #ended = deferred();
  readonly #calls = new Map<number, Call>();
  #lastId = 0;
  #unsentBytes = 0;
  #isOpen = true;

  constructor(transport: Transport) {
    this.#transport = transport;
    this.ended = this.#ended.promise;
    const reader = new FrameReader();
    const destroy = (): void => this.destroy();
    const read = (chunk: Buffer): void => {
      try {
        for (const frame of reader.read(chunk)) {
          const call = this.#calls.get(frame.call);
          call?.take(frame);
          if (call?.isOver) this.#calls.delete(frame.call);
        }
      } catch {
        destroy();
      }
    };
    transport.stdin.on('error', destroy);
    transport.stdout.on('data', read).on('error', destroy).once('end', destroy).once('close', destroy).resume();
    if (!transport.stdout.readable) destroy();
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  /** `at` is what a knock has just answered. The agent begins no call that comes long after that. */
  open(name: string, request: object, at: number, listener: Listener = {}): Call {
    do this.#lastId = (this.#lastId + 1) >>> 0;
    while (this.#calls.has(this.#lastId));
    const id = this.#lastId;
    const call = new Call((kind, payload, onSent) => this.#send(kind, id, payload, onSent), listener);
    if (!this.#isOpen || this.#calls.size >= MAX_CALLS) {
      call.finish();
      return call;
    }
    this.#calls.set(id, call);
    this.#send(KIND.open, id, Buffer.from(JSON.stringify({ call: name, at, request })));
    return call;
  }

  /** Lets the agent end our calls, and an engine's client exit by itself. */
  close(): Promise<void> {
    this.#transport.stdin.end();
    void this.ended.then(after(CLOSING_MS, () => this.destroy()));
    return this.ended;
  }

  destroy(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.#transport.kill();
    for (const call of this.#calls.values()) call.finish();
    this.#calls.clear();
    this.#ended.resolve();
  }

  #send(kind: number, id: number, payload: Uint8Array = NOTHING, onSent?: () => void): void {
    const { stdin } = this.#transport;
    if (!this.#isOpen || !stdin.writable) return;
    const cost = payload.length + WRITE_OVERHEAD_BYTES;
    this.#unsentBytes += cost;
    if (this.#unsentBytes > MAX_UNSENT_BYTES) return void this.destroy();
    const sent = (): void => {
      this.#unsentBytes -= cost;
      onSent?.();
    };
    const head = header(kind, id, payload.length);
    // Each write may become a message of its own on the way, so a small frame goes as one.
    if (payload.length < 16 * 1024) return void stdin.write(Buffer.concat([head, payload]), sent);
    stdin.cork();
    stdin.write(head);
    stdin.write(payload, sent);
    stdin.uncork();
  }
}
