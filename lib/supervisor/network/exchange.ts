import { type ClientRequest, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { finished, pipeline } from 'node:stream/promises';
import { authorizationFor } from '../../host/proxy.js';
import { endedByReset } from '../../host/resets.js';
import { isHeaderValue } from '../../options/network.js';
import { bracketed, type CredentialRule, formatRule, parseEndpoint } from '../../policy/network-rules.js';
import { unlessAborted } from '../../util/abort.js';
import { within } from '../../util/timing.js';
import type { Client } from './client.js';
import { LIMITS } from './limits.js';
import { type Headers, HostFault, Refusal, responseHead } from './refusal.js';
import type { Origin, Route } from './router.js';

/** These are about one connection, and not about the message. */
const HOP_HEADERS = ['connection', 'keep-alive', 'proxy-connection', 'proxy-authorization', 'te', 'trailer', 'upgrade'];

const BODILESS_METHODS = ['GET', 'HEAD', 'DELETE', 'OPTIONS', 'TRACE'];

/** A request as it leaves the host. */
export interface Outbound {
  route: Route;
  path: string;
  headers: Headers;
  hasCredential: boolean;
}

const defaultPort = (isSecure: boolean): number => (isSecure ? 443 : 80);

export const hostHeaderOf = (route: Route): string =>
  route.port === defaultPort(route.isSecure) ? bracketed(route.host) : formatRule(route);

export const hasBody = ({ headers }: IncomingMessage): boolean =>
  'transfer-encoding' in headers || Number(headers['content-length']) > 0;

const paired = (raw: readonly string[]): Headers =>
  raw.flatMap((name, at): Headers => (at % 2 === 0 ? [[name, raw[at + 1] ?? '']] : []));

function headersOf({ rawHeaders }: IncomingMessage, except: readonly string[]): Headers {
  return paired(rawHeaders).filter(([name]) => !except.includes(name.toLowerCase()));
}

/** Node decodes a Content-Disposition that follows a Content-Length, and then sends other bytes or throws. */
function forNode(headers: Headers): string[] {
  const isAtRisk = headers.some(([name, value]) => /^content-disposition$/i.test(name) && /[^\t -~]/.test(value));
  const place = ([name]: Headers[number]): number => Number(isAtRisk && /^content-length$/i.test(name));
  return headers.toSorted((a, b) => place(a) - place(b)).flat();
}

/** The Host header has no say in this. */
export function targetOf({ url = '' }: IncomingMessage, boundTo: Origin | undefined): { origin: Origin; path: string } {
  if (boundTo) {
    if (url.startsWith('/')) return { origin: boundTo, path: url };
    throw new Refusal(400, 'a request in a tunnel takes a path, and no URL');
  }
  const [, scheme = '', authority = '', rest = ''] = /^(https?):\/\/([^/?#]*)(.*)$/i.exec(url) ?? [];
  const isSecure = scheme.toLowerCase() === 'https';
  const target = parseEndpoint(authority, defaultPort(isSecure));
  if (!target) throw new Refusal(400, 'this is a proxy, and takes an http:// or https:// URL with no user name');
  return { origin: { ...target, isSecure }, path: rest.startsWith('/') ? rest : `/${rest}` };
}

/** What the host's function throws may hold the secret, so none of it is kept. */
export async function secretOf(credential: CredentialRule, signal: AbortSignal): Promise<string> {
  const reading = unlessAborted(Promise.resolve().then(credential.read), signal);
  const value = await within(LIMITS.stepMs, reading).catch(() => {});
  if (isHeaderValue(value)) return value;
  const which = `the ${credential.header} header of ${formatRule(credential)}`;
  throw new HostFault(502, `the function for ${which} in network.credentials gave no line of ASCII in time`);
}

export async function outboundFor(
  incoming: IncomingMessage,
  route: Route,
  path: string,
  credentials: readonly CredentialRule[],
  signal: AbortSignal,
): Promise<Outbound> {
  const hasCredential = credentials.length > 0;
  if (hasCredential && incoming.method === 'TRACE') throw new Refusal(405, 'TRACE would echo a credential');
  const host = hostHeaderOf(route);
  const proxy = route.isSecure ? undefined : route.proxy;
  const ours = new Map([['Host', host], ...Object.entries(proxy ? authorizationFor(proxy) : {})]);
  for (const credential of credentials)
    if (credential.read) ours.set(credential.header, await secretOf(credential, signal));
  // Node would send it in chunks, which some servers refuse.
  const isUnframed = !hasBody(incoming) && !('content-length' in incoming.headers);
  if (isUnframed && !BODILESS_METHODS.includes(incoming.method ?? '')) ours.set('Content-Length', '0');
  // Where the value is lacking, the sandbox may still not send one of its own.
  const reserved = [...ours.keys(), ...credentials.map(({ header }) => header)].map((name) => name.toLowerCase());
  const theirs = headersOf(incoming, [...HOP_HEADERS, 'expect', ...reserved]);
  return { route, path: proxy ? `http://${host}${path}` : path, headers: [...ours, ...theirs], hasCredential };
}

function send(client: Client, { route, path, headers }: Outbound, method: string | undefined): ClientRequest {
  const limits = { maxHeaderSize: LIMITS.headerBytes, insecureHTTPParser: false };
  const sent = request({ agent: client.agentFor(route), method, path, headers: forNode(headers), ...limits });
  sent.maxHeadersCount = 0;
  // An agent makes a socket that it uses again keep the process alive.
  return sent.on('socket', (socket) => route.turnBack || socket.unref());
}

function responseTo(sent: ClientRequest, event: 'response' | 'upgrade' = 'response'): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    sent.on('error', reject).on('close', reject);
    sent.on('response', (response) => {
      failOnReset(sent, response);
      resolve(response);
    });
    if (event === 'response') return;
    sent.on('upgrade', (response, socket, head) => {
      socket.unshift(head);
      resolve(response);
    });
  });
}

/** A body of no stated length ends with its connection, and Node takes it for whole however that ended. */
function failOnReset(sent: ClientRequest, response: IncomingMessage): void {
  const { socket } = response;
  const fail = (): unknown => response.complete || response.destroy(new Error('The server broke off.'));
  const onEnd = (): unknown => !response.complete && endedByReset(socket) && fail();
  socket.prependOnceListener('end', onEnd);
  sent.on('error', fail).once('close', () => socket.off('end', onEnd));
}

export async function forward(
  client: Client,
  outbound: Outbound,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<void> {
  const sent = send(client, outbound, incoming.method);
  incoming.on('data', client.noteTraffic).pipe(sent);
  try {
    const response = await responseTo(sent).catch((error) => {
      // The server closed an idle connection just as it was used. A client that sees the same tries again.
      if (sent.reusedSocket) client.destroy();
      throw error;
    });
    outgoing.sendDate = false;
    const headers = headersOf(response, [...HOP_HEADERS, 'transfer-encoding']);
    outgoing.writeHead(response.statusCode ?? 502, response.statusMessage, forNode(headers));
    // Not flushHeaders(), which sends the head as UTF-8.
    outgoing.write('', 'latin1');
    await pipeline(response.on('data', client.noteTraffic), outgoing, { end: false }).catch(client.destroy);
    client.signal.throwIfAborted();
    outgoing.addTrailers(paired(response.rawTrailers));
    await finished(outgoing.end());
  } finally {
    incoming.off('data', client.noteTraffic).unpipe(sent).resume();
    // A server that left a body unread would take it for the start of the next request, and the credential for its body.
    if (!sent.writableEnded || (outbound.hasCredential && hasBody(incoming))) client.leaveRoute();
  }
}

/** Its head once more, but with no offer of another protocol. */
export function withoutUpgrade(incoming: IncomingMessage): Buffer {
  const headers = headersOf(incoming, ['upgrade', 'http2-settings']).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.from(
    `${incoming.method} ${incoming.url} HTTP/${incoming.httpVersion}\r\n${headers.join('')}\r\n`,
    'latin1',
  );
}

/** For WebSockets, whose request has no body. */
export async function forwardUpgrade(client: Client, outbound: Outbound, incoming: IncomingMessage): Promise<void> {
  const socket: Duplex = incoming.socket;
  const asked: Headers = Object.entries({ Connection: 'Upgrade', Upgrade: incoming.headers.upgrade ?? '' });
  const sent = send(client, { ...outbound, headers: [...outbound.headers, ...asked] }, incoming.method);
  const response = await responseTo(sent.end(), 'upgrade');
  const { statusCode, statusMessage } = response;
  if (statusCode === 101) {
    socket.write(responseHead(statusCode, statusMessage, headersOf(response, [])));
    return client.splice(socket, response.socket);
  }
  const headers = headersOf(response, [...HOP_HEADERS, 'transfer-encoding']);
  socket.resume().write(responseHead(statusCode, statusMessage, [...headers, ['Connection', 'close']]));
  await pipeline(response.on('data', client.noteTraffic), socket, { end: false }).catch(client.destroy);
  await finished(socket.end(), { readable: false });
}

export async function replyWith(outgoing: ServerResponse, { reply }: Refusal): Promise<void> {
  await finished(outgoing.writeHead(reply.status, reply.phrase, reply.headers.flat()).end(reply.body));
}
