import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startEngine, stopEngine } from '../../../fixtures/engines/engines.js';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { warningsOf } from '../../support/inside.js';
import { engines, World } from '../../support/world.js';

requirePrograms({ 'mkfs.xfs': 'xfsprogs' });

/** An engine of its own, whose storage is an XFS without project quotas, in a sparse file. */
function engineOnXfs(name) {
  const prepare = (dir) => {
    const [disk, data] = [join(dir, 'disk'), join(dir, 'data')];
    writeFileSync(disk, '');
    truncateSync(disk, 320 * 2 ** 20);
    mkdirSync(data);
    execFileSync('mkfs.xfs', ['-q', disk]);
    execFileSync('mount', ['-o', 'loop', disk, data]);
  };
  // Docker has quotas only on its classic storage.
  const engine = startEngine(name, { prepare, containerdStore: false });
  onTestFinished(() => stopEngine(engine));
  return engine;
}

test.each(engines)('on $name, a diskMb that XFS turns out not to enforce is watched', async ({ name }) => {
  const world = new World(engineOnXfs(name));
  const binary = world.faultyBinary('case "$*" in *--storage-opt=size=20m*) touch "$dir/tried" ;; esac');
  const supervisor = world.supervisor({ backend: world.backend({ binary }), sandbox: { diskMb: 20 } });
  expect(await supervisor.sandbox('key').exec('dd if=/dev/zero of=/fill bs=1M count=30')).toMatchObject({
    limit: 'disk',
  });
  expect(existsSync(join(world.dir, 'tried'))).toBe(true);
  expect(warningsOf(world)).toEqual([expect.stringContaining('more than diskMb')]);
  expect(await supervisor.list()).toMatchObject([{ unenforced: [] }]);
});
