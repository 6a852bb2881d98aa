import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { deriveImage } from '../../fixtures/images/images.js';
import { printed, warningsOf } from '../support/inside.js';
import { mainEngine, World } from '../support/world.js';
import { importRelease } from './release.js';

let released;
beforeAll(async () => {
  released = await importRelease('0.2.0');
}, 900_000);

const WORK = `echo kept >note; ln note twin; chown 33:34 note; echo installed >/etc/tool; rm /bin/vi; export STEP=saved`;
const WRECK = 'rm note /etc/tool; touch /bin/vi; STEP=wrecked';
const STATE = 'echo $(cat note /etc/tool; stat -c %h,%u:%g twin; ls /bin/vi) $STEP';
const KEPT = 'kept installed 2,33:34 saved';

async function in020(world, task) {
  const old = released.createSupervisor({
    ...world.options(),
    backend: released.docker({ binary: mainEngine.binary }),
  });
  return printed(old.sandbox('key'), WORK)
    .then(() => task(old.sandbox('key')))
    .finally(() => old.close());
}

const oldTreesIn = (world) => world.stored('data').filter((path) => existsSync(join(path, 'snapshots')));

test('the snapshots, the trash and the forks of 0.2.0 open whole', async () => {
  const world = new World(mainEngine);
  const first = await in020(world, async (old) => {
    const snapshot = await old.snapshot({ name: 'good' });
    await old.fork('waiting');
    await printed(old, WRECK);
    await old.reset();
    return snapshot;
  });
  const supervisor = world.supervisor();
  const box = supervisor.sandbox('key');
  await box.restore();
  expect(await box.snapshots()).toEqual([first]);
  const fork = await box.fork('fork', { from: 'good' });
  await box.rollback(first.id);
  for (const each of [box, fork, supervisor.sandbox('waiting')]) expect(await printed(each, STATE)).toBe(KEPT);
  expect([oldTreesIn(world), warningsOf(world)]).toEqual([[], []]);
});

test('their conversion can be killed after any change that it makes to the disk', async () => {
  const world = new World(mainEngine);
  const { id } = await in020(world, (old) => old.snapshot());
  const box = world.box();
  await printed(box, WRECK);
  await box.release();
  // Each life gets one change further than the last, from whatever that one has left.
  const dying = (count) => `const files = (await import('node:fs/promises')).default;
    let left = ${count};
    for (const name of ['rename', 'rm']) {
      const real = files[name];
      files[name] = (...args) => real(...args).then(() => {
        if (/album|snapshots/.test(args.join()) && --left === 0) process.kill(process.pid, 'SIGKILL');
      });
    }
    (await import('node:module')).syncBuiltinESMExports();
    await supervisor.reap();`;
  let kills = 0;
  while ((await world.host(dying(kills + 1)).ended).signal === 'SIGKILL') {
    kills++;
    expect(await box.snapshots()).toMatchObject([{ id }]);
  }
  expect([kills > 3, oldTreesIn(world)]).toEqual([true, []]);
  await box.rollback(id);
  expect(await printed(box, STATE)).toBe(KEPT);
});

test("a snapshot of 0.2.0 has the work in the image's WORKDIR, which was on the container's own disk then", async () => {
  const image = deriveImage(mainEngine, mainEngine.images.dash, [
    'RUN mkdir /app && touch /app/a /app/b',
    'WORKDIR /app',
  ]);
  const [world, sandbox] = [new World(mainEngine), { image }];
  const backend = released.docker({ binary: mainEngine.binary });
  const old = released.createSupervisor({ ...world.options({ sandbox }), backend });
  const { id } = await printed(old.sandbox('key'), 'mv /app/a /app/mine')
    .then(() => old.sandbox('key').snapshot())
    .finally(() => old.close());

  const box = world.box(sandbox);
  expect(await printed(box, 'echo $(ls /app); rm /app/*')).toBe('b mine');
  await box.rollback(id);
  expect(await printed(box, 'echo $(ls /app)')).toBe('b mine');
  await box.stop();
  expect(await printed(box, 'echo $(ls /app)')).toBe('b mine');
});
