import { type Duplex, finished } from 'node:stream';
import tls from 'node:tls';
import type { Endpoint } from '../../policy/network-rules.js';
import { contained } from '../../util/contain.js';
import type { Identity } from './authority.js';
import type { Client } from './client.js';

const TLS_HANDSHAKE = 0x16;
const HTTP2_PREFACE = 'PRI ';
/** HTTP/2 is for clients that speak nothing else, such as gRPC's: the server may not speak it. */
const PROTOCOLS = ['http/1.1', 'http/1.0', 'h2'];

type Readers = Record<'http1' | 'http2', (stream: Duplex) => void>;

/** The certificate is for the host that the tunnel leads to, whichever the handshake names. */
function endTls(client: Client, socket: Duplex, identity: Identity | undefined, readers: Readers): void {
  tls
    .createServer({ ...identity, ALPNProtocols: PROTOCOLS })
    .on('tlsClientError', client.destroy)
    .on('secureConnection', (inner) => {
      inner.allowHalfOpen = true;
      inner.disableRenegotiation();
      client.own(inner);
      readers[inner.alpnProtocol === 'h2' ? 'http2' : 'http1'](inner);
    })
    .emit('connection', socket);
}

/** Has the requests in a tunnel read. Its first bytes say how: Node's fetch, for one, tunnels plain HTTP too. */
export function intercept(
  client: Client,
  socket: Duplex,
  target: Endpoint,
  identity: Identity | undefined,
  readers: Readers,
): void {
  const keepOpen = finished(socket, { writable: false }, () => socket.end());
  const begin = (first: Buffer): void => {
    keepOpen();
    socket.pause().unshift(first);
    client.boundTo = { ...target, isSecure: first[0] === TLS_HANDSHAKE };
    if (client.boundTo.isSecure) endTls(client, socket, identity, readers);
    else if (first.toString('latin1', 0, HTTP2_PREFACE.length) === HTTP2_PREFACE) readers.http2(socket);
    else {
      readers.http1(socket);
      socket.resume();
    }
  };
  socket.once('data', contained(begin));
}
