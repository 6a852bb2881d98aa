import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { filesIn } from '../../support/chunks.js';
import { printed } from '../../support/inside.js';
import { ClusterWorld, cluster } from './cluster-world.js';

const STATE = 'echo $(cat file ~/note /etc/tool; ls /bin/vi; stat -c %u:%g file) $STEP';

/** On a Docker of its own. */
function exportFromDocker(world, file) {
  const root = new URL('../../../', import.meta.url);
  const program = `import { startEngine, stopEngine } from '${root}fixtures/engines/engines.js';
    import { createSupervisor, docker } from '${root}dist/index.js';
    const engine = startEngine('docker');
    try {
      const options = { stateDir: '${world.path('docker')}', sandbox: { image: engine.images.bash }, reaper: false };
      const supervisor = createSupervisor({ ...options, backend: docker({ binary: engine.binary }) });
      const box = supervisor.sandbox('key');
      await box.exec('echo 1 >file; chown 33:34 file; echo 2 >~/note; echo 3 >/etc/tool; rm /bin/vi; export STEP=4');
      await box.export('${file}');
      await box.destroy();
      await supervisor.close();
    } finally {
      stopEngine(engine);
    }`;
  execFileSync(process.execPath, ['--input-type=module', '--eval', program], { stdio: 'pipe' });
}

test.runIf(cluster.private)('a sandbox exported from Docker has its files, installs and shell state here', async () => {
  const world = new ClusterWorld();
  const [file, snapshotDir] = [world.path('archive'), world.path('snapshots')];
  exportFromDocker(world, file);
  await world.supervisor({ snapshotDir }).sandbox('key').import(file);
  // The claim says where its files wait, so this replica needs no snapshotDir.
  const box = world.box();
  expect(await printed(box, STATE)).toBe('1 2 3 33:34 4');
  // Every pod with the default `pids` has this one.
  expect(world.reasonsOf('warning')).toEqual([expect.stringContaining("can't enforce pids")]);
  await world.supervisor({ snapshotDir }).sandbox('key').destroy();
  expect(filesIn(snapshotDir)).toEqual([]);
});

test.runIf(cluster.private)(
  "packing removes a claim, unless that has the WORKDIR of the key's earlier image",
  async () => {
    const world = new ClusterWorld();
    const options = { snapshotDir: world.path('snapshots') };
    const boxOf = (image) => world.supervisor(options).sandbox('key', { image });
    const claimAfterPacking = async (box) => {
      await box.release();
      expect((await world.supervisor({ ...options, retention: { removeMs: 0 } }).reap()).errors).toEqual([]);
      return claimName();
    };
    const claimName = () =>
      world.objects('persistentvolumeclaims').find(({ metadata }) => !metadata.deletionTimestamp).metadata.name;
    const [app, other] = [boxOf(cluster.images.workdir), boxOf(cluster.images.bash)];
    await printed(app, 'echo mine >/app/new');
    const first = claimName();
    const second = await claimAfterPacking(app);
    expect([second === first, await printed(app, 'cat /app/new')]).toEqual([false, 'mine']);
    await app.stop();
    await printed(other, 'touch file');
    expect([await claimAfterPacking(other), await printed(app, 'cat /app/new')]).toEqual([second, 'mine']);
  },
);
