import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { engineNamed, engines, mainEngine, PACKAGE_ROOT, World } from '../support/world.js';

function tagged(engine) {
  const world = new World(engine);
  const image = `localhost/${world.profile}:latest`;
  world.cli('tag', engine.images.bash, image);
  onTestFinished(() => void world.cli(...(engine.name === 'podman' ? ['untag', image] : ['rmi', '--force']), image));
  return { world, image, rebuild: () => world.cli('tag', engine.images.dash, image) };
}

const outdatedIn = async (supervisor) => (await supervisor.list()).map(({ outdated }) => outdated);

test.each([...engines, engineNamed('docker-20')])(
  'on $id, a sandbox whose tag was rebuilt is listed as outdated until it is stopped',
  async (engine) => {
    const { world, image, rebuild } = tagged(engine);
    const binary = world.faultyBinary('echo "$1 $2" >>"$dir/calls"');
    const supervisor = world.supervisor({ sandbox: { image }, backend: world.backend({ binary }) });
    const boxes = ['a', 'b'].map((key) => supervisor.sandbox(key));
    await Promise.all(boxes.map((box) => box.exec('true')));
    expect(await outdatedIn(supervisor)).toEqual([[], []]);

    rebuild();
    writeFileSync(join(world.dir, 'calls'), '');
    expect(await outdatedIn(supervisor)).toEqual([['image'], ['image']]);
    expect(readFileSync(join(world.dir, 'calls'), 'utf8').match(/^image inspect/gm)).toHaveLength(1);
    expect(await boxes[1].inspect()).toMatchObject({ outdated: ['image'] });
    const flags = [`--binary=${engine.binary}`, `--state-dir=${world.stateDir}`, `--profile=${world.profile}`];
    const cli = join(PACKAGE_ROOT, 'dist/cli/main.js');
    const { stdout } = await promisify(execFile)(process.execPath, [cli, 'ls', ...flags]);
    expect(stdout).toMatch(/OUTDATED\n.* image\n.* image\n/);

    await boxes[0].stop();
    await boxes[0].exec('true');
    expect(await outdatedIn(world.supervisor())).toEqual([[], ['image']]);
  },
);

test("a sandbox that was rolled back to a tag's former image is outdated, and not before the tag moves", async () => {
  const { world, image, rebuild } = tagged(mainEngine);
  const supervisor = world.supervisor({ sandbox: { image } });
  const box = supervisor.sandbox('key');
  await box.exec('true');
  await box.rollback((await box.snapshot()).id);
  await box.exec('true');
  expect(await outdatedIn(supervisor)).toEqual([[]]);
  rebuild();
  expect(await outdatedIn(supervisor)).toEqual([['image']]);
});
