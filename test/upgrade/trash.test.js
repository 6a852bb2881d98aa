import { expect, test } from 'vitest';
import { ageTrash, DAY } from '../support/retention.js';
import { mainEngine, World } from '../support/world.js';
import { importRelease } from './release.js';

test("an older release's trash is kept however old it is, and can be listed and restored", async () => {
  const released = await importRelease('0.2.0');
  const world = new World(mainEngine);
  const old = released.createSupervisor({
    ...world.options(),
    backend: released.docker({ binary: mainEngine.binary }),
  });
  try {
    await old.sandbox('key').exec('echo mine >file');
    await old.sandbox('key').reset();
  } finally {
    await old.close();
  }
  ageTrash(world, 100 * DAY);

  const supervisor = world.supervisor();
  expect((await supervisor.reap()).actions).toEqual([]);
  const entries = await supervisor.trash();
  expect(entries).toMatchObject([{ key: 'key', reason: 'unknown' }]);
  await supervisor.sandbox('key').restore({ id: entries[0].id });
  expect((await supervisor.sandbox('key').exec('cat file')).stdout).toBe('mine\n');
}, 600_000);
