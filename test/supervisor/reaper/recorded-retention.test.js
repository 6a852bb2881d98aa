import { expect, test } from 'vitest';
import { flagsFor, sandkeeper } from '../../support/installed.js';
import {
  actionsOf,
  ageRecord,
  ageTrash,
  DAY,
  editJson,
  leaveSandbox,
  readJson,
  recordPath,
  storedFiles,
} from '../../support/retention.js';
import { mainEngine, World } from '../../support/world.js';

const reapByCommand = async (world, ...flags) =>
  actionsOf(JSON.parse((await sandkeeper([...flagsFor(world), 'reap', '--json', ...flags])).stdout));

test("by default a user's files stay for ever, and a key with only its image's goes after 30 days", async () => {
  const world = new World(mainEngine);
  await leaveSandbox(world);
  await leaveSandbox(world, { key: 'untouched', command: 'true' });
  ageRecord(world, 1000 * DAY);
  ageRecord(world, 30 * DAY, 'untouched');
  expect(actionsOf(await world.supervisor().reap())).toEqual([
    'key remove-container',
    ...['delete-empty-data', 'forget', 'remove-container'].map((action) => `untouched ${action}`),
  ]);
  expect(storedFiles(world, 'data')).toEqual(['kept\n']);
});

test('neither the command nor a host that says no retention takes what its own host would keep', async () => {
  const world = new World(mainEngine);
  const retention = { removeMs: Infinity, trashMs: 90 * DAY };
  await leaveSandbox(world, { retention });
  await world.box().reset();
  await leaveSandbox(world, { retention });
  ageRecord(world, 60 * DAY);
  ageTrash(world, 60 * DAY);
  expect(await reapByCommand(world)).toEqual([]);
  expect(actionsOf(await world.supervisor().reap())).toEqual([]);

  expect(await reapByCommand(world, '--forget', '--dry-run')).toEqual(['key delete-trash', 'key remove-container']);
  ageTrash(world, 30 * DAY);
  expect(await reapByCommand(world)).toEqual(['key delete-trash']);
});

test('the command takes from a key of unknown retention only what a flag asks for', async () => {
  const world = new World(mainEngine);
  await leaveSandbox(world);
  editJson(recordPath(world), () => ({ retention: undefined, remembered: undefined }));
  ageRecord(world, 1000 * DAY);
  expect(await sandkeeper([...flagsFor(world), 'reap'])).toMatchObject({
    stdout: 'Nothing is due.\n',
    stderr: /Kept the unused container of 1 key .* --remove-after/,
  });
  expect(await reapByCommand(world, '--remove-after', '7d')).toEqual(['key remove-container']);
  expect(storedFiles(world, 'data')).toEqual(['kept\n']);
});

test('a record outlasts a reset and a clock that was set back, but not destroy()', async () => {
  const world = new World(mainEngine);
  const supervisor = world.supervisor({ retention: { removeMs: DAY } });
  const box = supervisor.sandbox('key');
  await box.exec('true');
  await box.reset();
  await supervisor.emptyTrash();
  expect([await supervisor.list(), actionsOf(await supervisor.reap())]).toEqual([[], []]);
  expect((await sandkeeper([...flagsFor(world), 'stop', 'key'])).stderr).toBe('');

  editJson(recordPath(world), () => ({ usedAt: { wall: Date.now() + DAY, uptime: 0, boot: 'another' } }));
  expect(actionsOf(await world.supervisor().reap())).toEqual(['key adopt']);
  expect(readJson(recordPath(world)).retention).toEqual({ removeMs: DAY });

  await box.destroy();
  expect(world.stored('records')).toEqual([]);
});
