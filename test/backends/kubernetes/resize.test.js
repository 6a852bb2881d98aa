import { writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { kubernetes } from '../../../dist/index.js';
import { keepingAlive } from '../../../dist/util/timing.js';
import { limitsInside, printed } from '../../support/inside.js';
import { admin, ClusterWorld, ROUTES } from './cluster-world.js';

const { signal } = new AbortController();

async function sandbox(world, options) {
  const box = world.box({ workspace: 'memory', ...options });
  await box.exec('echo installed >/installed');
  const [{ metadata }] = world.objects('pods');
  const resize = (limits, given) => {
    const backend = kubernetes(world.options({ backend: given }).backend);
    return keepingAlive(backend.find(metadata.name, signal).then((pod) => backend.resize(pod, limits, signal)));
  };
  return { box, resize };
}

test.each(ROUTES)('a running pod is given other limits, and nothing in it is killed (%s)', async (route) => {
  const { box, resize } = await sandbox(new ClusterWorld(route), { memoryMb: 300 });
  expect(await resize({ memoryMb: 0 })).toBe('unsupported');
  expect(await resize({ memoryMb: 1024, cpus: 0.5, pids: 100 })).toBe('applied');
  expect(await limitsInside(box)).toMatchObject({ memoryMb: 1024, cpus: 0.5 });
  expect(await resize({ cpus: 0 })).toMatchObject({ later: /no limit off/ });

  await printed(box, 'head -c 80000000 /dev/zero >/workspace/held');
  expect(await resize({ memoryMb: 64 })).toMatchObject({ later: /uses [\d.]+ MiB/ });
  expect(await resize({ memoryMb: 200 })).toBe('applied');
  expect(await limitsInside(box)).toMatchObject({ memoryMb: 200, cpus: 0.5 });
  expect(await box.exec('cat /installed')).toMatchObject({ stdout: 'installed\n', recreated: false });
});

test('an account that may not resize is told that the limits are fixed', async () => {
  const world = new ClusterWorld();
  const { resize } = await sandbox(world, { memoryMb: 300 });
  const name = world.profile;
  admin('create', 'serviceaccount', name);
  admin('create', 'role', name, '--verb=get,create', '--resource=pods,leases');
  admin(
    'create',
    'rolebinding',
    name,
    `--role=${name}`,
    `--serviceaccount=${world.options().backend.namespace}:${name}`,
  );
  onTestFinished(() => void admin('delete', 'serviceaccount,role,rolebinding', name));
  const kubeconfig = world.kubeconfig({ user: { token: admin('create', 'token', name) } });
  expect(await resize({ memoryMb: 300, cpus: 0 }, { kubeconfig })).toBe('applied');
  expect(await resize({ memoryMb: 400 }, { kubeconfig })).toBe('unsupported');
});

test('with no memoryMb and no default a pod has 4 GiB, and diskMb is watched', async () => {
  const world = new ClusterWorld();
  const box = world.box({ diskMb: 20 });
  expect(await limitsInside(box)).toMatchObject({ memoryMb: 4096 });
  expect(await box.exec('for n in $(seq 300); do head -c 1000000 /dev/zero >$n; done')).toMatchObject({
    exitCode: 137,
    limit: 'disk',
  });
  expect(await box.exec('rm ./*')).toMatchObject({ exitCode: 0, limit: null, recreated: false });
});

test("a namespace's default is what 'auto' comes to, and a call can name a user in a pod", async () => {
  const world = new ClusterWorld();
  const range = { limits: [{ type: 'Container', default: { memory: '3Gi' }, defaultRequest: { memory: '32Mi' } }] };
  const manifest = { apiVersion: 'v1', kind: 'LimitRange', metadata: { name: world.profile }, spec: range };
  writeFileSync(world.path('range'), JSON.stringify(manifest));
  admin('create', '--filename', world.path('range'));
  onTestFinished(() => void admin('delete', 'limitrange', world.profile));
  await expect.poll(() => admin('run', 'dry', '--image=none', '--dry-run=server', '--output=json')).toMatch(/3Gi/);
  const box = world.box();
  expect(await limitsInside(box)).toMatchObject({ memoryMb: 3072 });
  await printed(box, 'echo web:x:33:33::/tmp:/bin/sh >>/etc/passwd');
  expect(await printed(box, 'id -u', { user: 'web' })).toBe('33');
});
