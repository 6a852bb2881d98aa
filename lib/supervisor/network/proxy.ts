import { createServer, type IncomingMessage, type Server } from 'node:http';
import { type Duplex, finished } from 'node:stream';
import tls from 'node:tls';
import { credentialsFor } from '../../policy/network-decision.js';
import { type CredentialRule, type Endpoint, parseEndpoint, type Rules } from '../../policy/network-rules.js';
import { contained } from '../../util/contain.js';
import type { Authority } from './authority.js';
import { Client } from './client.js';
import { dial } from './dial.js';
import {
  forward,
  forwardUpgrade,
  hasBody,
  type Outbound,
  outboundFor,
  replyWith,
  targetOf,
  withoutUpgrade,
} from './exchange.js';
import { EventRate, LIMITS, RequestRate } from './limits.js';
import { asRefusal, Denial, HostFault, Refusal } from './refusal.js';
import { type Inside, type Origin, type Route, Router, type Variable } from './router.js';

const TLS_HANDSHAKE = 0x16;
const ESTABLISHED = 'HTTP/1.1 200 Connection established\r\n\r\n';

export interface ProxyHost {
  authority(): Promise<Authority>;
  variable: Variable;
  inside: Inside;
  onDenied(target: Endpoint, reason: string): void;
  /** The same, however often it comes. */
  onEachDenial?(target: Endpoint, reason: string): void;
  warn(reason: string): void;
}

/** The last word on a stream that no HTTP server reads any more. */
function refuseOn(socket: Duplex, refusal: Refusal): void {
  if (socket.writable) socket.end(refusal.bytes).resume();
}

/** An HTTP proxy for one sandbox. It listens nowhere: it is handed each connection, and trusts no byte of it. */
export class NetworkProxy {
  readonly #host: ProxyHost;
  readonly #router: Router;
  readonly #server: Server;
  readonly #clients = new Set<Client>();
  readonly #clientOf = new WeakMap<Duplex, Client>();
  readonly #requests = new RequestRate();
  readonly #events = new EventRate();

  constructor(rules: Rules, host: ProxyHost) {
    this.#host = host;
    this.#router = new Router(rules, host.variable, host.inside);
    const strict = { maxHeaderSize: LIMITS.headerBytes, insecureHTTPParser: false, requireHostHeader: false };
    // Past a count, Node would drop headers, the length of the body among them. The timers are each Client's.
    const settings = { maxHeadersCount: 0, keepAliveTimeout: 0, httpAllowHalfOpen: true };
    this.#server = Object.assign(createServer(strict), settings)
      .on('request', (incoming, outgoing) =>
        this.#answer(
          incoming.socket,
          async (client) => forward(client, await this.#outbound(client, incoming), incoming, outgoing),
          (refusal) => replyWith(outgoing, refusal),
        ),
      )
      .on('upgrade', (incoming, socket, head) => {
        socket.unshift(head);
        this.#answer(socket, (client) => this.#upgrade(client, incoming, socket));
      })
      .on('connect', (incoming, socket, head) => {
        socket.unshift(head);
        this.#answer(socket, (client) => this.#tunnel(client, incoming.url ?? '', socket));
      })
      .on('clientError', (error: NodeJS.ErrnoException, socket) => this.#onBadInput(socket, error.code));
  }

  get rules(): Rules {
    return this.#router.rules;
  }

  /** A request or a tunnel is under way to a server outside the sandbox. */
  get isCarrying(): boolean {
    return [...this.#clients].some(({ isAnswering, route }) => isAnswering && !route?.turnBack);
  }

  /** What the new rules refuse is cut off at once. */
  setRules(rules: Rules): void {
    if (rules === this.rules) return;
    this.#router.rules = rules;
    for (const { route, destroy } of this.#clients) if (route && !this.#router.allows(route)) destroy();
  }

  accept(socket: Duplex): void {
    if (this.#clients.size >= LIMITS.connections) {
      const { bytes } = new Refusal(503, `the sandbox has ${LIMITS.connections} connections open, which is the most`);
      socket.on('error', () => {}).end(bytes, () => socket.destroy());
      socket.resume();
      return;
    }
    const client = new Client(socket);
    this.#clients.add(client);
    client.signal.addEventListener('abort', () => this.#clients.delete(client));
    this.#readRequests(client, socket);
  }

  /** Ends all that is under way. It still takes new connections. */
  hangUp(): void {
    for (const client of this.#clients) client.destroy();
    this.#router.dropLookups();
  }

  #readRequests(client: Client, socket: Duplex): void {
    this.#clientOf.set(socket, client);
    this.#server.emit('connection', socket);
  }

  #answer(
    socket: Duplex,
    task: (client: Client) => Promise<void>,
    refuse = (refusal: Refusal): unknown => refuseOn(socket, refusal),
  ): void {
    const client = this.#clientOf.get(socket);
    client?.enqueue(async () => {
      // An earlier answer has closed the connection.
      if (!socket.writable) return;
      try {
        if (!this.#requests.admits())
          throw new Refusal(429, `the sandbox makes over ${LIMITS.requestsPerSecond} requests a second`);
        await task(client);
      } catch (error) {
        client.signal.throwIfAborted();
        this.#report(error);
        await refuse(asRefusal(error, client.route));
        client.leaveRoute();
      }
    });
  }

  /** The parser reports each later chunk too. */
  #onBadInput(socket: Duplex, code: string | undefined): void {
    const client = this.#clientOf.get(socket);
    if (client?.isAnswering) client.destroy();
    else if (code === 'HPE_HEADER_OVERFLOW')
      refuseOn(socket, new Refusal(431, `the headers are over ${LIMITS.headerBytes} bytes`));
    else refuseOn(socket, new Refusal(400, 'this is not an HTTP request'));
  }

  #report(error: unknown): void {
    if (error instanceof Denial) this.#host.onEachDenial?.(error.target, error.message);
    if (error instanceof Denial && this.#events.admits(error.message)) this.#host.onDenied(error.target, error.message);
    if (error instanceof HostFault && this.#events.admits(error.message))
      this.#host.warn(`A request of the sandbox failed: ${error.message}.`);
  }

  async #outbound(client: Client, incoming: IncomingMessage): Promise<Outbound> {
    const { origin, path } = targetOf(incoming, client.boundTo);
    const route = await this.#routeTo(client, origin);
    return outboundFor(incoming, route, path, this.#credentialsFor(route), client.signal);
  }

  #credentialsFor(route: Route): CredentialRule[] {
    return route.turnBack ? [] : credentialsFor(this.rules, route, route.addresses);
  }

  async #routeTo(client: Client, origin: Origin): Promise<Route> {
    const { route: last } = client;
    if (last?.host === origin.host && last.port === origin.port && last.isSecure === origin.isSecure) return last;
    client.leaveRoute();
    client.route = await this.#router.find(origin, client.signal);
    return client.route;
  }

  async #upgrade(client: Client, incoming: IncomingMessage, socket: Duplex): Promise<void> {
    if (!hasBody(incoming)) return forwardUpgrade(client, await this.#outbound(client, incoming), incoming);
    // Some clients offer HTTP/2 with every request. Node has left the body unparsed, so the request is read again.
    socket.unshift(withoutUpgrade(incoming));
    this.#readRequests(client, socket);
    socket.resume();
  }

  async #tunnel(client: Client, authority: string, socket: Duplex): Promise<void> {
    const target = parseEndpoint(authority);
    if (!target || client.boundTo) throw new Refusal(400, 'CONNECT takes a host and a port, and only once');
    const route = await this.#routeTo(client, { ...target, isSecure: true });
    if (this.#credentialsFor(route).length === 0) {
      const server = await dial(route, 'bytes', client.signal);
      socket.write(ESTABLISHED);
      return client.splice(socket, server);
    }
    const identity = (await this.#host.authority()).identityOf(route.host);
    socket.write(ESTABLISHED);
    const keepOpen = finished(socket, { writable: false }, () => socket.end());
    socket.once('data', (first: Buffer) => {
      keepOpen();
      socket.pause().unshift(first);
      // Node's fetch tunnels plain HTTP too.
      client.boundTo = { ...target, isSecure: first[0] === TLS_HANDSHAKE };
      contained(() => this.#intercept(client, socket, identity))();
    });
  }

  /** The certificate is for the host that the tunnel leads to, whichever the handshake names. */
  #intercept(client: Client, socket: Duplex, identity: tls.SecureContextOptions): void {
    if (!client.boundTo?.isSecure) {
      this.#readRequests(client, socket);
      socket.resume();
      return;
    }
    tls
      .createServer({ ...identity, ALPNProtocols: ['http/1.1', 'http/1.0'] })
      .on('tlsClientError', client.destroy)
      .on('secureConnection', (inner) => {
        inner.allowHalfOpen = true;
        inner.disableRenegotiation();
        client.own(inner);
        this.#readRequests(client, inner);
      })
      .emit('connection', socket);
  }
}
