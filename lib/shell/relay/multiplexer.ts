import type { Duplex } from 'node:stream';
import type { ExecStream } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import { OutOfPids, Unreachable } from '../../link/not-begun.js';
import { contained } from '../../util/contain.js';
import { deferred, within } from '../../util/timing.js';
import type { Frame } from './frames.js';
import { type Carrier, RelaySocket } from './relay-socket.js';
import { Wire } from './wire.js';

/** Connections that the host opens, and that the sandbox does. Together they fit in 1,024 descriptors. */
export const MAX_OPENED = 512;
export const MAX_ACCEPTED = 256;
/** The frames that a few connections may have under way. Many get the least window each. */
const WINDOWS = { least: 2, most: 16, shared: 128 };
const ANSWER_MS = 60_000;

export type Listening = 'listening' | 'in-use';

/** TCP connections to and from the sandbox's loopback. A socket's failure is an `error`, which needs no listener. */
export interface Relay {
  /** To one address of the loopback. Without one, to 127.0.0.1 or else ::1. */
  connect(port: number, address?: string): Promise<Duplex>;
  /** Binds 127.0.0.1 until the relay ends. A later call for a port that this relay has replaces `onConnection`. */
  listen(port: number, onConnection: (socket: Duplex) => void): Promise<Listening>;
  /** Whether `connect` would find a server. It makes no connection. */
  isListening(port: number): Promise<boolean>;
  /** Never rejects. Every socket has been destroyed by then. */
  readonly ended: Promise<void>;
}

interface Listener {
  onConnection(socket: Duplex): void;
  bound: Promise<Listening>;
}

const relayEnded = (): SandboxError =>
  new SandboxError(
    'PORT_ERROR',
    'The way to the ports of the sandbox has closed: it was stopped or let go, or its relay was killed. Call again.',
  );

const lacksTools = (): SandboxError =>
  new SandboxError(
    'UNSUPPORTED',
    "Ports and network rules need perl or busybox 1.29 or later in the sandbox, and it has neither. Add one to the image: Debian's perl-base is enough.",
  );

/** The host's side of scripts/relay.pl and scripts/relay.sh. It believes nothing that they say. */
export class Multiplexer implements Relay {
  readonly ended: Promise<void>;

  readonly #wire: Wire;
  readonly #carrier: Carrier;
  readonly #opened = new Map<string, RelaySocket>();
  readonly #accepted = new Map<string, RelaySocket>();
  readonly #listeners = new Map<number, Listener>();
  readonly #awaited = new Map<string, (answer: Frame | undefined) => void>();
  readonly #greeting = deferred<Frame | undefined>();
  #kind: string | undefined;
  /** In each direction, as far as the sandbox's pids go. */
  #most = Infinity;
  #serial = 0;

  constructor(stream: ExecStream) {
    this.#wire = new Wire(stream, (frame) => this.#receive(frame));
    this.#carrier = { wire: this.#wire, canHalfClose: true, window: () => this.#window() };
    this.ended = this.#wire.ended.then(() => {
      this.#greeting.resolve(undefined);
      for (const settle of this.#awaited.values()) settle(undefined);
      for (const socket of [...this.#opened.values(), ...this.#accepted.values()]) socket.destroy(relayEnded());
    });
  }

  get isOpen(): boolean {
    return this.#wire.isOpen;
  }

  async greeted(): Promise<this> {
    const greeting = await within(ANSWER_MS, this.#greeting.promise);
    if (greeting?.verb === 'ready') return this;
    this.#wire.end();
    if (greeting?.verb === 'lacks') throw lacksTools();
    throw greeting?.verb === 'full' ? new OutOfPids() : new Unreachable('its relay did not start');
  }

  async connect(port: number, address?: string): Promise<Duplex> {
    if (this.#opened.size >= Math.min(this.#most, MAX_OPENED)) throw this.#tooMany();
    const id = `c${++this.#serial}${address ? `_${address}` : ''}`;
    const socket = this.#add(this.#opened, id);
    try {
      const { verb } = await this.#ask({ verb: 'open', id, number: port });
      if (verb === 'opened') return socket;
      if (verb === 'full') throw this.#tooMany();
      const advice = 'Start the server on 127.0.0.1, ::1 or every address, and call ports.wait() first.';
      throw new SandboxError('PORT_ERROR', `Nothing listens on port ${port} in the sandbox. ${advice}`);
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  listen(port: number, onConnection: (socket: Duplex) => void): Promise<Listening> {
    if (!this.isOpen) return Promise.reject(relayEnded());
    const bound = this.#listeners.get(port)?.bound ?? this.#bind(port);
    this.#listeners.set(port, { onConnection, bound });
    return bound;
  }

  async isListening(port: number): Promise<boolean> {
    return (await this.#ask({ verb: 'probe', id: `q${++this.#serial}`, number: port })).number === 1;
  }

  async #bind(port: number): Promise<Listening> {
    const { number } = await this.#ask({ verb: 'listen', id: `q${++this.#serial}`, number: port }).catch((error) => {
      // It may yet bind the port, and nobody would serve it.
      this.#wire.end();
      throw error;
    });
    if (number === 1) return 'listening';
    this.#listeners.delete(port);
    if (number === 0) return 'in-use';
    throw new SandboxError('PORT_ERROR', `The sandbox's user may not listen on port ${port} of its loopback.`);
  }

  async #ask(question: Frame): Promise<Frame> {
    if (!this.isOpen) throw relayEnded();
    const { promise, resolve } = deferred<Frame | undefined>();
    this.#awaited.set(question.id, resolve);
    this.#wire.send(question);
    const answer = await within(ANSWER_MS, promise);
    this.#awaited.delete(question.id);
    if (answer) return answer;
    if (!this.isOpen) throw relayEnded();
    const message = `Port ${question.number} of the sandbox did not answer for a minute. Check that it is not overloaded or paused.`;
    throw new SandboxError('PORT_ERROR', message);
  }

  #receive(frame: Frame): boolean {
    const { verb, id } = frame;
    if (this.#kind === undefined) return this.#onGreeting(frame);
    const socket = this.#opened.get(id) ?? this.#accepted.get(id);
    switch (verb) {
      case 'accepted':
        return socket === undefined && id.startsWith('a') && this.#onAccepted(frame);
      case 'opened':
      case 'refused':
      case 'full':
      case 'answer':
        if (verb === 'opened' && !socket) this.#wire.send({ verb: 'close', id, number: 1 });
        this.#settle(frame);
        return true;
      case 'data':
      case 'end':
      case 'written':
      case 'reset':
        if (verb === 'reset') this.#settle({ ...frame, verb: 'full' });
        // It may have crossed our `close`.
        return socket?.receive(frame) ?? true;
      default:
        return false;
    }
  }

  #settle(answer: Frame): void {
    this.#awaited.get(answer.id)?.(answer);
  }

  #onGreeting(frame: Frame): boolean {
    this.#kind = frame.id;
    this.#most = frame.number || Infinity;
    this.#carrier.canHalfClose = frame.id !== 'nc-without-half-close';
    this.#greeting.resolve(frame);
    return frame.verb === 'ready';
  }

  #onAccepted({ id, number: port }: Frame): boolean {
    const listener = this.#listeners.get(port);
    if (!listener) return false;
    if (this.#accepted.size < Math.min(this.#most, MAX_ACCEPTED))
      contained(() => listener.onConnection(this.#add(this.#accepted, id)))();
    else this.#wire.send({ verb: 'close', id, number: 1 });
    return true;
  }

  #add(sockets: Map<string, RelaySocket>, id: string): RelaySocket {
    const socket = new RelaySocket(id, this.#carrier, () => sockets.delete(id));
    sockets.set(id, socket);
    return socket;
  }

  #window(): number {
    if (this.#kind !== 'perl') return 1;
    const share = Math.floor(WINDOWS.shared / (this.#opened.size + this.#accepted.size));
    return Math.max(WINDOWS.least, Math.min(share, WINDOWS.most));
  }

  #tooMany(): SandboxError {
    const advice = this.#kind === 'perl' ? 'Close some.' : 'Close some, raise pids, or add perl to the image.';
    return new SandboxError('LIMIT_REACHED', `The sandbox has no room for another connection. ${advice}`);
  }
}
