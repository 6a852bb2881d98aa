import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { describeReport } from '../../../dist/index.js';
import { deriveImage } from '../../../fixtures/images/images.js';
import { printed } from '../../support/inside.js';
import { leaveSandbox, readJson, recordPath, storedFiles } from '../../support/retention.js';
import { mainEngine as engine, failureOf, World } from '../../support/world.js';

test('a turn that wrote nothing does not hide the files before it, though it left a snapshot and a mount point', async () => {
  const world = new World(engine);
  const uploads = join(world.dir, 'uploads');
  mkdirSync(uploads);
  // The host is not root, so it can't read all of this home.
  const image = deriveImage(engine, engine.images.debian, ['RUN mkdir -m 700 /root/.cache && touch /root/.cache/file']);
  const body = `const box = supervisor.sandbox('key');
    const turn = (command) => box.snapshot().then(() => box.exec(command));
    await box.exec('echo mine >file');
    await box.reset();
    await turn('ls');
    await box.reset();
    await box.restore();
    const afterReset = await box.exec('cat file');
    await box.reset();
    await turn('ls');
    await box.restore().catch(() => {});
    return [afterReset.stdout, (await box.exec('cat file')).stdout];`;
  const sandbox = { image, mounts: [`${uploads}:/workspace/in/uploads`] };
  expect(await world.inHost(body, { asUser: true, sandbox })).toEqual(['mine\n', 'mine\n']);
});

test('a file that only a snapshot still holds counts as written', async () => {
  const box = new World(engine).box();
  await box.exec('echo older >file');
  await box.reset();
  await box.exec('echo saved >file');
  await box.snapshot({ name: 'saved' });
  await box.exec('rm file');
  await box.reset();
  await box.restore();
  await box.rollback('saved');
  expect(await printed(box, 'cat file')).toBe('saved');
});

test("a restore says so when the trash holds nothing of the user's", async () => {
  const box = new World(engine).box();
  await box.exec('true');
  await box.reset();
  expect(describeReport(await box.restore())).toBe('The trash held nothing to restore.');
});

test('any entry of the trash can be listed and restored, and what it displaces goes there', async () => {
  const world = new World(engine);
  const supervisor = world.supervisor();
  const [box, other] = ['key', 'other'].map((key) => supervisor.sandbox(key));
  await other.exec('true');
  await other.reset();
  await box.exec('echo first >file; head -c 1048576 /dev/urandom >big');
  await box.reset();
  const { id: snapshot } = await box.snapshot();
  await box.exec('echo second >file');
  await box.rollback(snapshot);
  await box.exec('echo third >file');

  const [second, first, foreign] = await supervisor.trash();
  expect([second, first, foreign]).toMatchObject([
    { key: 'key', reason: 'rollback' },
    { key: 'key', reason: 'reset', bytes: expect.closeTo(2 ** 20, -5.5), at: expect.closeTo(Date.now(), -6) },
    { key: 'other' },
  ]);
  for (const id of [foreign.id, '../data', 'none'])
    expect(await failureOf(box.restore({ id }))).toMatchObject({ code: 'NOT_FOUND', message: /sandkeeper trash/ });
  expect(await failureOf(box.restore())).toMatchObject({ code: 'FILE_ERROR', message: RegExp(`--id ${second.id}`) });
  expect(await box.exec('cat file')).toMatchObject({ stdout: 'third\n', recreated: false });

  expect(describeReport(await box.restore({ id: first.id }))).toBe(
    'Files restored from the trash. What the sandbox had is in the trash now.',
  );
  expect(await printed(box, 'cat file')).toBe('first');
  const left = await supervisor.trash('key');
  expect(left).toMatchObject([{ reason: 'restore' }, { id: second.id }]);
  await box.restore({ id: left[0].id });
  expect(await printed(box, 'cat file')).toBe('third');
  expect(storedFiles(world, 'trash').sort()).toEqual(['first\n', 'second\n']);
});

test('a restore does not discard a workspace that is in memory', async () => {
  const world = new World(engine);
  const onDisk = world.box();
  await onDisk.exec('echo old >file');
  await onDisk.reset();
  const box = world.box({ workspace: 'memory' });
  await box.exec('echo new >file');
  expect(await failureOf(box.restore())).toMatchObject({ code: 'FILE_ERROR', message: /in memory.*stop\(\)/ });
  expect(await printed(box, 'cat file')).toBe('new');
});

test('restored files get back the restrictions and the retention that they had', async () => {
  const world = new World(engine);
  await leaveSandbox(world, { sandbox: { network: false, pids: 100 }, retention: { removeMs: Infinity } });
  await world.box().reset();
  await leaveSandbox(world, { sandbox: { network: true, cpus: 1 }, command: 'true' });
  const box = world.box();
  await box.restore();
  expect(readJson(recordPath(world))).toMatchObject({
    remembered: { settings: { pids: 100, cpus: 1 } },
    retention: { removeMs: null },
  });
  expect(await printed(box, 'ls /sys/class/net')).toBe('lo');
  await box.reset();
  rmSync(recordPath(world));
  await box.restore();
  expect(readJson(recordPath(world))).toMatchObject({ remembered: { settings: { network: false } } });
});
