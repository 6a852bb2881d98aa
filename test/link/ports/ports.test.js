import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { ChannelPool } from '../../../dist/shell/pool.js';
import { relayOver } from '../../../dist/shell/relay/index.js';
import { printed } from '../../support/inside.js';
import { closingOf, exchange, RELAYS, relayProcesses, serve, sharingWorld } from '../../support/ports.js';
import { failureOf, mainEngine, World } from '../../support/world.js';

const QUIET_HTTPD = `mkdir -p cgi-bin; ln -sf /bin/sh cgi-bin; printf 'GET /cgi-bin/sh HTTP/1.0\\n\\n' | httpd -i`;

const MB = 1024 * 1024;
const { signal } = new AbortController();
const [ECHO, FLOOD, DEAF] = [7001, 7002, 7003];

/** Prints what comes back for its stdin. */
const CLIENT = `if command -v python3 >/dev/null; then python3 -c 'import socket, sys
s = socket.create_connection(("127.0.0.1", sys.argv[1])); s.sendall(sys.stdin.buffer.read()); s.shutdown(1)
sys.stdout.buffer.write(s.makefile("rb").read())' "$1"; else nc 127.0.0.1 "$1"; fi`;

describe.each(RELAYS)('the $relay relay', ({ relay: kind, image }) => {
  let world, box, relay, newLink;

  sharingWorld(mainEngine, async (shared) => {
    world = shared;
    box = world.box({ image: mainEngine.images[image], network: false });
    await serve(box, ECHO, 'exec cat');
    await serve(box, FLOOD, 'exec cat /dev/zero');
    await serve(box, DEAF, 'exec sleep 600');
    await box.writeFile('/bin/client', `#!/bin/sh\n${CLIENT}`, { mode: 0o755 });
    const [{ name }] = world.containers();
    newLink = () => {
      const pool = new ChannelPool({ backend: world.backend(), name, container: '', grace: 2, pids: 0 });
      return { pool, ...relayOver({ pool }) };
    };
    relay = await newLink().relay(signal);
  });

  test('carries any bytes both ways at once', async () => {
    const sent = randomBytes(8 * MB);
    expect((await exchange(await relay.connect(ECHO), sent)).equals(sent)).toBe(true);
  });

  test('reaches IPv6, and a server on every address', async () => {
    await serve(box, 7010, 'echo six', '::1');
    await serve(box, 7011, 'echo every', '0.0.0.0');
    expect(String(await exchange(await relay.connect(7010)))).toBe('six\n');
    expect(String(await exchange(await relay.connect(7011)))).toBe('every\n');
  });

  test('says when nothing listens', async () => {
    expect(await relay.isListening(7999)).toBe(false);
    expect(await failureOf(relay.connect(7999))).toMatchObject({ code: 'PORT_ERROR', message: /Nothing listens/ });
  });

  test('goes on writing after the server has ended its side', async () => {
    const halfClose = kind === 'perl' ? `python3 -c 'import socket; socket.socket(fileno=1).shutdown(1)'` : QUIET_HTTPD;
    await serve(box, 7012, `echo first; ${halfClose}; cat >late`);
    const socket = await relay.connect(7012);
    await once(socket.resume(), 'end');
    await closingOf(socket.end('after its end'));
    await expect.poll(() => printed(box, 'cat late')).toBe('after its end');
  });

  test('holds back what is stalled in either direction, and delays nothing else', async () => {
    const [unread, unheard] = [await relay.connect(FLOOD), await relay.connect(DEAF)];
    await once(unread, 'readable');
    let taken = 0;
    const write = () => new Promise((resolve) => unheard.write(Buffer.alloc(MB), () => resolve(++taken)));
    while (taken < 64 && (await Promise.race([write(), sleep(500)])));
    const sent = randomBytes(2 * MB);
    expect((await exchange(await relay.connect(ECHO), sent)).equals(sent)).toBe(true);
    expect(taken).toBeLessThan(32);
    expect(unread.readableLength).toBeLessThanOrEqual(MB);
    unread.destroy();
    unheard.destroy();
    await expect.poll(() => world.processes()).not.toContain('cat /dev/zero');
  });

  test('fails a writer whose server has gone', async () => {
    await serve(box, 7013, 'echo bye');
    const socket = (await relay.connect(7013)).resume();
    while (!socket.destroyed) await new Promise((resolve) => socket.write(Buffer.alloc(100_000), resolve));
    expect(socket.errored).toMatchObject({ code: 'PORT_ERROR' });
  });

  test('holds 200 connections, runs commands meanwhile, and keeps nothing of them', async () => {
    const leftovers = async () => [
      relayProcesses(world).length,
      Number(await printed(box, 'find /dev/.sandkeeper -path "*/relay.*" | wc -l')),
    ];
    const idle = await leftovers();
    const sockets = [];
    // One by one, as the backlog of nc is 2.
    while (sockets.length < 200) sockets.push(await relay.connect(ECHO));
    expect(await box.exec('echo room')).toMatchObject({ stdout: 'room\n', limit: null });
    const sent = sockets.map(() => randomBytes(20_000));
    const echoed = await Promise.all(sockets.map((socket, n) => exchange(socket, sent[n])));
    expect(Buffer.concat(echoed).equals(Buffer.concat(sent))).toBe(true);
    // An earlier test's connection may still have been closing.
    await expect.poll(async () => (await leftovers()).map((count, n) => Math.max(count - idle[n], 0))).toEqual([0, 0]);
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
    expect(await relay.listen(7020, digest)).toBe('listening');
    const said = await printed(box, 'head -c 3000000 /dev/urandom >sent; client 7020 <sent; sha256sum <sent');
    expect(said).toMatch(/^(\w{64} {2}-)\n\1$/);
    expect(await printed(box, 'cat /proc/net/tcp*')).toMatch(/ 0100007F:1B6C 0+:0000 0A /);

    expect(await relay.listen(7020, (socket) => socket.resume().end('replaced'))).toBe('listening');
    expect(await printed(box, 'client 7020')).toBe('replaced');
  });

  test("takes over another holder's port once that has gone", async () => {
    const other = newLink();
    const answer = (word) => (socket) => socket.resume().end(word);
    expect(await (await other.relay(signal)).listen(7021, answer('first'))).toBe('listening');
    expect(await relay.listen(7021, answer('second'))).toBe('in-use');
    expect(await printed(box, 'client 7021')).toBe('first');
    other.pool.destroy();
    await expect.poll(() => relay.listen(7021, answer('second'))).toBe('listening');
    expect(await printed(box, 'client 7021')).toBe('second');
  });

  test('comes back, with its port, after it was killed', async () => {
    const before = (await printed(box, 'echo /proc/[0-9]*')).trim().split(' ');
    const link = newLink();
    const first = await link.relay(signal);
    await first.listen(7022, () => {});
    const socket = await first.connect(ECHO);
    // Its shells or its perl, and not its nc.
    await box.exec(
      `for p in /proc/[0-9]*; do case " ${before.join(' ')} " in *" $p "*) continue;; esac
        case $(cat $p/comm):$(readlink $p/cwd) in sh:*/relay.*|perl:*) pids="$pids \${p#/proc/}";; esac
      done; kill -9 $pids`,
      { shell: false },
    );
    await first.ended;
    expect(await failureOf(buffer(socket))).toMatchObject({ code: 'PORT_ERROR' });
    const second = await link.relay(signal);
    expect(await second.listen(7022, (client) => client.resume().end('again'))).toBe('listening');
    expect(await printed(box, 'client 7022')).toBe('again');
    link.pool.destroy();
  });
});

test("the busybox relay sends no more than a frame's length, though a copier is held up before its last read", async () => {
  const box = new World(mainEngine).box({ image: mainEngine.images.dash, network: false });
  await serve(box, ECHO, 'exec cat');
  const heldUp = `case $1 in *.out) exec <"$1"; busybox cat; sleep 0.3; shift ;; esac; exec busybox cat "$@"`;
  await box.writeFile('/bin/held-up', `#!/bin/sh\n${heldUp}`, { mode: 0o755 });
  await printed(box, 'mv /bin/held-up "$(command -v cat)"');
  const socket = await box.ports.connect(ECHO);
  socket.write('short');
  expect(String((await once(socket, 'data'))[0])).toBe('short');
  expect(String(await exchange(socket, 'and then a longer one'))).toBe('and then a longer one');
});
