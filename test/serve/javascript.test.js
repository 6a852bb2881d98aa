// E2B's JavaScript SDK, unmodified, against one server.
import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { javascriptSdk } from '../../fixtures/e2b.js';
import { ask, serveIn } from '../support/serve.js';
import { failureOf, mainEngine, World } from '../support/world.js';

const e2b = javascriptSdk();
const { Sandbox } = e2b;
const world = new World(mainEngine, afterAll);
let [server, box] = [];

const create = (options) => Sandbox.create({ ...server.options, timeoutMs: 3_600_000, ...options });
const output = async (command, options, where = box) => (await where.commands.run(command, options)).stdout.trim();

beforeAll(async () => {
  server = await serveIn(world, {
    config: { templates: { small: { cpus: 1, memoryMb: 256, env: { SIZE: 'small' } } } },
  });
  box = await create({ envs: { GREETING: 'héllo $USER' }, metadata: { owner: 'ann & bob 100%' } });
  await box.commands.run('echo web:x:1500:1500::/tmp:/bin/sh >>/etc/passwd; echo crew:x:1500: >>/etc/group');
});

describe('commands', () => {
  test('give their output, and start afresh with the variables of the sandbox and the call', async () => {
    await box.commands.run('cd /tmp; export LEFT=over');
    const result = await box.commands.run('echo "$GREETING $OWN $LEFT$PWD"; echo oops >&2', { envs: { OWN: 'own' } });
    expect(result).toMatchObject({ exitCode: 0, stdout: 'héllo $USER own /workspace\n', stderr: 'oops\n' });
    expect(await output('pwd; cat', { cwd: '~' })).toBe('/root');
    expect((await output('seq 400000')).split('\n')).toHaveLength(400_000);
  });

  test("fail with the SDK's own errors", async () => {
    const failure = await failureOf(box.commands.run('echo no >&2; exit 3'));
    expect(failure).toBeInstanceOf(e2b.CommandExitError);
    expect([failure.exitCode, failure.stderr, failure.error]).toEqual([3, 'no\n', 'exit status 3']);
    await expect(box.commands.run('true', { cwd: '/nowhere' })).rejects.toThrow(e2b.InvalidArgumentError);
    await expect(box.commands.run('true', { user: 'nobody-here' })).rejects.toThrow(/no user "nobody-here"/);
    await expect(box.commands.connect(999_999)).rejects.toThrow(e2b.NotFoundError);
    expect(await box.commands.kill(999_999)).toBe(false);
  });

  test('are killed at their timeout, with all that they started', async () => {
    await expect(box.commands.run('setsid sleep 771 & sleep 771', { timeoutMs: 1000 })).rejects.toThrow(
      e2b.TimeoutError,
    );
    await expect.poll(() => output('ps -o args')).not.toContain('sleep 771');
  });

  test.each([undefined, 'web'])(
    'of the user %s go on without their client, take input and are killed',
    async (user) => {
      const script = 'while read -r line; do echo "$(whoami) got $line"; done';
      const first = await box.commands.run(script, { background: true, stdin: true, timeoutMs: 0, user });
      await first.disconnect();
      expect(await box.commands.list()).toMatchObject([
        { pid: first.pid, cmd: '/bin/bash', args: ['-l', '-c', script] },
      ]);
      const again = await box.commands.connect(first.pid);
      await box.commands.sendStdin(first.pid, 'one\n');
      await again.closeStdin();
      expect((await again.wait()).stdout).toBe(`${user ?? 'root'} got one\n`);

      const sleeper = await box.commands.run('sleep 772', { background: true, user });
      expect(await output(`tr '\\0' ' ' </proc/${sleeper.pid}/cmdline`)).toMatch(/sleep 772|bash/);
      await expect(sleeper.sendStdin('x')).rejects.toThrow(/takes no input/);
      expect(await sleeper.kill()).toBe(true);
      expect((await failureOf(sleeper.wait())).exitCode).toBe(-1);
      expect(await box.commands.list()).toEqual([]);
    },
  );

  test("take E2B's account for the sandbox's own, and leave what they put in the background", async () => {
    expect(await output('whoami; nohup sleep 773 >/dev/null 2>&1 &', { user: 'user' })).toBe('root');
    await expect.poll(() => output('ps -o args')).toContain('sleep 773');
  });
});

test('a terminal has its size, and can be resized, joined again and killed', async () => {
  let screen = '';
  const onData = (bytes) => {
    screen += Buffer.from(bytes);
  };
  const terminal = await box.pty.create({ cols: 90, rows: 30, onData, timeoutMs: 0 });
  const type = (keys) => box.pty.sendInput(terminal.pid, Buffer.from(keys));
  await type('stty size\n');
  await expect.poll(() => screen).toContain('30 90');
  await terminal.disconnect();
  const again = await box.pty.connect(terminal.pid, { onData });
  await box.pty.resize(terminal.pid, { cols: 100, rows: 40 });
  await type('stty size; exit 4\n');
  expect((await failureOf(again.wait())).exitCode).toBe(4);
  expect(screen).toContain('40 100');
  expect(await box.pty.kill((await box.pty.create({ cols: 80, rows: 24, onData })).pid)).toBe(true);
});

describe('files', () => {
  test('are written and read in each form', async () => {
    const bytes = randomBytes(3 * 2 ** 20);
    expect(await box.files.write('deep/ä "b".txt', 'text')).toMatchObject({
      name: 'ä "b".txt',
      path: '/workspace/deep/ä "b".txt',
    });
    expect(await box.files.read('/workspace/deep/ä "b".txt')).toBe('text');
    for (const [data, options] of [
      [new Blob([bytes])],
      [new Blob([bytes]).stream()],
      [new Blob([bytes]), { gzip: true }],
    ]) {
      await box.files.remove('big');
      await box.files.write('big', data, options);
      expect(bytes.equals(await box.files.read('big', { format: 'bytes', ...options }))).toBe(true);
    }
    const many = await box.files.write([
      { path: '~/ü/one', data: '' },
      { path: '/tmp/two', data: new Blob([bytes]) },
      { path: 'three', data: '3' },
    ]);
    expect(many.map(({ path }) => path)).toEqual(['/root/ü/one', '/tmp/two', '/workspace/three']);
    expect(await box.files.read('~/ü/one')).toBe('');
    expect(await new Response(await box.files.read('three', { format: 'stream' })).text()).toBe('3');
  });

  test('are listed, described, moved and removed', async () => {
    expect([await box.files.makeDir('/tmp/tree/in'), await box.files.makeDir('/tmp/tree/in')]).toEqual([true, false]);
    await box.commands.run('chmod 777 /tmp/tree/in; ln -s in /tmp/tree/link');
    await box.files.write('/tmp/tree/in/file', 'four', { user: 'web' });
    expect(await box.files.list('/tmp/tree', { depth: 2 })).toMatchObject([
      { name: 'in', type: 'dir', path: '/tmp/tree/in', owner: 'root', permissions: 'drwxrwxrwx' },
      { name: 'file', type: 'file', size: 4, mode: 0o644, owner: 'web', group: 'crew' },
      { name: 'link', type: 'dir', symlinkTarget: '/tmp/tree/in' },
    ]);
    expect(await box.files.rename('/tmp/tree/in/file', '/tmp/tree/new/name')).toMatchObject({ name: 'name', size: 4 });
    const { modifiedTime } = await box.files.getInfo('/tmp/tree/new/name');
    expect(Math.floor(modifiedTime / 1000)).toBe(Number(await output('stat -c %Y /tmp/tree/new/name')));
    await box.files.remove('/tmp/tree');
    expect([await box.files.exists('/tmp/tree'), await box.files.exists('/tmp')]).toEqual([false, true]);
  });

  test("fail with the SDK's own errors", async () => {
    for (const call of ['read', 'list', 'getInfo'])
      await expect(box.files[call]('/missing')).rejects.toThrow(e2b.FileNotFoundError);
    await expect(box.files.rename('/missing', '/tmp/x')).rejects.toThrow(e2b.FileNotFoundError);
    await expect(box.files.watchDir('/missing', () => {})).rejects.toThrow(e2b.FileNotFoundError);
    await expect(box.files.read('/tmp')).rejects.toThrow(e2b.InvalidArgumentError);
    await expect(box.files.write('/tmp', new Blob([randomBytes(2 ** 22)]))).rejects.toThrow(e2b.InvalidArgumentError);
    await expect(box.files.write('/etc/passwd', '', { user: 'web' })).rejects.toThrow(/403/);
    await expect(box.files.write('x', '', { metadata: { a: 'b' } })).rejects.toThrow(
      /does not offer a file's metadata/,
    );
  });

  test('are watched', async () => {
    const events = [];
    await box.files.makeDir('watched/below');
    const watch = await box.files.watchDir('watched', (event) => events.push(event), {
      recursive: true,
      includeEntry: true,
    });
    await box.commands.run('echo hi >watched/below/new');
    await expect
      .poll(() => events)
      .toContainEqual({ name: 'below/new', type: 'write', entry: expect.objectContaining({ size: 3 }) });
    await box.files.remove('watched/below/new');
    await expect.poll(() => events.at(-1)).toEqual({ name: 'below/new', type: 'remove' });
    await watch.stop();
  });

  test('have signed URLs, each good for one file, one way and one time', async () => {
    const form = new FormData();
    form.append('file', new Blob(['<script>signed</script>']), '/etc/elsewhere');
    const uploadUrl = await box.uploadUrl('page.html', { useSignatureExpiration: 600 });
    expect((await fetch(uploadUrl, { method: 'POST', body: form })).status).toBe(200);
    const url = await box.downloadUrl('page.html');
    const response = await fetch(url);
    expect(await response.text()).toBe('<script>signed</script>');
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'content-disposition': /^attachment/,
      'content-security-policy': /^sandbox/,
    });
    const refused = await Promise.all([
      fetch(url.replace('page.html', '/etc/passwd')),
      fetch(`${url}&username=web`),
      fetch(url, { method: 'POST', body: form }),
      fetch(uploadUrl),
      fetch(await box.downloadUrl('page.html', { useSignatureExpiration: -5 })),
    ]);
    expect(refused.map(({ status }) => status)).toEqual([401, 401, 401, 401, 401]);
  });
});

describe('sandboxes', () => {
  const idsOf = async (options) =>
    (await Sandbox.list({ ...server.options, ...options }).nextItems()).map((it) => it.sandboxId);

  test('have their template, and are listed, measured, paused, resumed and killed', async () => {
    const small = await create({ template: 'small', metadata: { owner: 'cy' } });
    const { sandboxId } = small;
    expect(await output('echo $SIZE', {}, small)).toBe('small');
    expect(await small.getInfo()).toMatchObject({
      sandboxId,
      templateId: 'small',
      state: 'running',
      cpuCount: 1,
      memoryMB: 256,
      metadata: { owner: 'cy' },
    });
    const [metrics] = await small.getMetrics();
    expect(metrics).toMatchObject({ cpuCount: 1, memTotal: 256 * 2 ** 20 });
    expect(Math.min(metrics.memUsed, metrics.diskUsed, metrics.diskTotal)).toBeGreaterThan(0);

    const pages = Sandbox.list({ ...server.options, limit: 1 });
    expect([...(await pages.nextItems()), ...(await pages.nextItems())].map((it) => it.sandboxId)).toEqual([
      sandboxId,
      box.sandboxId,
    ]);
    expect(pages.hasNext).toBe(false);
    expect(await idsOf({ order: 'asc' })).toEqual([box.sandboxId, sandboxId]);
    expect(await idsOf({ query: { metadata: { owner: 'ann & bob 100%' } } })).toEqual([box.sandboxId]);
    expect(await idsOf({ query: { template: 'small' } })).toEqual([sandboxId]);
    expect(await idsOf({ query: { startedAfter: (await small.getInfo()).startedAt } })).toEqual([sandboxId]);

    const { pid } = await small.commands.run('sleep 774', { background: true, timeoutMs: 0 });
    const { id } = world.containers().find(({ key }) => key === `e2b-${sandboxId}`);
    const stateOfSleep = () => /State:\s+(\w)/.exec(world.cli('exec', id, 'cat', `/proc/${pid}/status`))[1];
    expect([await small.pause(), await small.pause(), await small.isRunning(), stateOfSleep()]).toEqual([
      true,
      false,
      false,
      'T',
    ]);
    expect(await idsOf({ query: { state: ['paused'] } })).toEqual([sandboxId]);
    await expect(small.commands.run('true')).rejects.toThrow(e2b.SandboxNotFoundError);
    const resumed = await Sandbox.connect(sandboxId, server.options);
    expect([await resumed.isRunning(), stateOfSleep()]).toEqual([true, 'S']);
    expect(await resumed.commands.list()).toMatchObject([{ pid }]);

    await small.files.write('/etc/installed', 'kept');
    await small.pause({ keepMemory: false });
    expect(world.containers().map((it) => it.id)).not.toContain(id);
    await small.connect();
    expect([await small.files.read('/etc/installed'), await small.commands.list()]).toEqual(['kept', []]);

    const waiting = failureOf((await small.commands.run('sleep 775', { background: true })).wait());
    expect([await small.kill(), await small.kill(), await small.isRunning()]).toEqual([true, false, false]);
    expect(await waiting).toBeInstanceOf(e2b.TimeoutError);
    for (const call of [
      small.getInfo(),
      small.connect(),
      small.pause(),
      small.setTimeout(1000),
      small.getMetrics(),
      small.createSnapshot(),
      small.fork(),
    ].map(failureOf))
      expect(await call).toBeInstanceOf(e2b.SandboxNotFoundError);
  });

  test('pause at their timeout if asked to, resume at a request, and otherwise go', async () => {
    const sleepy = await create({ lifecycle: { onTimeout: 'pause', autoResume: true } });
    await sleepy.setTimeout(1000);
    await expect.poll(async () => (await sleepy.getInfo()).state).toBe('paused');
    expect(await sleepy.isRunning()).toBe(false);
    expect(await output('echo awake', {}, sleepy)).toBe('awake');
    expect((await sleepy.getInfo()).endAt - Date.now()).toBeGreaterThan(3_000_000);
    await sleepy.kill();
    await create({ timeoutMs: 1000 });
    await expect.poll(() => [world.stored('notes').length, world.containers().length]).toEqual([1, 1]);
  });

  test('may have no network, lose their processes at a timeout or a resume, and go when their retention ends', async () => {
    const lifecycle = { onTimeout: { action: 'pause', keepMemory: false } };
    const offline = await create({ allowInternetAccess: false, lifecycle });
    const routes = (where) => output('sed 1d /proc/net/route', {}, where);
    expect([await routes(offline), await routes(box)]).toEqual(['', expect.stringMatching(/./)]);
    await offline.files.write('/etc/installed', 'kept');
    for (const [stop, onResume] of [[() => offline.setTimeout(1000)], [() => offline.pause(), 'reboot']]) {
      await offline.commands.run('sleep 776', { background: true, timeoutMs: 0 });
      await stop();
      await expect.poll(async () => (await offline.getInfo()).state).toBe('paused');
      await offline.connect({ onResume });
      expect([await offline.files.read('/etc/installed'), await offline.commands.list()]).toEqual(['kept', []]);
    }
    await offline.pause();
    // Only Python's SDK has a call for it.
    const retention = { method: 'PUT', headers: { 'x-api-key': server.apiKey }, body: '{"pausedRetentionSeconds":1}' };
    expect((await ask(server, `/sandboxes/${offline.sandboxId}/paused-retention`, retention)).status).toBe(204);
    await expect.poll(() => [world.stored('notes').length, world.containers().length]).toEqual([1, 1]);
  });

  test("of one idempotency key are one while that lives, and the next does not have the first one's tokens", async () => {
    const once = () => create({ apiHeaders: { 'idempotency-key': 'nightly' } });
    const [first, retried] = await Promise.all([once(), once()]);
    expect(retried.sandboxId).toBe(first.sandboxId);
    const [twin] = await first.fork();
    const url = await first.downloadUrl('/etc/passwd');
    await first.kill();
    const next = await once();
    expect(new Set([first, twin, next].map((it) => it.envdAccessToken)).size).toBe(3);
    expect((await fetch(url)).status).toBe(401);
    await Promise.all([twin.kill(), next.kill()]);
  });

  test('fork, and have snapshots that outlive them', async () => {
    const source = await create({ envs: { ORIGIN: 'source' } });
    await source.commands.run('echo work >notes; echo tool >/etc/tool');
    const [twin] = await source.fork();
    const { snapshotId } = await source.createSnapshot({ name: 'prepared' });
    await source.kill();
    expect(await Sandbox.listSnapshots({ ...server.options, sandboxId: source.sandboxId }).nextItems()).toEqual([
      { snapshotId, names: ['prepared:default'] },
    ]);
    const restored = await create({ template: 'prepared' });
    expect([
      await Sandbox.deleteSnapshot(snapshotId, server.options),
      await Sandbox.deleteSnapshot(snapshotId, server.options),
    ]).toEqual([true, false]);
    for (const copy of [twin, restored]) {
      expect(await output('echo $(cat notes /etc/tool) $ORIGIN', {}, copy)).toBe('work tool source');
      await copy.kill();
    }
    expect([world.stored('notes').length, world.stored('records').length, world.stored('trash')]).toEqual([1, 1, []]);
  });
});

test('what is absent says so', async () => {
  const { options } = server;
  await expect(create({ apiKey: `e2b_${'0'.repeat(40)}` })).rejects.toThrow(e2b.AuthenticationError);
  await expect(create({ template: 'other' })).rejects.toThrow(
    /no template or snapshot other.* base, code-interpreter-v1, small/,
  );
  await expect(create({ timeoutMs: 1e9 })).rejects.toThrow(/timeout: must be at most 86400 seconds/);
  await expect(create({ volumeMounts: { '/data': 'etc' } })).rejects.toThrow(/does not offer volumes/);
  await expect(create({ mcp: {} })).rejects.toThrow(/does not offer E2B's MCP gateway/);
  await expect(create({ iam: { tokens: { a: { audience: 'b', tokenType: 'c' } } } })).rejects.toThrow(
    /does not offer workload/,
  );
  await expect(create({ network: { egressProxy: { address: 'proxy.test:1080' } } })).rejects.toThrow(
    /does not offer an egress proxy/,
  );
  await expect(e2b.Secret.create('name', 'value', options)).rejects.toThrow(/does not offer stored secrets/);
  await expect(e2b.Volume.create('data', options)).rejects.toThrow(/does not offer volumes/);
  await expect(e2b.Template.build(e2b.Template().fromImage('debian'), 'mine', options)).rejects.toThrow(
    /does not offer building/,
  );
  expect(server.stderr()).not.toMatch(/failed|could not|Warning:/);
});
