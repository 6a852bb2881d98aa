import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { NEVER } from '../../../../dist/util/abort.js';
import { answering, apiProxy } from '../../../support/engine-api.js';
import { printed } from '../../../support/inside.js';
import { failureOf, mainEngine, World } from '../../../support/world.js';

const INSPECT = /^GET \/containers\/[^/]+\/json/;
const UPGRADED = 'HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n';

async function proxied() {
  const world = new World(mainEngine);
  const proxy = await apiProxy(world);
  return { world, proxy, backend: world.backend({ socket: proxy.socket }) };
}

function endless(connection) {
  const write = () => {
    while (!connection.destroyed && connection.write(Buffer.alloc(2 ** 20)));
  };
  connection.on('drain', write).write('HTTP/1.1 200 OK\r\n\r\n');
  write();
}

test.each([
  ['an error', answering(500, '{"message":"disk on fire"}'), /disk on fire.*sandkeeper doctor/],
  ["a proxy's 404", answering(404, 'page not found'), /page not found/],
  ['half of its JSON', answering(200, '[{"Id":'), /made no sense/],
  ['JSON of another shape', answering(200, '[null]'), /made no sense/],
  ['a dropped connection', (connection) => connection.destroy(), /^The engine is not running/],
  ['a body cut short', (it) => it.end('HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[]'), /^The engine is not running/],
  ['no HTTP', (connection) => connection.end('hello\n'), /^The engine is not running/],
  ['an upgrade that nobody asked for', (connection) => connection.write(UPGRADED), /status 101/],
  ['an answer with no end', endless, /has no end/],
])('%s is an error, and never "no such container"', async (_, fault, message) => {
  const { proxy, backend } = await proxied();
  proxy.faults.push([/^GET \/containers\//, fault]);
  const expected = { code: 'ENGINE_UNAVAILABLE', message: expect.stringMatching(message) };
  expect(await failureOf(backend.find('name', NEVER))).toMatchObject(expected);
  expect(await failureOf(backend.list({ a: 'b' }, NEVER))).toMatchObject(expected);
});

test('a removal that the engine refuses, or that can not be confirmed, fails stop()', async () => {
  const { world, proxy, backend } = await proxied();
  const box = world.box({}, { backend });
  await printed(box, 'true');
  proxy.faults.push([/^DELETE/, answering(500, '{"message":"device or resource busy"}')]);
  expect((await failureOf(box.stop())).message).toContain('device or resource busy');
  proxy.faults.push([INSPECT, answering(404, 'page not found')]);
  expect((await failureOf(box.stop())).message).toContain('page not found');
  expect(world.states()).toEqual(['running']);
  proxy.faults = [];
  await box.stop();
  expect(world.containers()).toEqual([]);
});

test('an engine that is not running, and one that does not answer', async () => {
  const { world, proxy, backend } = await proxied();
  const absent = world.backend({ socket: join(world.dir, 'none.sock') });
  expect((await failureOf(absent.list({}, NEVER))).message).toMatch(/^The engine is not running: .*none\.sock/);
  proxy.faults.push([/./, () => {}]);
  expect((await failureOf(world.box({}, { backend }).exec('true'))).message).toMatch(
    /proxy\.sock\) is not answering: nothing came in 5s/,
  );
});

test('an engine that stops after it has answered is not running', async () => {
  const { proxy, backend } = await proxied();
  expect(await backend.find('none', NEVER)).toBeUndefined();
  proxy.close();
  expect((await failureOf(backend.find('none', NEVER))).message).toMatch(/^The engine is not running: .*proxy\.sock/);
});

test('an engine that this user may not use', async () => {
  const { world, proxy } = await proxied();
  chmodSync(proxy.socket, 0o600);
  const body = 'return supervisor.list().catch((error) => error.message)';
  expect(await world.inHost(body, { asUser: true, socket: proxy.socket })).toMatch(/^This user is not permitted/);
});

test("one caller's giving up on the first answer does not fail another", async () => {
  const { proxy, backend } = await proxied();
  const held = [];
  proxy.faults.push([/_ping/, (connection) => held.push(connection)]);
  const impatient = new AbortController();
  const [first, second] = [failureOf(backend.find('none', impatient.signal)), backend.find('none', NEVER)];
  await expect.poll(() => proxy.requests).toEqual(['GET /_ping']);
  impatient.abort(new Error('enough'));
  expect((await first).message).toBe('enough');
  held[0].end('HTTP/1.1 200 OK\r\nApi-Version: 1.41\r\n\r\nOK');
  expect(await second).toBeUndefined();
  expect(proxy.requests).toEqual(['GET /_ping', 'GET /containers/none/json']);
});

test('an engine that is replaced by one of another version is greeted anew', async () => {
  const { proxy, backend } = await proxied();
  proxy.faults.push([/^GET \/_ping/, (it) => it.end('HTTP/1.1 200 OK\r\nApi-Version: 1.12\r\n\r\nOK')]);
  expect(await backend.find('none', NEVER)).toBeUndefined();
  proxy.faults = [];
  proxy.requests.length = 0;
  expect(await backend.find('none', NEVER)).toBeUndefined();
  expect(proxy.requests).toEqual(['GET /_ping', 'GET /containers/none/json']);
});

test.each([
  ['refused', answering(409, '{"message":"it is paused"}'), '', 'it is paused'],
  ['dropped', (connection) => connection.destroy(), '', 'not running'],
  ['garbled', (it) => it.write(`${UPGRADED}\x01\0\0\0\0\0\0\x02hi and no frame`), 'hi', 'malformed'],
])('a stream that is %s closes, and says why', async (_, fault, stdout, stderr) => {
  const { proxy, backend } = await proxied();
  proxy.faults.push([/\/exec$/, answering(201, '{"Id":"1"}')], [/^POST \/exec\//, fault]);
  const stream = await backend.exec('name', 'true');
  stream.stdin.write('input');
  expect(await Promise.all([text(stream.stdout), text(stream.stderr), stream.closed])).toEqual([
    stdout,
    expect.stringContaining(stderr),
    undefined,
  ]);
});

test('a stream can be killed while the engine is silent', async () => {
  const { proxy, backend } = await proxied();
  const hungUp = new Promise((resolve) => proxy.faults.push([/\/exec$/, (it) => it.once('end', () => resolve(true))]));
  const stream = await backend.exec('name', 'true');
  await expect.poll(() => proxy.requests).toContain('POST /containers/name/exec');
  stream.kill();
  expect(await Promise.all([hungUp, stream.closed])).toEqual([true, undefined]);
});
