import { statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { deriveImage } from '../../fixtures/images/images.js';
import { printed } from '../support/inside.js';
import { mainEngine, World } from '../support/world.js';
import { importRelease } from './release.js';

let released;
beforeAll(async () => {
  released = await importRelease('0.2.0');
}, 900_000);

test('a snapshot of 0.2.0 shares its files with the next, forks and rolls back', async () => {
  const [world, sandbox] = [new World(mainEngine), { image: mainEngine.images.debian }];
  const backend = released.docker({ binary: mainEngine.binary });
  const old = released.createSupervisor({ ...world.options({ sandbox }), backend });
  const work = 'echo kept >note; ln note twin; echo installed >/etc/tool; rm /usr/bin/less; export STEP=saved';
  const first = await printed(old.sandbox('key'), work)
    .then(() => old.sandbox('key').snapshot())
    .finally(() => old.close());

  const box = world.box(sandbox);
  const second = await box.snapshot();
  const inodeIn = ({ id }) => statSync(join(world.stored('data')[0], 'snapshots/trees', id, 'workspace/note')).ino;
  expect(inodeIn(second)).toBe(inodeIn(first));

  await printed(box, 'rm note /etc/tool; touch /usr/bin/less; STEP=wrecked');
  const fork = await box.fork('fork', { from: first.id });
  await box.rollback(first.id);
  const state = 'echo $(cat note /etc/tool; stat -c %h twin; ls /usr/bin/less) $STEP';
  for (const each of [box, fork]) expect(await printed(each, state)).toBe('kept installed 2 saved');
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
});
