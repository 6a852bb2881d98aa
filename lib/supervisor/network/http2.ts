// HTTP/2 to a host that has a credential. Each stream is passed on as it comes, with the credential in its headers.
import { once } from 'node:events';
import http2, { type ClientHttp2Session, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { Duplex } from 'node:stream';
import { type CredentialRule, formatRule } from '../../policy/network-rules.js';
import { contained } from '../../util/contain.js';
import type { Client } from './client.js';
import { dial } from './dial.js';
import { hostHeaderOf, secretOf } from './exchange.js';
import { LIMITS } from './limits.js';
import { asRefusal, Refusal } from './refusal.js';
import type { Route } from './router.js';

const { NGHTTP2_CANCEL, NGHTTP2_FLAG_END_STREAM, NGHTTP2_NO_ERROR } = http2.constants;

export interface Http2Host {
  credentials(): CredentialRule[];
  /** Throws if there are too many requests. The function that it gives says that this one is over. */
  admit(): () => void;
  report(error: unknown): void;
}

/** Given a socket, a session would take its handle, keep the process alive, and miss what has been read already. */
function apartFromHandle(socket: Duplex): Duplex {
  const apart = Duplex.from({ readable: socket, writable: socket });
  return apart.on('error', () => {}).once('end', () => apart.end());
}

/** At the peer's end Node would shut its wrapper of the stream down, and the session's next write would crash the process. */
function keepWritable(session: http2.Http2Session): void {
  session.socket.allowHalfOpen = true;
}

async function headersFor(
  route: Route,
  given: IncomingHttpHeaders,
  host: Http2Host,
  signal: AbortSignal,
): Promise<IncomingHttpHeaders> {
  if (/^(TRACE|CONNECT)$/i.test(given[':method'] ?? ''))
    throw new Refusal(405, 'that method could reveal a credential');
  if (!given[':path']?.startsWith('/')) throw new Refusal(400, 'a request in a tunnel takes a path, and no URL');
  const { host: _, ...headers }: IncomingHttpHeaders = { ...given, ':authority': hostHeaderOf(route) };
  for (const credential of host.credentials()) {
    delete headers[credential.header];
    if (credential.read) headers[credential.header] = await secretOf(credential, signal);
  }
  return { ...headers, ':scheme': route.isSecure ? 'https' : 'http' };
}

/** Data, and then the trailers. `pipe` would end the other stream even after a reset. */
function pass(from: http2.Http2Stream, to: http2.Http2Stream, client: Client): void {
  let trailers: IncomingHttpHeaders = {};
  from.on('trailers', (given) => (trailers = given));
  to.on(
    'wantTrailers',
    contained(() => to.sendTrailers(trailers)),
  );
  from.on('data', client.noteTraffic).pipe(to, { end: false });
  // One with no data may have ended while its credential was being read.
  if (from.readableEnded) to.end();
  else from.once('end', () => from.rstCode || to.end());
}

function relay(
  client: Client,
  server: ClientHttp2Session,
  inner: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
): void {
  const endStream = inner.endAfterHeaders;
  const outer = server.request(headers, { endStream, waitForTrailers: !endStream }).on('error', () => {});
  if (!endStream) pass(inner, outer, client);
  let isAnswered = false;
  const respond = (answer: IncomingHttpHeaders, flags: number): void => {
    // gRPC sends an error as headers alone.
    const isWhole = (flags & NGHTTP2_FLAG_END_STREAM) !== 0;
    inner.respond(answer, {
      endStream: isWhole,
      waitForTrailers: !isWhole,
      sendDate: false,
    } as http2.ServerStreamResponseOptions);
    isAnswered = true;
    if (isWhole) outer.resume();
    else pass(outer, inner, client);
  };
  outer.on('response', (answer, flags) => {
    try {
      respond(answer, flags);
    } catch {
      outer.close(NGHTTP2_CANCEL);
    }
  });
  outer.on('close', () => {
    if (!isAnswered || outer.rstCode !== NGHTTP2_NO_ERROR) inner.destroy(new Error('The server broke off.'));
  });
  inner.on('close', () => outer.close(NGHTTP2_CANCEL));
}

/** Lasts as long as the client's connection. */
export async function relayHttp2(client: Client, socket: Duplex, route: Route, host: Http2Host): Promise<void> {
  const toServer = apartFromHandle(await dial(route, 'http2', client.signal));
  const limits = {
    maxSessionMemory: LIMITS.http2SessionMb,
    settings: { enablePush: false, maxHeaderListSize: LIMITS.headerBytes },
  };
  const server = http2.connect(`http://${formatRule(route)}`, { ...limits, createConnection: () => toServer });
  keepWritable(server.on('error', client.destroy));
  const answer = async (inner: ServerHttp2Stream, given: IncomingHttpHeaders): Promise<void> => {
    inner.on('error', () => {});
    try {
      const leave = host.admit();
      const reading = headersFor(route, given, host, client.signal);
      // One that is reset at once still waits for its credential.
      inner.once('close', () => reading.then(leave, leave));
      const headers = await reading;
      if (!inner.closed) relay(client, server, inner, headers);
    } catch (error) {
      host.report(error);
      const { status, body } = asRefusal(error, route).reply;
      inner.resume().respond({ ':status': status, 'content-type': 'text/plain' });
      inner.end(body);
    }
  };
  http2
    .createServer({ ...limits, settings: { ...limits.settings, maxConcurrentStreams: LIMITS.http2Streams } })
    .on('stream', contained(answer))
    .on('sessionError', client.destroy)
    .on('session', (session) => {
      keepWritable(session.on('close', client.destroy));
      server.on('goaway', () => session.close()).on('close', () => session.close());
    })
    .emit('connection', apartFromHandle(socket));
  await once(client.signal, 'abort');
  server.destroy();
}
