// How the server starts and ends, and what outlives it.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { serve } from '../../dist/serve/index.js';
import { javascriptSdk } from '../../fixtures/e2b.js';
import { requirePrograms } from '../../fixtures/engines/packages.js';
import { read } from '../support/manual.js';
import { DAY, jumpClock } from '../support/retention.js';
import { runPython, serveIn } from '../support/serve.js';
import { engines, failureOf, mainEngine, World } from '../support/world.js';

const { Sandbox } = javascriptSdk();
const apiKey = `e2b_${'7'.repeat(40)}`;

test('after a SIGKILL, clients find their sandboxes and commands again, and timeouts still fire', async () => {
  const world = new World(mainEngine);
  const first = await serveIn(world, { args: ['--no-network'] });
  const create = (options) => Sandbox.create({ ...first.options, timeoutMs: 3_600_000, ...options });
  const [kept, overdue, later] = [await create({ envs: { WORD: 'kept' } }), await create(), await create()];
  const { pid } = await kept.commands.run('read -r line; echo "$WORD $line"', {
    background: true,
    stdin: true,
    timeoutMs: 0,
  });
  await later.setTimeout(8000);
  await overdue.setTimeout(500);
  await first.stop('SIGKILL');

  const second = await serveIn(world, { args: ['--no-network'] });
  expect(second.apiKey).toBe(first.apiKey);
  await expect.poll(() => world.containers().map(({ key }) => key)).toEqual([`e2b-${kept.sandboxId}`]);
  const again = await Sandbox.connect(kept.sandboxId, second.options);
  const command = await again.commands.connect(pid);
  await command.sendStdin('running\n');
  expect((await command.wait()).stdout).toBe('kept running\n');
  expect((await again.commands.run('echo $WORD')).stdout).toBe('kept\n');

  // A stream, and a request that never ends, hold up no SIGTERM.
  const cut = failureOf((await again.commands.run('sleep 600', { background: true, timeoutMs: 0 })).wait());
  const stalled = connect(new URL(second.url).port, '127.0.0.1').on('error', () => {});
  stalled.write(
    `POST /sandboxes HTTP/1.1\r\nhost: localhost\r\nx-api-key: ${second.apiKey}\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\r\n`,
  );
  await once(stalled, 'data');
  let heard = '';
  stalled.on('data', (bytes) => (heard += bytes));
  expect(await second.stop()).toEqual({ code: null, signal: 'SIGTERM' });
  expect([(await cut).message, heard]).toEqual([expect.stringContaining('The server is stopping'), '']);
  expect(world.processes()).toContain('sleep 600');

  const third = await serveIn(world, { args: ['--no-network'], env: { SANDKEEPER_API_KEY: apiKey } });
  expect((await failureOf(Sandbox.connect(kept.sandboxId, third.options))).message).toContain('another API key');
  expect(await Sandbox.kill(kept.sandboxId, third.options)).toBe(true);
  expect([world.containers(), world.stored('notes')]).toEqual([[], []]);
});

test('a clock that is set neither ends a sandbox early nor keeps one past its timeout', async () => {
  const world = new World(mainEngine);
  const server = await serve({ ...world.options(), backend: world.backend(), apiKey, port: 0 });
  onTestFinished(() => server.close());
  const options = { apiUrl: server.url, sandboxUrl: server.url, apiKey };
  const sandbox = await Sandbox.create({ ...options, timeoutMs: 3_600_000 });
  await sandbox.files.write('file', 'kept');

  jumpClock(400 * DAY);
  expect(await sandbox.files.read('file')).toBe('kept');
  expect(Math.round(((await sandbox.getInfo()).endAt - Date.now()) / 3_600_000)).toBe(1);
  await sandbox.setTimeout(2000);
  jumpClock(-400 * DAY);
  await expect.poll(() => [world.containers(), world.stored('notes')]).toEqual([[], []]);
});

test("the README's Python runs, and the server's end takes the pool along", async () => {
  const world = new World(mainEngine);
  const server = await serveIn(world, { args: ['--pool=1'] });
  const [, program] = /^E2B_API_URL=.* python3 -c '(.*)'$/m.exec(read('README.md').replaceAll('\\\n', ' '));
  expect(await runPython(server, '-c', program)).toBe('Linux\n\n');
  await expect.poll(() => world.containers().some(({ name }) => name.includes('spare'))).toBe(true);
  await server.stop();
  expect(world.containers().filter(({ name }) => name.includes('spare'))).toEqual([]);
});

test('a host serves from its own process, on the other engine and from the pool, and its globals stay its own', async () => {
  const [world, globals] = [new World(engines.at(-1)), [Request, Response]];
  const onEvent = (event) => world.events.push(event);
  const server = await serve({
    ...world.options(),
    backend: world.backend(),
    apiKey,
    port: 0,
    pool: { size: 1 },
    onEvent,
  });
  try {
    await server.supervisor.warm();
    const box = await Sandbox.create({
      apiUrl: server.url,
      sandboxUrl: server.url,
      apiKey,
      envs: { WORD: 'shared' },
      metadata: { a: 'b' },
    });
    expect(world.eventsOf('created')).toMatchObject([{ reason: /spare/ }]);
    await box.commands.run('echo $WORD >file');
    expect(String(await server.supervisor.attach(`e2b-${box.sandboxId}`).readFile('file'))).toBe('shared\n');
    expect([await box.kill(), Request, Response]).toEqual([true, ...globals]);
  } finally {
    await server.close();
  }
});

test('away from loopback it needs TLS or a proxy, and bad options are refused before it listens', async () => {
  const world = new World(mainEngine);
  const start = (more) => serve({ ...world.options(), backend: world.backend(), apiKey, port: 0, ...more });
  for (const [options, message] of [
    [{ host: '0.0.0.0' }, /--tls-cert.*--behind-proxy/],
    [{ apiKey: 'short' }, /options.apiKey/],
    [{ apiKey: undefined }, /options.apiKey/],
    [{ prot: 80 }, /prot/],
    [{ templates: { brief: { lifetime: 'turn' } } }, /template brief.*Drop lifetime/],
    [{ templates: { typo: { imge: 'x' } } }, /template typo.*imge/],
  ])
    expect(await failureOf(start(options))).toMatchObject({ code: 'INVALID_OPTION', message });

  requirePrograms({ openssl: 'openssl' });
  const [key, cert] = [join(world.dir, 'key.pem'), join(world.dir, 'cert.pem')];
  const made = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', key, '-out', cert];
  execFileSync('openssl', ['req', '-x509', ...made, '-subj', '/CN=localhost'], { stdio: 'pipe' });
  const { url, apiKey: ownKey } = await serveIn(world, { args: [`--tls-cert=${cert}`, `--tls-key=${key}`] });
  const [response] = await once(
    get(`${url}/health`, { ca: readFileSync(cert), family: 4, headers: { 'x-api-key': ownKey } }),
    'response',
  );
  expect(response.resume().statusCode).toBe(204);
});
