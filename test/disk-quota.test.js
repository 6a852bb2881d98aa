import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, mkdtempSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { importImage, stopEngine } from '../fixtures/engines.js';
import { requirePrograms } from '../fixtures/packages.js';
import { warningsOf } from './support/inside.js';
import { engines, PACKAGE_ROOT, World } from './support/world.js';

requirePrograms({ 'mkfs.xfs': 'xfsprogs' });

/** An engine of its own, whose storage is an XFS in a sparse file. */
function engineOnXfs(name, mountOptions) {
  const dir = mkdtempSync('/tmp/sk-');
  const [disk, data] = [join(dir, 'disk'), join(dir, 'data')];
  const engine = { name, dir, private: true, binary: join(dir, name), images: {} };
  chmodSync(dir, 0o755);
  // With a log, the folder counts as an engine's, and is unmounted and deleted however far we get.
  for (const file of [disk, join(dir, 'log')]) writeFileSync(file, '');
  onTestFinished(() => stopEngine(engine));
  truncateSync(disk, 320 * 2 ** 20);
  mkdirSync(data);
  execFileSync('mkfs.xfs', ['-q', disk]);
  execFileSync('mount', ['-o', mountOptions, disk, data]);
  execFileSync(join(PACKAGE_ROOT, 'fixtures/engine.sh'), ['up', name, dir]);
  engine.images.bash = importImage(engine, 'localhost/sandkeeper-bash:1');
  return engine;
}

describe.each(engines)('on $name', ({ name }) => {
  async function overfill(mountOptions) {
    const world = new World(engineOnXfs(name, mountOptions));
    const supervisor = world.supervisor({ sandbox: { diskMb: 20 } });
    const { stderr } = await supervisor.sandbox('key').exec('dd if=/dev/zero of=/fill bs=1M count=30');
    const [{ unenforced }] = await supervisor.list();
    return { isFull: /No space left|quota exceeded/i.test(stderr), unenforced, warnings: warningsOf(world) };
  }

  test('diskMb bites on XFS with project quotas', async () => {
    expect(await overfill('loop,pquota')).toEqual({ isFull: true, unenforced: [], warnings: [] });
  });

  test('without project quotas, it is reported as not enforced', async () => {
    const warnings = [expect.stringContaining("can't enforce diskMb")];
    expect(await overfill('loop')).toEqual({ isFull: false, unenforced: ['diskMb'], warnings });
  });
});
