import { once } from 'node:events';
import http2 from 'node:http2';
import net from 'node:net';
import tls from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { listen, serversAuthority, useOwnInternet } from '../../support/network.js';
import { authority, Rig, withLimits } from './rig.js';

useOwnInternet();

/** The server answers each request's head, and leaves its stream open. */
async function setUp(value = 'secret') {
  const streams = [];
  const server = http2.createSecureServer(serversAuthority.identityOf('api.test')).on('stream', (stream) => {
    streams.push(stream.on('error', () => {}));
    stream.respond();
  });
  const target = { host: 'api.test', port: await listen(server) };
  const host = `api.test:${target.port}`;
  const rig = new Rig({ credentials: [{ host, header: 'x-key', value }] });
  // The test's own client has a real socket, so that only the proxy can trip over Node's wrapper of streams.
  const waysIn = [];
  const front = net.createServer((socket) => {
    waysIn.push(rig.open(target).on('error', () => {}));
    socket.pipe(waysIn.at(-1)).pipe(socket);
  });
  const trust = { servername: target.host, ca: authority.certificate, ALPNProtocols: ['h2'] };
  const port = await listen(front);
  const connect = async () => {
    const socket = tls.connect({ host: '127.0.0.1', port, ...trust });
    await once(socket, 'secureConnect');
    const session = http2.connect(`https://${host}`, { createConnection: () => socket }).on('error', () => {});
    onTestFinished(() => session.destroy());
    return session;
  };
  return { streams, waysIn, rig, connect };
}

const begin = (session, headers) => session.request({ ':method': 'POST', ...headers }).on('error', () => {});

async function statusOf(session, headers) {
  const [answer] = await once(begin(session, headers), 'response');
  return answer[':status'];
}

test('streams are limited over all connections, and those of one that is cut off make room', async () => {
  withLimits({ http2StreamsInAll: 2 });
  const { rig, connect } = await setUp();
  const [first, second] = [await connect(), await connect()];
  expect([await statusOf(first), await statusOf(second), await statusOf(second)]).toEqual([200, 200, 503]);
  rig.proxy.hangUp();
  const third = await connect();
  expect([await statusOf(third), await statusOf(third)]).toEqual([200, 200]);
});

test('a stream that is reset counts for as long as it waits for its credential', async () => {
  withLimits({ http2StreamsInAll: 1 });
  let give;
  const given = new Promise((resolve) => (give = resolve));
  let reads = 0;
  const session = await (await setUp(() => ++reads && given)).connect();
  const stream = begin(session);
  await expect.poll(() => reads).toBe(1);
  stream.close(http2.constants.NGHTTP2_CANCEL);
  await once(stream, 'close');
  expect(await statusOf(session)).toBe(503);
  give('secret');
  await expect.poll(() => statusOf(session)).toBe(200);
});

test('a URL in place of a path takes a credential to no other site', async () => {
  const { streams, connect } = await setUp();
  const status = await statusOf(await connect(), { ':scheme': 'other', ':path': 'https://other.test/' });
  expect([status, streams]).toEqual([400, []]);
});

test('a client that ends its side in the middle of an answer ends its streams, and not the host', async () => {
  const { streams, waysIn, connect } = await setUp();
  for (let round = 0; round < 3; round++) {
    const session = await connect();
    session.setLocalWindowSize(2 ** 30);
    session.settings({ initialWindowSize: 2 ** 30 });
    const stream = begin(session);
    await once(stream, 'response');
    const closed = new Promise((resolve) => streams[round].on('close', resolve).resume());
    streams[round].write(Buffer.alloc(2 ** 23));
    await once(stream, 'data');
    waysIn[round].end();
    await closed;
    expect(streams[round].aborted).toBe(true);
  }
});
