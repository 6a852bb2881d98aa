// The calls that let several hosts serve one sandbox.
import { text } from 'node:stream/consumers';
import { afterAll, expect, test } from 'vitest';
import { failureOf, mainEngine, World } from '../../support/world.js';

const world = new World(mainEngine, afterAll);
const [ours, theirs] = [world.supervisor(), world.supervisor()];
const [box, other] = [ours.sandbox('key'), theirs.sandbox('key')];

test('a shared process outlives its holder, and each listener hears it from then on', async () => {
  const started = await box.shared.start('cat; echo done >&2; exit 3', { stdin: true, label: 'mine' });
  await box.release();
  expect((await started.exited).outcome).toBe('lost');
  expect(await other.shared.list()).toEqual([{ pid: started.pid, label: 'mine' }]);
  const listeners = [await other.shared.attach(started.pid), await box.shared.attach(started.pid)];
  const leaving = await box.shared.attach(started.pid);
  leaving.detach();
  await other.shared.write(started.pid, 'input', { end: true });
  for (const { stdout, stderr, exited } of listeners)
    expect([await text(stdout), await text(stderr), await exited]).toEqual([
      'input',
      'done\n',
      { outcome: 'exited', exitCode: 3 },
    ]);
  expect((await leaving.exited).outcome).toBe('detached');
  expect((await failureOf(box.shared.attach(started.pid))).code).toBe('NOT_FOUND');
});

test('it takes signals, ends at its timeout, and holds up no call while it reads nothing', async () => {
  const trapping = await box.shared.start('trap "exit 7" TERM; touch ready; sleep 600 & wait', { stdin: true });
  const giveUp = new AbortController();
  const stuck = failureOf(box.shared.write(trapping.pid, Buffer.alloc(2 ** 23), { signal: giveUp.signal }));
  await box.exec('until [ -e ready ]; do sleep 0.1; done');
  giveUp.abort();
  expect((await stuck).name).toBe('AbortError');
  await other.shared.kill(trapping.pid, 'SIGTERM');
  expect((await trapping.exited).exitCode).toBe(7);
  expect((await (await box.shared.start('sleep 600', { timeoutMs: 100 })).exited).outcome).toBe('timeout');
});

test('freeze() stops what runs until another holder thaws it, and later commands still run', async () => {
  const { pid } = await box.shared.start('sleep 600');
  const state = async () => (await box.exec(`cut -d ' ' -f 3 /proc/${pid}/stat`)).stdout.trim();
  await state();
  await box.freeze();
  expect(await state()).toBe('T');
  await box.snapshot();
  expect(await state()).toBe('T');
  await other.thaw();
  expect(await state()).not.toBe('T');
  await box.shared.kill(pid);
});

test("freeze() refuses a sandbox whose processes are the host's", async () => {
  // Not local(), where a fault would stop this machine's processes.
  const backend = world.backend();
  const unisolated = Object.create(backend, { capabilities: { value: { ...backend.capabilities, isolation: false } } });
  const failure = await failureOf(world.box({}, { backend: unisolated }).freeze());
  expect(failure).toMatchObject({ code: 'UNSUPPORTED', message: /can't freeze/ });
});

test("a watch tells of changes, and details name a file's owner and a link's target", async () => {
  const changes = [];
  await box.files.mkdir('watched');
  const watch = await box.files.watch('watched', (change) => changes.push(change));
  await box.exec('ln -s /tmp watched/link; ln -s nowhere watched/loose; chown -h 4242 watched/loose');
  await expect.poll(() => changes).toContainEqual({ type: 'created', path: 'link', isFolder: false });
  await watch.close();
  expect(await box.files.list('watched', { details: true })).toMatchObject([
    { owner: 'root', group: 'root', link: { target: '/tmp', type: 'directory' } },
    { owner: '4242', link: { target: 'nowhere', type: null } },
  ]);
  expect(await box.files.stat('watched/link')).not.toHaveProperty('owner');
});

test('a fork can keep what it starts from as a snapshot', async () => {
  const twin = await box.fork('twin', { keepAs: 'start' });
  expect(await twin.snapshots()).toMatchObject([{ name: 'start', bytes: 0 }]);
  expect((await twin.inspect()).state).toBe('absent');
});

test('notes are shared, and no update is lost to another', async () => {
  const increase = ({ notes }) => notes.update('count/a', async (before = '0') => String(Number(before) + 1));
  await Promise.all([ours, theirs, ours, theirs, ours, theirs].map(increase));
  await ours.notes.update('other', () => '');
  expect(await theirs.notes.list('count/')).toEqual([{ name: 'count/a', text: '6' }]);
  expect((await failureOf(ours.notes.update('other', () => 'x'.repeat(200_000)))).code).toBe('INVALID_OPTION');
  await ours.notes.update('count/a', () => undefined);
  expect([await theirs.notes.get('count/a'), await theirs.notes.get('other')]).toEqual([undefined, '']);
});
