// Carries requests for PORT-ID.DOMAIN to the sandbox's own servers. Nothing that those answer is trusted.
import {
  type ClientRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
  request,
  type ServerResponse,
} from 'node:http';
import { type Duplex, pipeline } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import { onAbort } from '../util/abort.js';
import { after } from '../util/timing.js';
import { asHttpError, HttpError, notRunning, sendFailure } from './http/failure.js';
import { isSame } from './keys.js';
import { BODY_MS } from './limits.js';
import type { Fleet } from './sandboxes/fleet.js';
import { admit } from './sandboxes/lifecycle.js';

const TOKEN_HEADER = 'e2b-traffic-access-token';
const ONE_HOP = ['connection', 'keep-alive', 'proxy-connection', 'proxy-authorization', 'te', 'trailer', 'upgrade'];

export interface Way {
  fleet: Fleet;
  id: string;
  port: number;
}

function without(names: readonly string[], headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)));
}

/** Whoever has a port's address may have no key, and so learns nothing of the host. */
function forStrangers(port: number, error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  const { status } = asHttpError(error);
  if (status === 429) return new HttpError(429, 'The sandbox has too many connections.');
  return new HttpError(502, `The sandbox is running, but the port is not open: nothing answered on ${port}.`);
}

/** The connection to the sandbox ends when the client's `side` closes. */
async function open(
  { fleet, id, port }: Way,
  incoming: IncomingMessage,
  side: Duplex | ServerResponse,
  more = {},
): Promise<ClientRequest> {
  const { ingress } = (await fleet.ledger.read(id)) ?? {};
  if (!ingress) throw notRunning(id);
  if (!ingress.allowPublicTraffic && !isSame(incoming.headers[TOKEN_HEADER], fleet.keys.trafficToken(id)))
    throw new HttpError(403, `The sandbox's ports are not public. Send its traffic token in ${TOKEN_HEADER}.`);
  const tenant = await admit(fleet, id);
  const plain = await tenant.box.ports.connect(port).finally(tenant.enter());
  plain
    .on('error', () => {})
    .once(
      'close',
      onAbort(tenant.signal, () => side.destroy()),
    );
  if (side.closed) plain.destroy();
  else side.once('close', () => plain.destroy());
  // As with E2B, its certificate is not checked: the connection never leaves the sandbox.
  const socket = ingress.httpsPorts.includes(port)
    ? connectTls({ socket: plain, rejectUnauthorized: false }).on('error', () => {})
    : plain;
  const host = ingress.maskRequestHost?.replaceAll(/\$\{PORT\}/g, String(port)) ?? incoming.headers.host;
  const headers = { ...without([...ONE_HOP, TOKEN_HEADER, 'expect'], incoming.headers), ...more, host };
  return request({ createConnection: () => socket, method: incoming.method, path: incoming.url, headers });
}

export async function carryRequest(way: Way, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
  const fail = (error: unknown): void =>
    void (outgoing.writableEnded || sendFailure(outgoing, forStrangers(way.port, error)));
  const onward = await open(way, incoming, outgoing).catch(fail);
  if (!onward) return;
  onward.on('error', fail).once('response', (answer) => {
    if (Number(answer.statusCode) < 200) return fail(undefined);
    try {
      outgoing.writeHead(Number(answer.statusCode), without([...ONE_HOP, 'transfer-encoding'], answer.headers));
    } catch {
      return void outgoing.destroy();
    }
    outgoing.flushHeaders();
    pipeline(answer, outgoing, () => {});
  });
  // A server that switches protocols unasked ends the request with no other event.
  onward.once('close', () => outgoing.headersSent || fail(undefined));
  incoming.pipe(onward);
}

export function refuseUpgrade(client: Duplex, { status, message }: HttpError): void {
  const body = JSON.stringify({ code: status, message });
  const headers = `connection: close\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}`;
  client.end(`HTTP/1.1 ${status} Refused\r\n${headers}\r\n\r\n${body}`, () => client.destroy());
}

function headOf({ statusCode, statusMessage }: IncomingMessage, headers: IncomingHttpHeaders): Buffer {
  const lines = Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `${name}: ${value}\r\n`),
  );
  return Buffer.from(`HTTP/1.1 ${statusCode} ${statusMessage}\r\n${lines.join('')}\r\n`, 'latin1');
}

/** For WebSockets, and whatever else switches protocols. */
export async function carryUpgrade(way: Way, incoming: IncomingMessage, client: Duplex, early: Buffer): Promise<void> {
  let isAnswered = false;
  const fail = (error: unknown): void =>
    isAnswered ? void client.destroy() : refuseUpgrade(client, forStrangers(way.port, error));
  const onward = await open(way, incoming, client, { connection: 'upgrade', upgrade: incoming.headers.upgrade }).catch(
    fail,
  );
  // Until the answer nobody reads from the client, so its leaving would go unseen.
  client.once(
    'close',
    after(BODY_MS, () => isAnswered || fail(undefined)),
  );
  onward
    ?.on('error', fail)
    .once('response', (answer) => {
      isAnswered = true;
      client.write(
        headOf(answer, { ...without([...ONE_HOP, 'transfer-encoding'], answer.headers), connection: 'close' }),
      );
      pipeline(answer, client, () => client.destroy());
    })
    .once('upgrade', (answer, server, first) => {
      isAnswered = true;
      client.write(Buffer.concat([headOf(answer, answer.headers), first]));
      server.write(early);
      client.pipe(server.on('error', fail)).pipe(client);
    })
    .end();
}
