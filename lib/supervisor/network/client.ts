import { once } from 'node:events';
import { Agent } from 'node:http';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { endedByReset, reset, whenFlushed } from '../../host/resets.js';
import { sharedController } from '../../util/abort.js';
import { dial } from './dial.js';
import { LIMITS } from './limits.js';
import type { Origin, Route } from './router.js';

const cutOff = (): Error => new Error('The connection was cut off.');

/** One connection from the sandbox. All that is opened for it ends with it. */
export class Client {
  /** Where it leads now. */
  route: Route | undefined;
  /** Set once it is a tunnel whose requests we read. They all go here, whatever they say. */
  boundTo: Origin | undefined;

  readonly #controller = sharedController();
  readonly #socket: Duplex;
  #agent: Agent | undefined;
  #spliced: Duplex | undefined;
  #timer: NodeJS.Timeout | undefined;
  #requests: Promise<unknown> = Promise.resolve();
  #unanswered = 0;

  constructor(socket: Duplex) {
    this.#socket = socket;
    this.own(socket);
    socket.once('close', () => this.#onClosed());
    this.#allowSilence(LIMITS.stepMs);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get isAnswering(): boolean {
    return this.#unanswered > 0;
  }

  /** Keeps a connection to the route's server from one request to the next. */
  agentFor(route: Route): Agent {
    this.#agent ??= Object.assign(new Agent({ keepAlive: !route.turnBack }), {
      createConnection: (_: unknown, done: (error: unknown, socket?: Duplex) => void): undefined => {
        dial(route, 'http', this.signal).then((socket) => done(null, socket), done);
      },
    });
    return this.#agent;
  }

  leaveRoute(): void {
    this.#agent?.destroy();
    this.#agent = undefined;
    this.route = undefined;
  }

  /** For its own stream, and for the TLS inside that. */
  own(socket: Duplex): void {
    socket.on('error', this.destroy);
    // A client that has hung up can't be told from one that has only stopped writing.
    socket.once('end', () => this.#allowSilence(LIMITS.stepMs));
  }

  /** Answers requests one at a time. Between them, the next has a short while to arrive. */
  enqueue(answer: () => Promise<void>): void {
    if (++this.#unanswered > LIMITS.pipelined) this.destroy();
    this.#requests = this.#requests
      .then(async () => {
        this.signal.throwIfAborted();
        this.#allowSilence(this.#socket.readableEnded ? LIMITS.stepMs : LIMITS.idleMs);
        await answer();
        this.#unanswered--;
        this.#allowSilence(LIMITS.stepMs);
      })
      .catch(this.destroy);
  }

  /** Joins it to a server for good. Either may end its half first. */
  async splice(socket: Duplex, server: Duplex): Promise<void> {
    this.#spliced = server;
    socket.allowHalfOpen = true;
    server.allowHalfOpen = true;
    socket.on('data', this.noteTraffic).pipe(server);
    server.on('data', this.noteTraffic).pipe(socket, { end: false });
    server.once('end', () => endedByReset(server) || socket.end());
    // What a server said before it broke off still reaches the sandbox.
    server.once('error', () => (socket.writableEnded ? socket.end(this.destroy) : whenFlushed(socket, this.destroy)));
    await once(this.signal, 'abort');
  }

  readonly noteTraffic = (): void => void this.#timer?.refresh();

  /** Whatever is under way ends with a reset, on both sides. */
  readonly destroy = (): void => {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const server = this.#spliced;
    if (server instanceof Socket) reset(server);
    else if (server && !server.writableEnded) server.destroy(cutOff());
    this.#controller.abort();
    this.leaveRoute();
    this.#socket.destroy(this.isAnswering ? cutOff() : undefined);
  };

  #onClosed(): void {
    const server = this.#spliced;
    // The sandbox's last bytes may still be on their way. A server that goes on talking is cut off, as by TCP.
    if (server?.writableEnded && !server.destroyed)
      server.unpipe().once('close', this.destroy).on('data', this.destroy).resume();
    else this.destroy();
  }

  #allowSilence(ms: number): void {
    clearTimeout(this.#timer);
    if (!this.signal.aborted) this.#timer = setTimeout(this.destroy, ms).unref();
  }
}
