// Takes each connection and request, and hands it to the part that it is meant for.
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { controlRoutes } from './control/routes.js';
import { type Listener, listenerOf, type Warn } from './http/app.js';
import { asHttpError, HttpError, sendFailure, stopping } from './http/failure.js';
import { type Names, type Target, targetOf } from './http/target.js';
import { MAX_WAITING_REQUESTS } from './limits.js';
import { ownPorts } from './own-ports.js';
import { Metrics } from './prometheus.js';
import { carryRequest, carryUpgrade, refuseUpgrade, type Way } from './proxy.js';
import type { Fleet } from './sandboxes/fleet.js';

/** So many past the limit are told so. The rest are closed unanswered. */
const SPARE_CONNECTIONS = 256;

export interface FrontOptions extends Names {
  fleet: Fleet;
  maxConnections: number;
  warn: Warn;
}

const waiting = new WeakMap<Socket, number>();

/**
 * Node hands over pipelined requests at once, and if their client leaves, it closes only the response whose turn it is.
 * So the others begin nothing until theirs, and without one this never resolves.
 */
async function turnOf({ socket }: IncomingMessage, outgoing: ServerResponse): Promise<void> {
  const count = (change: number): number => waiting.set(socket, (waiting.get(socket) ?? 0) + change).get(socket) ?? 0;
  if (count(1) > MAX_WAITING_REQUESTS) socket.destroy();
  await new Promise((resolve) => outgoing.once('socket', resolve));
  count(-1);
}

export class Front {
  readonly #server: Server;
  readonly #options: FrontOptions;
  readonly #sockets = new Set<Socket>();
  /** The connections that have brought a request while there was room. */
  readonly #admitted = new Set<Duplex>();
  readonly #metrics = new Metrics();
  readonly #control: Listener;
  readonly #ownPorts: Map<number, Listener>;

  constructor(server: Server, options: FrontOptions) {
    const { fleet, warn } = options;
    this.#server = server;
    this.#options = options;
    this.#control = listenerOf(
      controlRoutes(options, () => this.#metrics.text(fleet, this.#sockets.size)),
      warn,
    );
    this.#ownPorts = ownPorts(fleet, options, warn);
    server.maxConnections = options.maxConnections + SPARE_CONNECTIONS;
    server.on('connection', (socket) => {
      this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    });
    server.on('request', (incoming, outgoing) => {
      this.#take(incoming, outgoing).catch((error) => sendFailure(outgoing, error));
    });
    server.on('upgrade', (incoming, client, early) => {
      client.on('error', () => {});
      const carry = async (): Promise<void> =>
        carryUpgrade(this.#wayTo(this.#admit(incoming)), incoming, client, early);
      carry().catch((error) => refuseUpgrade(client, asHttpError(error)));
    });
  }

  hangUp(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  async #take(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    if (!outgoing.socket) await turnOf(incoming, outgoing);
    const [began, keepsAlive] = [performance.now(), outgoing.shouldKeepAlive];
    let kind = 'refused';
    outgoing.once('close', () => {
      this.#metrics.count(kind, outgoing.statusCode, (performance.now() - began) / 1000);
      if (!this.#server.listening) this.#server.closeIdleConnections();
    });
    outgoing.shouldKeepAlive = false;
    const target = this.#admit(incoming);
    outgoing.shouldKeepAlive = keepsAlive;
    const own = target === 'api' ? this.#control : this.#ownPorts.get(target.port);
    kind = target === 'api' ? 'api' : own ? 'sandbox' : 'port';
    await (own ? own(incoming, outgoing) : carryRequest(this.#wayTo(target), incoming, outgoing));
  }

  #admit(incoming: IncomingMessage): Target {
    const [{ socket }, { maxConnections }] = [incoming, this.#options];
    if (!this.#server.listening) throw stopping();
    if (!this.#admitted.has(socket)) {
      if (this.#admitted.size >= maxConnections)
        throw new HttpError(
          503,
          `The server has ${maxConnections} connections. Close some, or raise --max-connections.`,
        );
      this.#admitted.add(socket.once('close', () => this.#admitted.delete(socket)));
    }
    return targetOf(incoming, this.#options);
  }

  /** A sandbox's own server must never answer on the API's origin. */
  #wayTo(target: Target): Way {
    if (target === 'api' || this.#ownPorts.has(target.port)) throw new HttpError(400, 'This route takes no upgrade.');
    const { id, port, isByName } = target;
    if (id && isByName) return { fleet: this.#options.fleet, id, port };
    throw new HttpError(421, `A sandbox's own ports are at PORT-ID.${this.#options.domain}, which getHost() gives.`);
  }
}
