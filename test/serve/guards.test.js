// What the server refuses, and the ports that it carries. Every request goes to the test's own server, on loopback.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { javascriptSdk } from '../../fixtures/e2b.js';
import { requirePrograms } from '../../fixtures/engines/packages.js';
import { site } from '../support/network.js';
import { ask, serveIn } from '../support/serve.js';
import { mainEngine, World } from '../support/world.js';

const { Sandbox, RateLimitError } = javascriptSdk();
const world = new World(mainEngine, afterAll);
let [server, open, closed, service] = [];

/** Tells what it was asked, and greets a WebSocket with the byte that that sends. */
const WEB_SERVER = `import base64, hashlib, json, http.server, ssl, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get('content-length', 0))).decode()
        self.send_response(201); self.end_headers()
        self.wfile.write(json.dumps([self.path, body, {k.lower(): v for k, v in self.headers.items()}]).encode())
    def do_GET(self):
        if self.path != '/socket': return self.wfile.write(b'HTTP/1.1 ' + self.path[1:].encode() + b' \\r\\n\\r\\n')
        key = self.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11'
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(b'HTTP/1.1 101 OK\\r\\nupgrade: websocket\\r\\nconnection: upgrade\\r\\nsec-websocket-accept: ' + accept + b'\\r\\n\\r\\n')
        frame = self.rfile.read(7)
        self.wfile.write(b'\\x81\\x04got' + bytes([frame[6] ^ frame[2]]))
secure, context = http.server.HTTPServer(('127.0.0.1', 8443), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('identity.pem')
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever).start()
http.server.ThreadingHTTPServer(('127.0.0.1', 8000), Handler).serve_forever()`;

const create = (options) => Sandbox.create({ ...server.options, timeoutMs: 3_600_000, ...options });
const withKey = () => ({ 'x-api-key': server.apiKey });
const into = (box, more) => ({ 'e2b-sandbox-id': box.sandboxId, 'x-access-token': box.envdAccessToken, ...more });
const statusOf = async (method, path, headers, body) => (await ask(server, path, { method, headers, body })).status;

beforeAll(async () => {
  service = await site('http://host.docker.internal', { atEnd: (end) => ends.push(end) });
  const templates = { inside: { network: { allow: [service.host, 'example.test'] } } };
  server = await serveIn(world, {
    args: ['--max-sandboxes=2', '--max-connections=40'],
    config: { image: mainEngine.images.debian, templates },
  });
  open = await create({
    envs: { SECRET: 'value-of-a-variable' },
    network: { maskRequestHost: `inner:$\{PORT}`, httpsPorts: [8443] },
  });
  closed = await create({ template: 'inside', network: { allowPublicTraffic: false } });
  requirePrograms({ openssl: 'openssl' });
  const made = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=inner'.split(' ');
  const identity = execFileSync('openssl', ['req', '-x509', ...made], { stdio: 'pipe', encoding: 'utf8' });
  for (const box of [open, closed]) {
    await box.files.write('identity.pem', identity);
    await box.files.write('server.py', WEB_SERVER);
    await box.commands.run('python3 server.py', { background: true, timeoutMs: 0 });
    await box.commands.run('until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.2; done');
  }
});
const ends = [];
afterAll(() => {
  for (const end of ends) end();
});

const SANDBOX_ROUTES = [
  ...['GET /health', 'GET /envs', 'GET /files?path=/etc/passwd', 'POST /files?path=x', 'GET /unknown'],
  ...'Start Connect List SendInput StreamInput CloseStdin Update SendSignal'
    .split(' ')
    .map((call) => `POST /process.Process/${call}`),
  ...'Stat MakeDir Move ListDir Remove WatchDir CreateWatcher GetWatcherEvents RemoveWatcher'
    .split(' ')
    .map((call) => `POST /filesystem.Filesystem/${call}`),
].map((route) => route.split(' '));

describe('who may call', () => {
  test('every route of the API needs the key, for which no token will do', async () => {
    const own = `/sandboxes/${open.sandboxId}`;
    const routes = [
      ...[
        '/health',
        '/metrics',
        '/sandboxes',
        '/v2/sandboxes',
        '/snapshots',
        '/templates',
        '/unknown',
        own,
        `${own}/metrics`,
      ].map((path) => ['GET', path]),
      ...['connect', 'resume', 'pause', 'timeout', 'refreshes', 'fork', 'snapshots'].map((call) => [
        'POST',
        `${own}/${call}`,
      ]),
      ...[
        ['POST', '/v2/sandboxes'],
        ['PUT', `${own}/network`],
        ['PUT', `${own}/paused-retention`],
        ['DELETE', own],
        ['DELETE', '/templates/x'],
      ],
    ];
    for (const [method, path] of routes)
      for (const headers of [{}, { 'x-api-key': open.envdAccessToken }, { 'x-access-token': open.envdAccessToken }])
        expect([path, await statusOf(method, path, headers)]).toEqual([path, 401]);
  });

  test("every route of a sandbox needs its own token, and takes no other's, nor the one for its ports", async () => {
    const wrong = ['', closed.envdAccessToken, open.trafficAccessToken, server.apiKey];
    for (const [method, path] of SANDBOX_ROUTES)
      for (const token of wrong) {
        const headers = into(open, { 'x-access-token': token, 'e2b-traffic-access-token': open.trafficAccessToken });
        expect([path, await statusOf(method, path, headers)]).toEqual([path, 401]);
      }
    const { pathname, search } = new URL(await closed.downloadUrl('/etc/passwd'));
    expect(await statusOf('GET', pathname + search, { 'e2b-sandbox-id': open.sandboxId })).toBe(401);
    expect(await statusOf('GET', '/files?path=/etc/passwd')).toBe(401);
    expect(await statusOf('GET', '/health', { host: open.getHost(49_983) })).toBe(401);
    expect(await statusOf('GET', '/health', into(open, { host: open.getHost(49_983) }))).toBe(204);
  });

  test("the token for a sandbox's ports runs no code, and lists the contexts of no other", async () => {
    const as = (box) => ({ host: open.getHost(49_999), 'e2b-traffic-access-token': box.trafficAccessToken });
    expect([
      await statusOf('POST', '/execute', as(open), '{"code":"1"}'),
      await statusOf('POST', '/contexts/../execute', as(open), '{"code":"1"}'),
      await statusOf('GET', '/contexts', as(closed)),
      await statusOf('GET', '/contexts', as(open)),
    ]).toEqual([401, 401, 401, 200]);
  });

  test('a web page is refused even with the key, and so is a name that has been pointed at the server', async () => {
    const origin = { origin: 'http://page.test' };
    expect(await statusOf('GET', '/sandboxes', { ...withKey(), ...origin })).toBe(403);
    expect(await statusOf('GET', '/health', into(open, origin))).toBe(403);
    const preflight = await ask(server, '/sandboxes', { method: 'OPTIONS', headers: origin });
    expect([preflight.status, preflight.headers['access-control-allow-origin']]).toEqual([403, undefined]);
    for (const host of ['page.test', 'localhost.page.test', `8000-${open.sandboxId}.page.test`])
      expect(await statusOf('GET', '/sandboxes', { ...withKey(), host })).toBe(421);
  });

  test("no stored file has a sandbox's variables or tokens", async () => {
    const stored = [...world.stored('notes'), ...world.stored('records')]
      .map((path) => readFileSync(path, 'utf8'))
      .join();
    expect(stored).toContain(open.sandboxId);
    for (const secret of ['value-of-a-variable', open.envdAccessToken, server.apiKey])
      expect(stored).not.toContain(secret);
  });
});

describe('ports', () => {
  const at = (box, port, more) => ({ host: box.getHost(port), ...more });

  test("are served by name, and never on the API's origin", async () => {
    const { status, body } = await ask(server, '/sandboxes?a=b', {
      method: 'POST',
      headers: at(open, 8000),
      body: 'sent',
    });
    expect([status, JSON.parse(body)]).toMatchObject([201, ['/sandboxes?a=b', 'sent', { host: 'inner:8000' }]]);
    expect(await statusOf('POST', '/', into(open, { 'e2b-sandbox-port': '8000' }))).toBe(421);
    expect(await statusOf('POST', 'http://example.test/', at(open, 8000))).toBe(400);
    expect(await statusOf('GET', '/', at(open, 8001))).toBe(502);
    expect(await statusOf('GET', '/', { host: `8000-${'0'.repeat(24)}.localhost` })).toBe(502);
  });

  test('that are not public need their own token, which the sandbox does not get', async () => {
    const withToken = (box) => at(closed, 8000, { 'e2b-traffic-access-token': box.trafficAccessToken });
    expect([await statusOf('POST', '/', at(closed, 8000)), await statusOf('POST', '/', withToken(open))]).toEqual([
      403, 403,
    ]);
    const { status, body } = await ask(server, '/', { method: 'POST', headers: withToken(closed) });
    expect([status, body.includes(closed.trafficAccessToken)]).toEqual([201, false]);
  });

  test('that are named in httpsPorts are reached over TLS', async () => {
    const { status, body } = await ask(server, '/', { method: 'POST', headers: at(open, 8443), body: 'sent' });
    expect([status, JSON.parse(body)]).toMatchObject([201, ['/', 'sent', { host: 'inner:8443' }]]);
  });

  test('carry WebSockets', async () => {
    const socketTo = (box) => new WebSocket(`${server.url}/socket`, { headers: at(box, 8000) });
    const socket = socketTo(open);
    await once(socket, 'open');
    socket.send('!');
    expect(String((await once(socket, 'message'))[0])).toBe('got!');
    socket.terminate();
    expect((await once(socketTo(closed), 'error'))[0].message).toContain('403');
  });

  test.each(['099', '101', 'nonsense'])('survive a server that answers with the status %s', async (status) => {
    expect(await statusOf('GET', `/${status}`, at(open, 8000))).toBe(502);
  });
});

describe('the network', () => {
  const fetches = async (box, url) => (await box.commands.run(`curl -s -m 30 ${url} || true`)).stdout;

  test("narrows in the running container, and never goes past the template's", async () => {
    expect(await fetches(closed, service.url)).toBe('hello');
    await closed.updateNetwork({ allowOut: ['example.test'], denyOut: ['0.0.0.0/0'] });
    expect(await fetches(closed, service.url)).toContain('not in network.allow');
    await closed.updateNetwork({
      allowOut: [service.host],
      rules: { [service.host]: [{ transform: { headers: { 'x-token': 'unseen' } } }] },
    });
    expect([await fetches(closed, service.url), service.seen.at(-1).headers['x-token']]).toEqual(['hello', 'unseen']);
    expect(await closed.commands.list()).toHaveLength(1);
    const { network } = await closed.getInfo();
    expect([network, JSON.stringify(network).includes('unseen')]).toMatchObject([{ allowOut: [service.host] }, false]);
    await closed.updateNetwork({ denyOut: [service.host] });
    expect(await fetches(closed, service.url)).toContain('refused by network.deny');
    const ownPort = `host.docker.internal:${new URL(server.url).port}`;
    await expect(closed.updateNetwork({ allowOut: [ownPort] })).rejects.toThrow(
      /403: The template's network does not include/,
    );
  });

  test("can't be opened to the server, or to anything else of the host, by a rule of the client's", async () => {
    const [ownPort, before] = [`host.docker.internal:${new URL(server.url).port}`, service.seen.length];
    await open.files.write('/etc/installed', 'kept');
    await open.updateNetwork({ allowOut: [ownPort, service.host] });
    for (const host of [ownPort, service.host])
      expect(await fetches(open, `http://${host}/health`)).toContain('not on the public internet');
    expect([service.seen.length, await open.files.read('/etc/installed')]).toEqual([before, 'kept']);
  });
});

describe('limits and malformed requests', () => {
  const MIB = 2 ** 20;
  const json = { 'content-type': 'application/json' };

  test('of the API get their status', async () => {
    const post = (body, headers) => statusOf('POST', '/v2/sandboxes', { ...withKey(), ...headers }, body);
    const base = (more) => JSON.stringify({ templateID: 'base', ...more });
    for (const body of [
      '{',
      '[]',
      'null',
      '',
      '{"templateID":7}',
      base({ timeout: -1 }),
      base({ envVars: { 'a b': '' } }),
    ])
      expect([body, await post(body)]).toEqual([body, 400]);
    expect(await post('{', { 'content-length': 2 * MIB })).toBe(413);
    expect(await post(base({ metadata: { a: 'x'.repeat(70_000) } }))).toBe(413);
    expect(await post(base({ templateID: '__proto__' }))).toBe(404);
    for (const [path, status] of [
      ['/sandboxes/..%2F..%2Fx', 404],
      ['/v2/sandboxes?limit=0', 400],
      ['/v2/sandboxes?nextToken=%', 400],
    ])
      expect([path, await statusOf('GET', path, withKey())]).toEqual([path, status]);
    expect(await statusOf('POST', `/sandboxes/${open.sandboxId}/fork`, withKey(), '{"count":101}')).toBe(400);
    expect(await statusOf('GET', '/', { ...withKey(), long: 'x'.repeat(20_000) })).toBe(431);
    expect(await text(connect(new URL(server.url).port, '127.0.0.1').end('not HTTP\r\n\r\n'))).toMatch(
      /^HTTP\/1.1 400/,
    );
    await expect(create()).rejects.toThrow(RateLimitError);
  });

  test("of a sandbox's calls get Connect's code", async () => {
    const call = async (name, headers, body) => {
      const answer = await ask(server, `/process.Process/${name}`, {
        method: 'POST',
        headers: into(open, headers),
        body,
      });
      return /"code":"?(\w+)/.exec(answer.body)[1];
    };
    const stream = { 'content-type': 'application/connect+json' };
    expect(await call('SendSignal', json, '{"process":{"pid":-1},"signal":9}')).toBe('invalid_argument');
    expect(await call('SendSignal', json, '{"process":{"pid":1},"signal":9}')).toBe('not_found');
    expect(await call('SendInput', { ...json, 'content-length': 9 * MIB }, '{')).toBe('resource_exhausted');
    expect(await call('List', { 'content-type': 'application/proto' }, '')).toBe('415');
    for (const body of ['', '\0\0\0\0\x09{}', '\x01\0\0\0\x02{}', '\0\0\0\0\x02{}'])
      expect(await call('Start', stream, body)).toBe('invalid_argument');
    expect(await call('StreamInput', stream, '\0\x7f\0\0\0')).toBe('resource_exhausted');
  });

  test('an upload that is malformed or cut off leaves the old file', async () => {
    await open.files.write('kept.constructor', 'old');
    const path = '/files?path=kept.constructor';
    const form = { 'content-type': 'multipart/form-data; boundary=b' };
    const part = '--b\r\ncontent-disposition: form-data; name="file"; filename="x"\r\n\r\nnew';
    const gzip = { 'content-type': 'application/octet-stream', 'content-encoding': 'gzip' };
    for (const [headers, body] of [
      [form, part],
      [form, 'no parts'],
      [{ 'content-type': 'multipart/form-data' }, part],
      [gzip, 'plain'],
      [gzip, gzipSync('new').subarray(0, -4)],
    ])
      expect(await statusOf('POST', path, into(open, headers), body)).toBe(400);
    const cut = request(server.url + path, { method: 'POST', headers: into(open, form) }).on('error', () => {});
    cut.write(part + 'x'.repeat(MIB));
    const names = async () => (await open.commands.run('ls -A')).stdout;
    await expect.poll(names).toMatch(/^\./m);
    cut.destroy();
    await expect.poll(names).not.toMatch(/^\./m);
    expect(await open.files.read('kept.constructor')).toBe('old');
  });

  test('requests that are sent ahead on a connection are answered in turn, and too many close it', async () => {
    const ahead = (count) => {
      const to = `host: ${closed.getHost(8000)}\r\ne2b-traffic-access-token: ${closed.trafficAccessToken}`;
      const head = (more) => `POST / HTTP/1.1\r\n${to}\r\ncontent-length: 0\r\n${more}\r\n`;
      const socket = connect(new URL(server.url).port, '127.0.0.1');
      socket.write(head('').repeat(count) + head('connection: close\r\n'));
      return text(socket).catch(() => '');
    };
    expect((await ahead(32)).match(/^HTTP\/1.1 201/gm)).toHaveLength(33);
    expect(await ahead(100)).toBe('');
  });

  test('headers or a body that never end get 408', async () => {
    const stall = (sent) => {
      const socket = connect(new URL(server.url).port, '127.0.0.1');
      socket.write(`POST /sandboxes HTTP/1.1\r\nhost: localhost\r\n${sent}`);
      return text(socket);
    };
    for (const answer of await Promise.all(
      ['', `x-api-key: ${server.apiKey}\r\ncontent-length: 9\r\n\r\n{`].map(stall),
    ))
      expect(answer).toMatch(/^HTTP\/1.1 408/);
  });

  test('past the limit of connections the answer is 503, until there is room', async () => {
    const agent = new Agent({ keepAlive: true });
    const answers = await Promise.all(
      Array.from({ length: 45 }, () => ask(server, '/health', { agent, headers: withKey() })),
    );
    agent.destroy();
    expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([204, 503]));
    await expect.poll(() => statusOf('GET', '/health', withKey())).toBe(204);
  });
});

test("/metrics is in Prometheus' format, and nothing above has hurt the server", async () => {
  const { body } = await ask(server, '/metrics', { headers: { authorization: `Bearer ${server.apiKey}` } });
  expect(body).toContain('sandkeeper_sandboxes{state="running"} 2\n');
  for (const line of body.trim().split('\n')) expect(line).toMatch(/^(# (HELP|TYPE) \w+ .+|\w+(\{.+\})? [\d.e+-]+)$/);
  expect(server.stderr()).not.toMatch(/failed|could not|Warning:/);
});
