import { expect, onTestFinished, test } from 'vitest';
import { kubernetes } from '../../../dist/index.js';
import { described } from '../../support/describing.js';
import { importRelease, releaseFolder } from '../../upgrade/release.js';
import { ClusterWorld, cluster } from './cluster-world.js';

const VERSIONS = ['0.1.0', '0.2.0'];
// Here, since building them may take longer than a test is given.
VERSIONS.forEach(releaseFolder);

test.each(VERSIONS)('a pod of %s shows its options, but for those in its Secret', async (version) => {
  const world = new ClusterWorld();
  const released = await importRelease(version);
  const shown = {
    ...{ image: cluster.images.bash, lifetime: 'persistent', workspace: 'memory', entrypoint: 'auto' },
    ...{ cpus: 1, memoryMb: 1024, diskMb: 500, pids: 100, shmMb: 16, user: '1234:99', network: false },
    ...(version !== '0.1.0' && { tmpMb: 30 }),
    labels: { team: 'blue, "green"' },
  };
  const { backend, ...options } = world.options({ sandbox: { ...shown, env: { A: 'b' } } });
  const { kubeconfig, context, namespace, binary } = cluster;
  const old = released.createSupervisor({
    ...options,
    backend: released.kubernetes({ kubeconfig, context, namespace, binary }),
  });
  onTestFinished(() => old.close());
  await old.sandbox('key').exec('true');

  const today = kubernetes(backend);
  const { salt } = today.createStore({ profile: world.profile }).identity();
  const checked = await described(today, world.objects('pods')[0].metadata.name, salt);
  expect(checked).toEqual(shown);
});
