// Nobody asks for a packing or a replacement, so neither may cost the user anything.
import { chownSync, mkdirSync, readdirSync, realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deriveImage } from '../../../fixtures/images/images.js';
import { chunksWith, filesIn, storeOf } from '../../support/chunks.js';
import { printed, warningsOf } from '../../support/inside.js';
import { ageRecord, DAY, leaveSandbox } from '../../support/retention.js';
import { failureOf, mainEngine, scratchFolder, World } from '../../support/world.js';

const PACKING = { retention: { removeMs: 0 } };

/** Runs the command, and then a sweep that finds the key due. Gives the sweep's errors. */
async function packAfter(world, box, command, options) {
  await printed(box, command);
  await box.release();
  return (await world.supervisor({ ...PACKING, ...options }).reap()).errors;
}

const inWorkspace = (world) => readdirSync(join(world.stored('data')[0], 'workspace'));
const tooDeepIn = (folder) =>
  `(cd ${folder}; for n in 1 2 3; do mkdir -p ${'d/'.repeat(350)}; cd ${'d/'.repeat(350)}; done)`;

test('packed files that a new mount covers stay in a snapshot', async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await packAfter(world, box, 'mkdir under; echo covered >under/file');
  const mounting = world.box({ mounts: [`${scratchFolder()}:/workspace/under:ro`] });
  expect(await printed(mounting, 'ls under')).toBe('');
  await mounting.release();
  const [{ name }] = await box.snapshots();
  expect(warningsOf(world)).toEqual([expect.stringContaining(name)]);
  await box.rollback(name);
  expect(await printed(box, 'cat under/file')).toBe('covered');
});

test('files under a read-only mount of extraArgs stay in their folder, and the shell state is packed', async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, 'mkdir under; echo hidden >under/file');
  await box.stop();
  const backend = world.backend({ extraArgs: ['-v', `${scratchFolder()}:/workspace/under:ro`] });
  await packAfter(world, world.box({}, { backend }), 'export STEP=saved');
  expect([world.containers(), await printed(box, 'echo $(cat under/file) $STEP')]).toEqual([[], 'hidden saved']);
});

test("a key with files only in its image's volume is packed, and one with nothing is not", async () => {
  const world = new World(mainEngine);
  const box = world.box({ image: deriveImage(mainEngine, mainEngine.images.bash, ['VOLUME /data']) });
  await packAfter(world, box, 'true');
  expect([world.containers(), world.eventsOf('packed'), filesIn(storeOf(world))]).toEqual([[], [], []]);
  await packAfter(world, box, 'echo kept >/data/file');
  expect([world.containers(), await printed(box, 'cat /data/file')]).toEqual([[], 'kept']);
});

test("files that can't be packed stay in their folder, and the installs are packed", async () => {
  const world = new World(mainEngine);
  const box = world.box();
  const errors = await packAfter(world, box, `echo written >a; echo installed >/etc/tool; ${tooDeepIn('.')}`);
  expect([errors, world.containers(), inWorkspace(world)]).toEqual([[], [], ['a', 'd']]);
  expect(warningsOf(world)).toEqual([expect.stringMatching(/files stay where they are.*1024 deep/)]);
  expect(await printed(box, 'cat a /etc/tool; rm -r d')).toBe('written\ninstalled');
});

test("a container that can't be packed stays, and goes back to sleep", async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, tooDeepIn('/etc'));
  await box.release();
  ageRecord(world, 8 * DAY);
  expect((await world.supervisor().reap()).errors).toMatchObject([{ reason: /1024 deep.*container stays/ }]);
  await expect.poll(() => world.states()).toEqual(['exited']);
  expect(filesIn(storeOf(world))).toEqual([]);
});

test("a container whose key's folders are gone is removed, since it can never start again", async () => {
  const world = new World(mainEngine);
  await leaveSandbox(world, { retention: { sleepMs: 0, idleMs: 0 } });
  await expect.poll(() => world.states()).toEqual(['exited']);
  rmSync(realpathSync(world.stored('data')[0]), { recursive: true });
  expect([(await world.supervisor(PACKING).reap()).errors, world.containers()]).toEqual([[], []]);
});

test("a container that can't be woken, of a key with no folders, goes when the key is forgotten", async () => {
  const world = new World(mainEngine);
  const source = join(scratchFolder(), 'mounted');
  mkdirSync(source);
  const { id } = await leaveSandbox(world, { sandbox: { workspace: 'memory', mounts: [`${source}:/mounted`] } });
  world.cli('kill', id);
  rmSync(source, { recursive: true });
  expect((await world.supervisor(PACKING).reap()).errors).toMatchObject([{ reason: /could not start/ }]);
  ageRecord(world, 31 * DAY);
  expect([(await world.supervisor().reap()).errors, world.containers()]).toEqual([[], []]);
});

test('a removal that seems to fail, and does not, loses no install', async () => {
  const world = new World(mainEngine);
  const [box, real] = [world.box(), world.backend()];
  const remove = (...args) => real.remove(...args).then(() => Promise.reject(new Error('no answer')));
  const errors = await packAfter(world, box, 'echo 1 >file; echo 2 >/etc/tool', { backend: { ...real, remove } });
  expect([errors.length, await printed(box, 'echo $(cat file /etc/tool)')]).toEqual([1, '1 2']);
});

test("destroy() leaves nothing in the store that another host's sweep had packed the key to", async () => {
  const [world, snapshotDir] = [new World(mainEngine), scratchFolder()];
  const box = world.box();
  await packAfter(world, box, 'echo private >file', { snapshotDir });
  expect([chunksWith(snapshotDir, 'private').length, await printed(box, 'cat file')]).toEqual([1, 'private']);
  await box.destroy();
  expect(filesIn(snapshotDir)).toEqual([]);
});

test("stop() gives up installs that can't be restored, and keeps the packed files", async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await packAfter(world, box, 'echo written >file; echo installed >/etc/tool');
  rmSync(chunksWith(storeOf(world), 'installed\n')[0]);
  expect(await failureOf(box.exec('true'))).toMatchObject({ code: 'SNAPSHOT_FAILED', message: /is missing/ });
  expect(await box.stop()).toMatchObject({ container: 'removed', data: 'kept' });
  expect(await printed(box, 'cat file /etc/tool; true')).toBe('written');
});

test('nobody is told that the installs are still there once their image is gone', async () => {
  const world = new World(mainEngine);
  const image = `localhost/${world.profile}:1`;
  world.cli('tag', mainEngine.images.bash, image);
  const box = world.box({ image });
  await packAfter(world, box, 'echo written >file; touch /etc/tool');
  const real = world.backend();
  const backend = { ...real, snapshots: { ...real.snapshots, imageOf: async () => undefined } };
  world.cli('tag', mainEngine.images.dash, image);
  const result = await world.box({ image }, { backend }).exec('cat file /etc/tool');
  world.cli('rmi', image);
  expect(result).toMatchObject({ stdout: 'written\n', recreatedAs: 'new' });
});

test("a mounted folder's owner has a name and a home in a container that was given another's installs", async () => {
  const [world, mounted] = [new World(mainEngine), scratchFolder()];
  chownSync(mounted, 1234, 1234);
  await packAfter(world, world.box(), 'touch file; echo tool:x:99:99::/:/bin/sh >>/etc/passwd');
  const box = world.box({ mounts: [`${mounted}:/mounted`] });
  expect(await printed(box, 'echo $(whoami; id -u tool; stat -c %u ~ .)')).toBe('sandbox 99 1234 1234');
});
