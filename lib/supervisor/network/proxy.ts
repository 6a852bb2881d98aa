import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Refusal as Refused } from '../../contract/results.js';
import { credentialsFor } from '../../policy/network-decision.js';
import { type CredentialRule, type Endpoint, parseEndpoint } from '../../policy/network-rules.js';
import { type ProxyPolicy, portsOf, refusalOf, rulesOf } from '../../policy/proxy-policy.js';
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
import { intercept } from './intercept.js';
import { EventRate, LIMITS, RequestRate } from './limits.js';
import { asRefusal, Denial, HostFault, Refusal } from './refusal.js';
import { type Inside, type Origin, type Route, Router, type Variable } from './router.js';

const ESTABLISHED = 'HTTP/1.1 200 Connection established\r\n\r\n';

export interface ProxyHost {
  authority(): Promise<Authority>;
  variable: Variable;
  inside: Inside;
  onDenied(refused: Refused): void;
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
  #streams = 0;

  constructor(policy: ProxyPolicy, host: ProxyHost) {
    this.#host = host;
    this.#router = new Router(policy, host.variable, host.inside);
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

  get policy(): ProxyPolicy {
    return this.#router.policy;
  }

  /** A request or a tunnel is under way to a server outside the sandbox. */
  get isCarrying(): boolean {
    return [...this.#clients].some(({ isAnswering, route }) => isAnswering && !route?.turnBack);
  }

  /** What the new rules refuse is cut off at once. */
  setPolicy(policy: ProxyPolicy): void {
    if (policy === this.policy) return;
    this.#router.policy = policy;
    for (const { route, destroy } of this.#clients) if (route && !this.#router.allows(route)) destroy();
  }

  /** For the sandbox's resolver. The host looks nothing up until a client connects. */
  portsOf(host: string): number[] {
    const ports = portsOf(this.policy, host);
    const reason = ports.length > 0 ? undefined : refusalOf(this.policy, [], { host, port: 443 });
    if (reason) this.#host.onDenied({ host, port: 0, reason: reason.replace(':443', '') });
    return ports;
  }

  /** With a `target`, the client takes us for that server, and speaks no HTTP to us. */
  accept(socket: Duplex, target?: Endpoint): void {
    if (this.#clients.size >= LIMITS.connections) {
      if (target) return void socket.destroy(new Error('There are too many connections.'));
      const { bytes } = new Refusal(503, `the sandbox has ${LIMITS.connections} connections open, which is the most`);
      socket.on('error', () => {}).end(bytes, () => socket.destroy());
      socket.resume();
      return;
    }
    const client = new Client(socket);
    this.#clients.add(client);
    client.signal.addEventListener('abort', () => this.#clients.delete(client));
    this.#clientOf.set(socket, client);
    if (target) this.#answer(socket, () => this.#carry(client, target, socket, ''), client.destroy);
    else this.#readRequests(client, socket);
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
        this.#admit();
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
    if (error instanceof Denial) this.#host.onDenied({ ...error.target, reason: error.message });
    if (error instanceof HostFault && this.#events.admits(error.message))
      this.#host.warn(`A request of the sandbox failed: ${error.message}.`);
  }

  async #outbound(client: Client, incoming: IncomingMessage): Promise<Outbound> {
    const { origin, path } = targetOf(incoming, client.boundTo);
    const route = await this.#routeTo(client, origin);
    return outboundFor(incoming, route, path, this.#credentialsFor(route), client.signal);
  }

  #credentialsFor(route: Route): CredentialRule[] {
    return route.turnBack ? [] : credentialsFor(rulesOf(this.policy), route, route.addresses);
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
    return this.#carry(client, target, socket, ESTABLISHED);
  }

  /** `greeting` tells the client that it has its way. */
  async #carry(client: Client, target: Endpoint, socket: Duplex, greeting: string): Promise<void> {
    // A proxy further on may refuse to tunnel plain HTTP, and that of `egress` has a port for it.
    const isPlain = target.port === 80 && greeting === '';
    const route = await this.#routeTo(client, { ...target, isSecure: !isPlain });
    const credentials = this.#credentialsFor({ ...route, isSecure: true });
    if (credentials.length === 0 && !(isPlain && route.proxy)) {
      const server = await dial(route, 'bytes', client.signal);
      if (greeting) socket.write(greeting);
      return client.splice(socket, server);
    }
    const identity = credentials.length > 0 ? (await this.#host.authority()).identityOf(route.host) : undefined;
    if (greeting) socket.write(greeting);
    intercept(client, socket, target, identity, {
      http1: (inner) => this.#readRequests(client, inner),
      http2: (inner) => this.#answer(socket, () => this.#relayHttp2(client, inner), client.destroy),
    });
  }

  async #relayHttp2(client: Client, inner: Duplex): Promise<void> {
    if (!client.boundTo) return;
    const route = await this.#routeTo(client, client.boundTo);
    const { relayHttp2 } = await import('./http2.js');
    return relayHttp2(client, inner, route, {
      credentials: () => this.#credentialsFor(route),
      admit: () => this.#admitStream(),
      report: (error) => this.#report(error),
    });
  }

  #admitStream(): () => void {
    this.#admit();
    if (this.#streams >= LIMITS.http2StreamsInAll)
      throw new Refusal(503, `the sandbox has ${LIMITS.http2StreamsInAll} HTTP/2 streams open, which is the most`);
    this.#streams++;
    return () => void this.#streams--;
  }

  #admit(): void {
    if (!this.#requests.admits())
      throw new Refusal(429, `the sandbox makes over ${LIMITS.requestsPerSecond} requests a second`);
  }
}
