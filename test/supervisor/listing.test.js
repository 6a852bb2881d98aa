import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { printed } from '../support/inside.js';
import { engines, mainEngine, World } from '../support/world.js';

const fill = (path, mebibytes) => `head -c ${mebibytes * 2 ** 20} /dev/urandom >${path}`;

function inMebibytes({ complete, ...parts }) {
  const rounded = Object.entries(parts).map(([part, bytes]) => [part, Math.round(bytes / 2 ** 20)]);
  return { complete, ...Object.fromEntries(rounded) };
}

test.each(engines)(
  "a key's disk has its data, its container's own disk, snapshots and trash, on $id",
  async (engine) => {
    const world = new World(engine);
    const supervisor = world.supervisor();
    const box = supervisor.sandbox('key');
    await printed(box, fill('old', 8));
    await box.reset();
    expect(await supervisor.list()).toEqual([]);
    const [trashed] = await supervisor.list({ disk: true });
    expect(trashed).toMatchObject({ key: 'key', state: 'absent', data: null });
    expect(inMebibytes(trashed.disk)).toMatchObject({ bytes: 8, trash: 8, complete: true });

    await printed(box, fill('saved', 2));
    await box.snapshot();
    await printed(box, `${fill('later', 1)}; ${fill('/usr/bin/tool', 4)}`);
    const all = { bytes: 17, complete: true, data: 3, container: 4, snapshots: 2, trash: 8 };
    for (const each of [supervisor, world.supervisor({ backend: world.backend({ binary: engine.binary }) })])
      expect(inMebibytes((await each.list({ disk: true }))[0].disk)).toEqual(all);
  },
);

test('a plain list() asks for no size, one that the engine withholds is said to be missing, and trash keeps its name', async () => {
  const world = new World(mainEngine);
  const binary = world.faultyBinary('case "$*" in *--size*) echo "it broke" >&2; exit 1 ;; esac');
  const backend = world.backend({ binary });
  const [asked, { diskUse }] = [[], backend];
  backend.diskUse = (container, signal) => asked.push(container.name) && diskUse(container, signal);
  const supervisor = world.supervisor({ backend });
  await printed(supervisor.sandbox('key'), fill('file', 1));
  expect([(await supervisor.list())[0].disk, asked]).toEqual([undefined, []]);
  const [{ disk }] = await supervisor.list({ disk: true });
  expect(inMebibytes(disk)).toMatchObject({ bytes: 1, container: 0, complete: false });

  await supervisor.sandbox('key').reset();
  rmSync(world.stored('records')[0]);
  expect([await supervisor.keys(), await supervisor.list({ disk: true })]).toMatchObject([['key'], [{ key: 'key' }]]);
});
