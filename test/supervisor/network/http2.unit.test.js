import { once } from 'node:events';
import http2 from 'node:http2';
import { expect, onTestFinished, test } from 'vitest';
import { listen, serversAuthority, useOwnInternet } from '../../support/network.js';
import { Rig, withLimits } from './rig.js';

useOwnInternet();

/** The server answers each request's head, and leaves its stream open. */
async function setUp(value = 'secret') {
  const streams = [];
  const server = http2.createSecureServer(serversAuthority.identityOf('api.test')).on('stream', (stream) => {
    streams.push(stream.on('error', () => {}));
    stream.respond();
  });
  const host = `api.test:${await listen(server)}`;
  const rig = new Rig({ credentials: [{ host, header: 'x-key', value }] });
  const connect = async () => {
    const socket = await rig.secure(host, { ALPNProtocols: ['h2'] });
    const session = http2.connect(`https://${host}`, { createConnection: () => socket }).on('error', () => {});
    onTestFinished(() => session.destroy());
    return session;
  };
  return { streams, rig, connect };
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
