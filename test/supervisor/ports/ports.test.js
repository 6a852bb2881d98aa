import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { deriveImage } from '../../../fixtures/images/images.js';
import { storedConfig } from '../../support/inside.js';
import { NO_HOST_PROXY, site } from '../../support/network.js';
import { dial, exchange, isOpen, serve, sharingWorld } from '../../support/ports.js';
import { failureOf, mainEngine, World } from '../../support/world.js';

/** Serves its folder, and echoes the short messages of a WebSocket. */
const WEB_SERVER = `import base64, hashlib, http.server
class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    def do_GET(self):
        key = self.headers['Sec-WebSocket-Key']
        if not key: return super().do_GET()
        accept = base64.b64encode(hashlib.sha1((key + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11').encode()).digest())
        self.wfile.write(b'HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\nSec-WebSocket-Accept: ' + accept + b'\\r\\n\\r\\n')
        while head := self.rfile.read(6):
            body = bytes(byte ^ head[2 + n % 4] for n, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([head[0], len(body)]) + body)
http.server.ThreadingHTTPServer.request_queue_size = 512
http.server.ThreadingHTTPServer(('127.0.0.1', 8000), Handler).serve_forever()`;

describe('behind network: false', () => {
  let world, box, forward;
  sharingWorld(mainEngine, async (shared) => {
    world = shared;
    box = world.box({ image: mainEngine.images.debian, network: false });
    await box.writeFile('server.py', WEB_SERVER);
    await box.spawn('python3 server.py');
    await box.ports.wait(8000);
    forward = await box.ports.forward(8000);
  });

  test('HTTP and WebSockets work, and nothing is published', async () => {
    const file = randomBytes(5_000_000);
    await box.writeFile('file', file);
    expect(file.equals(Buffer.from(await (await fetch(`${forward.url}/file`)).arrayBuffer()))).toBe(true);
    const socket = new WebSocket(forward.url.replace('http', 'ws'));
    await once(socket, 'open');
    for (const message of ['one', 'two']) {
      socket.send(message);
      expect(String(await once(socket, 'message').then(([data]) => data))).toBe(message);
    }
    socket.terminate();
    expect(storedConfig(world).HostConfig).toMatchObject({ NetworkMode: 'none', PortBindings: {} });
    expect(forward.url).toBe(`http://127.0.0.1:${forward.port}`);
  });

  test('200 connections are open at once, and each gets its own answer', async () => {
    const sockets = Array.from({ length: 200 }, () => dial(forward));
    await box.exec('for n in $(seq 0 199); do echo "file $n" >$n; done');
    const established = "grep -c ':1F40 0100007F:.... 01 ' /proc/net/tcp";
    await expect.poll(async () => Number((await box.exec(established)).stdout)).toBeGreaterThanOrEqual(200);
    const answers = await Promise.all(sockets.map((socket, n) => exchange(socket, `GET /${n} HTTP/1.0\r\n\r\n`)));
    expect(answers.map((answer) => String(answer).split('\r\n\r\n')[1])).toEqual(sockets.map((_, n) => `file ${n}\n`));
  });

  test('each failure names its cause', async () => {
    const failures = [
      [() => box.ports.wait(7999, { timeoutMs: 100 }), 'PORT_ERROR', /Nothing listened on port 7999/],
      [() => box.ports.wait(7999, { signal: AbortSignal.timeout(100) }), 'PORT_ERROR', /aborted by its signal/],
      [() => box.ports.connect(7999), 'PORT_ERROR', /Nothing listens on port 7999/],
      [() => box.ports.forward(8000, { port: forward.port }), 'PORT_ERROR', /EADDRINUSE/],
      [() => box.ports.connect('8000'), 'INVALID_OPTION', /whole number/],
    ];
    for (const [call, code, message] of failures) expect(await failureOf(call())).toMatchObject({ code, message });
    expect(await failureOf(text(dial(await box.ports.forward(7999))))).toMatchObject({ code: 'ECONNRESET' });
  });
});

test('a connection is use and an idle forward is not; it attaches again, and ends with stop() or close()', async () => {
  const world = new World(mainEngine);
  const supervisor = world.supervisor({ retention: { idleMs: 300 } });
  const box = supervisor.sandbox('key');
  await serve(box, 7000, 'exec cat');
  const forward = await box.ports.forward(7000);
  const holders = async () => (await supervisor.list())[0].holders.length;
  await expect.poll(holders).toBe(0);

  const socket = dial(forward);
  socket.write('hello');
  await once(socket, 'data');
  await sleep(900);
  expect(await holders()).toBe(1);
  const ending = failureOf(text(socket));
  await box.stop();
  expect([(await ending).code, await isOpen(forward), world.containers()]).toEqual(['ECONNRESET', false, []]);

  const another = await box.ports.forward(7000);
  await supervisor.close();
  expect(await isOpen(another)).toBe(false);
});

test('an image with neither perl nor busybox has ports all the same', async () => {
  const image = deriveImage(mainEngine, mainEngine.images.debian, ['RUN rm /usr/bin/perl /usr/bin/python3']);
  const { host } = await site('http://host.docker.internal');
  const box = new World(mainEngine).box({ image, network: { allow: [host] } }, { hostEnv: NO_HOST_PROXY });
  // Its one server is the proxy, so this goes in and comes out again.
  const socket = dial(await box.ports.forward(13128));
  expect(String(await exchange(socket, `GET http://${host}/ HTTP/1.0\r\n\r\n`))).toMatch(/^HTTP\/1.1 200 .*hello$/s);
});
