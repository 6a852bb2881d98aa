// What a client in a real sandbox gets through the proxy is what it would get from the server.
import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';
import { describe, expect, test } from 'vitest';
import { printed } from '../../support/inside.js';
import { listen, NO_HOST_PROXY, serversAuthority, site, useOwnInternet } from '../../support/network.js';
import { dial, serve, sharingWorld } from '../../support/ports.js';
import { mainEngine, World } from '../../support/world.js';

useOwnInternet();

const latin1 = (text) => Buffer.from(text).toString('latin1');

/** Calls `answer` with the first bytes of each connection, its stream, and the TCP socket under that. */
async function rawSite(scheme, answer) {
  let tcp;
  const serve = (socket) => socket.on('error', () => {}).once('data', (head) => answer(head, socket, tcp));
  const server =
    scheme === 'https' ? tls.createServer(serversAuthority.identityOf('a.test'), serve) : net.createServer(serve);
  server.prependListener('connection', (socket) => {
    tcp = socket;
  });
  const host = `a.test:${await listen(server)}`;
  return { host, url: `${scheme}://${host}/` };
}

describe('through the proxy', () => {
  let supervisor;
  sharingWorld(mainEngine, (world) => {
    supervisor = world.supervisor({ hostEnv: NO_HOST_PROXY });
  });
  const boxWith = (network) => supervisor.sandbox('key', { image: mainEngine.images.debian, network });
  const allowing = ({ host }) => boxWith({ allow: [host] });
  const withCredential = ({ host }) => boxWith({ credentials: [{ host, header: 'x-key', value: 'secret' }] });
  const WAYS = [
    ['plain HTTP', 'http', allowing],
    ['plain HTTP with a credential', 'http', withCredential],
    ['TLS with a credential', 'https', withCredential],
  ];

  test.each(WAYS)('headers pass byte for byte, both ways, in %s', async (_, scheme, boxFor) => {
    const headers = ['Content-Disposition: attachment; filename="报告.pdf"', 'X-Name: café 张'];
    const lines = `${latin1(headers.join('\r\n'))}\r\n`;
    const seen = [];
    const target = await rawSite(scheme, (head, socket) => {
      seen.push(head.toString('latin1'));
      const [first, body] = head.includes('/sized')
        ? ['Content-Length: 2', 'ok']
        : ['Transfer-Encoding: chunked', `2\r\nok\r\n0\r\n${latin1('X-Sum: é')}\r\n\r\n`];
      socket.end(
        `HTTP/1.1 200 ${latin1('Bien reçu')}\r\n${first}\r\n${lines}Connection: close\r\n\r\n${body}`,
        'latin1',
      );
    });
    const box = boxFor(target);
    const curl = `curl -sS -D- -H 'Content-Length: 1' ${headers.map((line) => `-H '${line}'`).join(' ')} -d x`;
    for (const path of ['sized', 'chunked']) {
      const { stdout } = await box.exec(`${curl} ${target.url}${path}`);
      expect(stdout).toContain('200 Bien reçu\r\n');
      expect(stdout).toContain(`${headers.join('\r\n')}\r\n`);
      expect(stdout).toMatch(path === 'sized' ? /\nok$/ : /X-Sum: é\r\n/);
      expect(seen.at(-1)).toContain(lines);
    }
  });

  // Node tells of a reset in another way when it finds the data and the reset together.
  const ENDINGS = {
    'at once': (_, tcp) => tcp.resetAndDestroy(),
    later: (_, tcp) => setTimeout(() => tcp.resetAndDestroy(), 100),
    cleanly: (socket) => socket.end(),
  };

  test.each([
    ...WAYS.map((way) => [...way, '']),
    ['HTTP/1.0', 'http', allowing, '--http1.0'],
    ['HTTP/1.0 over TLS with a credential', 'https', withCredential, '--http1.0'],
    ['a tunnel', 'http', allowing, '--proxytunnel'],
    ['a refused upgrade', 'http', allowing, "-H 'Connection: Upgrade' -H 'Upgrade: websocket'"],
  ])('a reset in a body of no length arrives as one, and an end as an end, in %s', async (_, scheme, boxFor, flags) => {
    let end;
    const target = await rawSite(scheme, (_, socket, tcp) => {
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      setTimeout(() => {
        socket.write('part');
        end(socket, tcp);
      }, 20);
    });
    const box = boxFor(target);
    const codes = {};
    for (const [how, ending] of Object.entries(ENDINGS)) {
      end = ending;
      codes[how] = (await box.exec(`curl -sS ${flags} ${target.url}`)).exitCode;
    }
    // 56 is a failure in receiving.
    expect(codes).toEqual({ 'at once': 56, later: 56, cleanly: 0 });
  });

  test('a whole answer that a reset follows is still whole', async () => {
    const target = await rawSite('http', (_, socket) => {
      socket.write('HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwhole');
      socket.resetAndDestroy();
    });
    expect(await printed(allowing(target), `curl -sS ${target.url}; curl -sSp ${target.url}`)).toBe('wholewhole');
  });

  test('a download that its holder leaves ends with a reset', async () => {
    const target = await rawSite('http', (_, socket) => socket.write('HTTP/1.1 200 OK\r\n\r\npart'));
    const box = allowing(target);
    const job = await box.spawn(`curl -sSNp ${target.url}`);
    await expect.poll(async () => (await job.logs()).output).toBe('part');
    await box.release();
    expect(await job.wait()).toMatchObject({ exitCode: 56 });
  });

  test('a forward passes on a reset, either way', async () => {
    const box = boxWith({});
    const job = await box.spawn(`python3 -uc 'import socket, struct
server = socket.create_server(("127.0.0.1", 7000))
first = server.accept()[0]
first.recv(9); first.send(b"ready")
try:
    while first.recv(9): pass
    print("end")
except ConnectionResetError: print("reset")
second = server.accept()[0]
second.recv(9); second.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)); second.close()'`);
    await box.ports.wait(7000);
    const forward = await box.ports.forward(7000);
    const first = dial(forward);
    first.write('begin');
    await once(first, 'data');
    first.write('part');
    first.resetAndDestroy();
    const second = dial(forward).resume();
    second.write('begin');
    expect(await once(second, 'end').catch(({ code }) => code)).toBe('ECONNRESET');
    expect([(await job.wait()).exitCode, (await job.logs()).output]).toEqual([0, 'reset\n']);
  });
});

test.each(['debian', 'ash'])(
  "under rules the sandbox's own addresses are its own, for the clients of %s",
  async (image) => {
    const world = new World(mainEngine);
    const box = world.box({ image: mainEngine.images[image], network: { allow: [] } }, { hostEnv: NO_HOST_PROXY });
    const servers = { '127.0.0.1': 'first', '127.0.0.2': 'second', '::1': 'six' };
    for (const [address, name] of Object.entries(servers))
      await serve(
        box,
        8000,
        `while read -r line && [ \${#line} -gt 1 ]; do :; done; printf 'HTTP/1.0 200 OK\\r\\n\\r\\n${name} '`,
        address,
      );
    await expect.poll(() => printed(box, "cat /proc/net/tcp /proc/net/tcp6 | grep -c ':1F40 [0:]* 0A'")).toBe('3');
    const urllib = `python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode(), end="")'`;
    const hosts = '0.0.0.0 127.0.0.2 [::1] [::] $(hostname)';
    for (const client of image === 'debian' ? ['curl -fsSg', urllib] : ['wget -qO-']) {
      const { stdout, stderr } = await box.exec(`set -f; for host in ${hosts}; do ${client} http://$host:8000/; done`, {
        timeoutMs: 30_000,
      });
      expect([stdout, stderr], client).toEqual(['first second six six first ', '']);
    }
    expect(world.eventsOf('denied')).toEqual([]);
  },
);

test('under rules a job, or a download in the background, keeps its hold when idleMs passes', async () => {
  const world = new World(mainEngine);
  const { host, url, server } = await site('http://a.test', { answer() {} });
  const supervisor = world.supervisor({ hostEnv: NO_HOST_PROXY, retention: { idleMs: 300 } });
  const box = supervisor.sandbox('key', { network: { allow: [host] } });
  const inside = (script) => world.cli('exec', world.containers()[0].id, 'sh', '-c', `cd /workspace; ${script}`);

  await box.spawn('until [ -e go ]; do sleep 0.1; done');
  await sleep(900);
  expect(world.eventsOf('released')).toEqual([]);

  const asked = once(server, 'request');
  await box.exec(`busybox wget -q -O got ${url}/ >/dev/null 2>&1 &`);
  const [, response] = await asked;
  inside('touch go');
  await sleep(1500);
  response.end('whole');
  await expect.poll(() => world.eventsOf('released')).toHaveLength(1);
  expect(inside('cat got')).toBe('whole');
});

test('to make room under maxSandboxes, a sandbox whose network needs its holder is let go last', async () => {
  const world = new World(mainEngine);
  const supervisor = world.supervisor({ hostEnv: NO_HOST_PROXY, maxSandboxes: 2 });
  await supervisor.sandbox('rules', { network: { allow: [] } }).spawn('sleep 600');
  for (const key of ['plain', 'newcomer']) await supervisor.sandbox(key).prewarm();
  expect(world.eventsOf('released')).toMatchObject([{ key: 'plain' }]);
});
