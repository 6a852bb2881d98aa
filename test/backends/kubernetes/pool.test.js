import { expect, test } from 'vitest';
import { printed } from '../../support/inside.js';
import { admin, ClusterWorld, SHORT_LEASE } from './cluster-world.js';

const SLOWLY = { interval: 1000, timeout: 120_000 };
const POOL = { pool: { size: 1 } };

const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);
const sparesIn = (world, kinds = 'pods') => namesOf(world.objects(kinds, 'sandkeeper.spare-of'));
const podsOfKey = (world) => namesOf(world.objects('pods', 'sandkeeper.key=key'));

test("a spare that a key took is that key's pod and claim for every replica, with or without its record", async () => {
  const world = new ClusterWorld();
  const sandbox = { env: { NAME: 'value' } };
  const [pooled, plain] = [world.supervisor({ ...POOL, sandbox }), world.supervisor({ sandbox })];
  await pooled.warm();
  const [spare] = sparesIn(world);
  expect([await plain.list(), await plain.reap()]).toEqual([[], { actions: [], errors: [] }]);

  await printed(pooled.sandbox('key'), 'echo $NAME >file; touch /installed');
  expect(await plain.list()).toMatchObject([{ key: 'key', state: 'running', container: spare }]);
  await pooled.warm();
  expect(await pooled.close()).toEqual({ unfinished: [] });
  await expect.poll(() => sparesIn(world, 'pods,pvc'), SLOWLY).toEqual([]);

  admin('delete', 'lease', ...namesOf(world.objects('leases', 'sandkeeper.role=record')));
  const box = plain.sandbox('key');
  expect(await box.exec('cat file /installed')).toMatchObject({ stdout: 'value\n', exitCode: 0, recreated: false });
  expect(podsOfKey(world)).toEqual([spare]);
  expect(await box.reset()).toMatchObject({ container: 'removed', data: 'trashed' });
  expect(await box.restore()).toMatchObject({ restored: true });
  expect(await printed(box, 'cat file')).toBe('value');
});

test('two replicas with pools race for a key and get one pod, and their exits leave it and no spare', async () => {
  const world = new ClusterWorld();
  const hosts = [world.host(POOL), world.host(POOL)];
  await Promise.all(hosts.map((host) => host.supervisor('warm')));
  const spares = sparesIn(world);
  await Promise.all(hosts.map((host, index) => host.box('exec', `touch ${index}`)));
  const pods = podsOfKey(world);
  expect([spares.length, pods.length, spares.includes(pods[0])]).toEqual([2, 1, true]);
  expect(world.objects('pvc', 'sandkeeper.role=data')).toHaveLength(1);

  await Promise.all(hosts.map((host) => host.supervisor('warm')));
  for (const { child } of hosts) child.kill('SIGTERM');
  await Promise.all(hosts.map(({ ended }) => ended));
  await expect.poll(() => sparesIn(world, 'pods,pvc'), SLOWLY).toEqual([]);
  expect(await world.box().exec('echo *')).toMatchObject({ stdout: '0 1\n', recreated: false });
});

test("a killed host's spare ends by itself, and a sweep removes its spares and leaves the one that a key took", async () => {
  const world = new ClusterWorld();
  const host = world.host({ ...POOL, backend: SHORT_LEASE });
  const inMemory = world.host({ ...POOL, backend: SHORT_LEASE, sandbox: { workspace: 'memory' } });
  await Promise.all([host.supervisor('warm'), inMemory.supervisor('warm')]);
  const spares = sparesIn(world);
  await host.box('exec', 'echo kept >file');
  await host.supervisor('warm');
  expect([spares.includes(podsOfKey(world)[0]), sparesIn(world, 'pvc').length]).toEqual([true, 1]);
  for (const { child } of [host, inMemory]) child.kill('SIGKILL');

  const onDisk = () =>
    world.objects('pods', 'sandkeeper.spare-of', 'sandkeeper.data').map(({ status }) => status.phase);
  await expect.poll(onDisk, SLOWLY).toEqual(['Succeeded']);
  const survivor = world.supervisor();
  await expect.poll(() => survivor.reap().then(() => sparesIn(world, 'pods,pvc')), SLOWLY).toEqual([]);
  expect(await survivor.sandbox('key').exec('cat file')).toMatchObject({ stdout: 'kept\n', recreated: false });
});

test("a host that is killed between taking a spare's pod and its claim leaves a key that works, and no claim", async () => {
  const world = new ClusterWorld();
  const intercept = ({ method, url }, { pass }) =>
    method === 'PATCH' && url.includes('persistentvolumeclaims') ? host.child.kill('SIGKILL') : pass();
  const host = world.host({ ...POOL, backend: { ...SHORT_LEASE, ...(await world.faulty({ intercept })) } });
  await host.supervisor('warm');
  const spares = sparesIn(world);
  void host.box('exec', 'true');
  await host.ended;
  expect(podsOfKey(world)).toEqual(spares);

  const survivor = world.supervisor();
  await printed(survivor.sandbox('key'), 'echo kept >file');
  await expect.poll(() => survivor.reap().then(() => sparesIn(world, 'pods,pvc')), SLOWLY).toEqual([]);
  expect([await printed(survivor.sandbox('key'), 'cat file'), world.objects('pvc').length]).toEqual(['kept', 1]);
});
