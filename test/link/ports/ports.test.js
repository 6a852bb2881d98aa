import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, test } from 'vitest';
import { Line } from '../../../dist/link/line.js';
import { PortLink } from '../../../dist/link/ports/ports.js';
import { printed } from '../../support/inside.js';
import { closingOf, exchange, serve, sharingWorld } from '../../support/ports.js';
import { failureOf, mainEngine } from '../../support/world.js';

const MB = 1024 * 1024;
const { signal } = new AbortController();
const [ECHO, FLOOD, DEAF] = [7001, 7002, 7003];

/** Prints what comes back for its stdin. */
const CLIENT = `python3 -c 'import socket, sys
s = socket.create_connection(("127.0.0.1", sys.argv[1])); s.sendall(sys.stdin.buffer.read()); s.shutdown(1)
sys.stdout.buffer.write(s.makefile("rb").read())' "$1"`;

/** Takes any number of connections with one process, and floods each. */
const CROWD = `python3 -c 'import socket
server = socket.create_server(("127.0.0.1", 7030), backlog=1024); clients = []
while True:
    clients.append(server.accept()[0]); clients[-1].setblocking(False); clients[-1].send(bytes(400000))'`;

const AGENT = "$(pgrep -f ' [t]end( on)?$')";

describe('ports through the agent', () => {
  let world, box, ports, newLink;
  const lines = [];

  sharingWorld(mainEngine, async (shared) => {
    world = shared;
    box = world.box({ image: mainEngine.images.debian, network: false });
    await serve(box, ECHO, 'exec cat');
    await serve(box, FLOOD, 'exec cat /dev/zero');
    await serve(box, DEAF, 'exec sleep 600');
    await box.writeFile('/bin/client', `#!/bin/sh\n${CLIENT}`, { mode: 0o755 });
    const [{ name }] = world.containers();
    newLink = async () => {
      const line = new Line({ exec: (script) => world.backend().exec(name, script), container: '', grace: 2 });
      lines.push(line);
      await line.connect(signal);
      return { line, ports: new PortLink(line) };
    };
    ({ ports } = await newLink());
  });
  afterAll(() => {
    for (const line of lines) line.destroy();
  });

  test('carries any bytes both ways at once', async () => {
    const sent = randomBytes(8 * MB);
    expect((await exchange(await ports.connect(ECHO), sent)).equals(sent)).toBe(true);
  });

  test('reaches IPv6, and a server on every address', async () => {
    await serve(box, 7010, 'echo six', '::1');
    await serve(box, 7011, 'echo every', '0.0.0.0');
    expect(String(await exchange(await ports.connect(7010)))).toBe('six\n');
    expect(String(await exchange(await ports.connect(7011)))).toBe('every\n');
  });

  test('says when nothing listens', async () => {
    expect(await ports.isListening(7999)).toBe(false);
    expect(await failureOf(ports.connect(7999))).toMatchObject({ code: 'PORT_ERROR', message: /Nothing listens/ });
  });

  test('goes on writing after the server has ended its side', async () => {
    const halfClose = `python3 -c 'import socket; socket.socket(fileno=1).shutdown(1)'`;
    await serve(box, 7012, `echo first; ${halfClose}; cat >late`);
    const socket = await ports.connect(7012);
    await once(socket.resume(), 'end');
    await closingOf(socket.end('after its end'));
    await expect.poll(() => printed(box, 'cat late')).toBe('after its end');
  });

  test('holds back what is stalled in either direction, and delays nothing else', async () => {
    const [unread, unheard] = [await ports.connect(FLOOD), await ports.connect(DEAF)];
    await once(unread, 'readable');
    let taken = 0;
    const write = () => new Promise((resolve) => unheard.write(Buffer.alloc(MB), () => resolve(++taken)));
    while (taken < 64 && (await Promise.race([write(), sleep(500)])));
    const sent = randomBytes(2 * MB);
    expect((await exchange(await ports.connect(ECHO), sent)).equals(sent)).toBe(true);
    expect(taken).toBeLessThan(32);
    expect(unread.readableLength).toBeLessThanOrEqual(MB);
    unread.destroy();
    unheard.destroy();
    await expect.poll(() => world.processes()).not.toContain('cat /dev/zero');
  });

  test('fails a writer whose server has gone', async () => {
    await serve(box, 7013, 'echo bye');
    const socket = (await ports.connect(7013)).resume();
    while (!socket.destroyed) await new Promise((resolve) => socket.write(Buffer.alloc(100_000), resolve));
    expect(socket.errored).toMatchObject({ code: 'PORT_ERROR' });
  });

  test('holds 200 connections, runs commands meanwhile, and keeps nothing of them', async () => {
    const leftovers = async () => Number(await printed(box, `ls -l /proc/${AGENT}/fd | grep -c socket:`));
    const idle = await leftovers();
    const sockets = [];
    while (sockets.length < 200) sockets.push(await ports.connect(ECHO));
    expect(await box.exec('echo room')).toMatchObject({ stdout: 'room\n', limit: null });
    const sent = sockets.map(() => randomBytes(20_000));
    const echoed = await Promise.all(sockets.map((socket, n) => exchange(socket, sent[n])));
    expect(Buffer.concat(echoed).equals(Buffer.concat(sent))).toBe(true);
    // An earlier test's connection may still have been closing.
    await expect.poll(leftovers).toBeLessThanOrEqual(idle);
  });

  test('512 connections that nobody reads hold little memory, and one more is refused', async () => {
    const job = await box.spawn(CROWD);
    await box.ports.wait(7030);
    const own = (await newLink()).ports;
    const sockets = await Promise.all(Array.from({ length: 512 }, () => own.connect(7030)));
    expect(await failureOf(own.connect(7030))).toMatchObject({ code: 'LIMIT_REACHED' });
    const held = () => sockets.map(({ readableLength }) => readableLength);
    await expect.poll(() => Math.min(...held())).toBeGreaterThanOrEqual(MB / 8);
    await own.isListening(7030);
    expect(Math.max(...held())).toBeLessThanOrEqual(MB / 8 + 1024);
    await closingOf(sockets.pop().destroy());
    sockets.push(await own.connect(7030));
    for (const socket of sockets) socket.destroy();
    await job.kill();
  });

  test('a client past the 256th waits until another has gone', async () => {
    const sockets = [];
    await ports.listen(7023, (socket) => sockets.push(socket));
    const job = await box.spawn(`python3 -uc 'import socket, time
held = [socket.create_connection(("127.0.0.1", 7023)) for _ in range(258)]; print("all"); time.sleep(600)'`);
    await expect.poll(async () => [(await job.logs()).output, sockets.length]).toEqual(['all\n', 256]);
    sockets[0].destroy();
    await expect.poll(() => sockets.length).toBe(257);
    sockets[1].destroy();
    await expect.poll(() => sockets.length).toBe(258);
    await job.kill();
    for (const socket of sockets) socket.destroy();
  });

  test.each([
    ['destroy() ends', 7024, undefined, /^said\b/, 0],
    ['destroy(error) resets', 7025, new Error('broken'), /ConnectionResetError/, 1],
  ])('%s a connection', async (_, port, error, output, exitCode) => {
    const close = (socket) => socket.write('said', () => socket.destroy(error));
    await ports.listen(port, (socket) => socket.resume().once('end', () => close(socket)));
    const result = await box.exec(`client ${port}`, { mergeOutput: true });
    expect(result).toMatchObject({ stdout: expect.stringMatching(output), exitCode });
  });

  test('listens in the sandbox, on its loopback alone', async () => {
    const digest = async (socket) => {
      const hash = createHash('sha256');
      await once(
        socket.on('data', (bytes) => hash.update(bytes)),
        'end',
      );
      socket.end(`${hash.digest('hex')}  -\n`);
    };
    const served = await ports.listen(7020, digest);
    const said = await printed(box, 'head -c 3000000 /dev/urandom >sent; client 7020 <sent; sha256sum <sent');
    expect(said).toMatch(/^(\w{64} {2}-)\n\1$/);
    expect(await printed(box, 'cat /proc/net/tcp*')).toMatch(/ 0100007F:1B6C 0+:0000 0A /);
    expect(await ports.listen(7020, digest)).toBe(served);
  });

  test("takes over another holder's port once that has gone", async () => {
    const other = await newLink();
    const answer = (word) => (socket) => socket.resume().end(word);
    expect(await other.ports.listen(7021, answer('first'))).toMatchObject({ isOpen: true });
    expect(await ports.listen(7021, answer('second'))).toBeUndefined();
    expect(await printed(box, 'client 7021')).toBe('first');
    other.line.destroy();
    await expect.poll(() => ports.listen(7021, answer('second'))).toMatchObject({ isOpen: true });
    expect(await printed(box, 'client 7021')).toBe('second');
  });

  test('comes back, with its port, after the agent was killed', async () => {
    const first = await ports.listen(7022, () => {});
    const socket = await ports.connect(ECHO);
    world.cli('exec', world.containers()[0].id, 'sh', '-c', `kill -9 ${AGENT}`);
    await first.ended;
    expect(await failureOf(buffer(socket))).toMatchObject({ code: 'PORT_ERROR' });
    expect(await ports.listen(7022, (client) => client.resume().end('again'))).toMatchObject({ isOpen: true });
    expect(await printed(box, 'client 7022')).toBe('again');
  });
});
