import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { kubernetes } from '../../../dist/index.js';
import { shareOf } from '../../support/suites.js';
import { failureOf } from '../../support/world.js';
import { admin, ClusterWorld, cluster, NO_RETENTION, ROUTES, SHORT_LEASE } from './cluster-world.js';

const DAY = 86_400_000;
const SLOWLY = { interval: 1000, timeout: 120_000 };
const phases = (world) => world.objects('pods').map(({ status }) => status.phase);

test("two hosts with no shared disk race for a key and get one pod, and one's stop ends the other's command", async () => {
  const world = new ClusterWorld();
  const [first, second] = [world.host(), world.host()];
  await Promise.all([first.box('exec', 'touch first'), second.box('exec', 'touch second')]);
  expect([world.objects('pods').length, world.objects('pvc').length]).toEqual([1, 1]);
  const [{ holders }] = await first.supervisor('list');
  expect(holders.map(({ pid }) => pid).sort()).toEqual([first.child.pid, second.child.pid].sort());

  const command = first.box('exec', 'touch begun; sleep 600');
  await expect.poll(async () => (await second.box('exec', 'echo *')).stdout).toBe('begun first second\n');
  expect(await second.box('stop')).toEqual({ commandsKilled: 1, jobsKilled: 0, container: 'removed', data: 'kept' });
  expect(world.objects('pods')).toEqual([]);
  expect(await command).toMatchObject({ outcome: 'lost', exitCode: null });
  expect(readdirSync(world.dir).filter((name) => name.startsWith('state'))).toEqual([]);
});

test('disk data survives a stop, and comes back on another host after a reset and a restore', async () => {
  const world = new ClusterWorld();
  const [first, second] = [world.host(), world.host()];
  await first.box('exec', 'echo work >file; echo home >~/file');
  await first.box('stop');
  expect((await second.box('exec', 'cat file ~/file')).stdout).toBe('work\nhome\n');

  expect(await second.box('reset')).toMatchObject({ container: 'removed', data: 'trashed' });
  expect(world.objects('pvc').map(({ metadata }) => metadata.labels['sandkeeper.role'])).toEqual(['trash']);
  expect(await first.supervisor('reap')).toEqual({ actions: [], errors: [] });
  expect(await first.box('restore')).toMatchObject({ restored: true });
  expect((await first.box('exec', 'cat file ~/file')).stdout).toBe('work\nhome\n');
});

test('a restore passes over a claim that holds no file, and any claim in the trash can be chosen', async () => {
  const world = new ClusterWorld();
  const supervisor = world.supervisor({ retention: { trashMs: 90 * DAY } });
  const box = supervisor.sandbox('key');
  await box.exec('echo old >file');
  await box.reset();
  await box.exec('true');
  await box.reset();
  expect(await box.restore()).toMatchObject({ restored: true });
  expect((await box.exec('cat file')).stdout).toBe('old\n');

  const entries = await supervisor.trash('key');
  expect(entries).toMatchObject([{ key: 'key', reason: 'reset', bytes: null }]);
  await expect(box.restore()).rejects.toMatchObject({ code: 'FILE_ERROR' });
  expect(await box.restore({ id: entries[0].id })).toMatchObject({ restored: true, data: 'trashed' });
  expect(await supervisor.trash()).toMatchObject([{ reason: 'restore' }]);

  // The claim carries the retention, even without the key's record.
  const [{ metadata }] = world.objects('pvc', 'sandkeeper.role=trash');
  admin('label', 'pvc', metadata.name, '--overwrite', `sandkeeper.trashed-at=${Date.now() - 8 * DAY}`);
  admin('delete', 'lease', world.objects('leases', 'sandkeeper.role=record')[0].metadata.name);
  expect((await world.supervisor().reap()).actions).toMatchObject([{ action: 'adopt' }]);
});

test('a session pod ends when its owner is SIGKILLed, and its objects go at the next sweep', async () => {
  const world = new ClusterWorld();
  const sandbox = { lifetime: 'session', workspace: 'memory', env: { TOKEN: 'value' }, network: false };
  const owner = world.host({ sandbox, backend: SHORT_LEASE });
  await owner.box('exec', 'sleep 600 &');
  const companions = () => world.objects('secrets,networkpolicies').map(({ kind }) => kind);
  expect(companions()).toEqual(['Secret', 'NetworkPolicy', 'NetworkPolicy']);
  owner.child.kill('SIGKILL');
  await expect.poll(() => phases(world), SLOWLY).toEqual(['Succeeded']);

  expect((await world.supervisor().reap()).errors).toEqual([]);
  expect(phases(world)).toEqual([]);
  await expect.poll(companions, SLOWLY).toEqual([]);
});

test('SIGTERM removes a session pod and the Lease of its owner, and leaves a persistent pod running', async () => {
  const world = new ClusterWorld();
  const persistent = world.host();
  const session = world.host({ sandbox: { lifetime: 'session', workspace: 'memory' } });
  await session.box('exec', 'true');
  await persistent.box('exec', 'true');
  expect(phases(world)).toEqual(['Running', 'Running']);
  for (const { child, ended } of [session, persistent]) {
    child.kill('SIGTERM');
    expect(await ended).toEqual([null, 'SIGTERM']);
  }
  const summary = ({ metadata, status }) => [metadata.labels['sandkeeper.lifetime'], status.phase];
  expect(world.objects('pods').map(summary)).toEqual([['persistent', 'Running']]);
  expect(world.objects('leases', 'sandkeeper.role=owner')).toEqual([]);
});

test.each(ROUTES)('an exit in the middle of a reset finishes it (%s)', async (route) => {
  const world = new ClusterWorld(route);
  // The reset's first call hangs; the exit handler's calls go through.
  const backend = await world.faulty({
    shell: 'if [ -e "$dir/trap" ] && rm "$dir/trap"; then exec sleep 600; fi',
    intercept: (_, { pass }) => (existsSync(world.path('trap')) ? rmSync(world.path('trap')) : pass()),
  });
  const host = world.host({ backend });
  await host.box('exec', 'touch file');
  writeFileSync(join(world.dir, 'trap'), '');
  void host.box('reset');
  await expect.poll(() => readdirSync(world.dir)).not.toContain('trap');
  host.child.kill('SIGTERM');
  await host.ended;
  expect([phases(world), world.objects('pvc', 'sandkeeper.role=trash').length]).toEqual([[], 1]);
});

test("replicas whose clocks are days apart keep a live holder's sandbox, and take a dead one's", async () => {
  const world = new ClusterWorld();
  const holder = world.host({ skewMs: -40 * DAY, backend: { leaseMs: 20_000 } });
  const sweeper = world.host({ skewMs: 40 * DAY, retention: NO_RETENTION });
  await holder.box('exec', 'true');
  expect(await sweeper.supervisor('reap')).toEqual({ actions: [], errors: [] });
  await holder.box('release');
  expect(await world.host({ skewMs: 40 * DAY }).supervisor('reap')).toEqual({ actions: [], errors: [] });

  await holder.box('exec', 'true');
  holder.child.kill('SIGKILL');
  const lagging = world.host({ skewMs: -80 * DAY, retention: NO_RETENTION });
  const sweep = async () => (await lagging.supervisor('reap')).actions.map(({ action }) => action);
  await expect.poll(sweep, SLOWLY).toContain('remove-container');
  expect(phases(world)).toEqual([]);
});

test('a host that is killed while it creates a pod blocks its key only until its Lease runs out', async () => {
  const world = new ClusterWorld();
  const doomed = world.host({ backend: { ...SHORT_LEASE, nodeSelector: { 'sandkeeper.test/no-such': 'node' } } });
  void doomed.box('exec', 'true');
  await expect.poll(() => phases(world), SLOWLY).toEqual(['Pending']);
  doomed.child.kill('SIGKILL');
  expect((await world.box().exec('echo free')).stdout).toBe('free\n');
  expect([phases(world), world.objects('pvc').length]).toEqual([['Running'], 1]);
});

/** A replica that is suspended, once, when its fault calls `suspend`. */
async function suspendedHost(world, { shell, intercept }, options) {
  const suspend = () => {
    if (existsSync(world.path('suspended'))) return false;
    writeFileSync(world.path('suspended'), '');
    return host.child.kill('SIGSTOP');
  };
  const fault = await world.faulty({
    shell: `suspend() { mkdir "$dir/suspended" 2>/dev/null && kill -s STOP $PPID; }\n${shell}`,
    intercept: (request, { pass }) => intercept(request, { pass, suspend }),
  });
  const host = world.host({ ...options, backend: { leaseMs: 3000, ...fault } });
  const wake = () => host.child.kill('SIGCONT');
  onTestFinished(wake);
  return { ...host, wake, untilSuspended: () => expect.poll(() => readdirSync(world.dir)).toContain('suspended') };
}

test.each(ROUTES)(
  'a creator that has lost its lock does not roll back a sandbox that another has used since (%s)',
  async (route) => {
    const world = new ClusterWorld(route);
    const creator = await suspendedHost(world, {
      shell: 'case "$*" in *watch=1*) suspend && exec sleep 600; esac',
      intercept: ({ url }, { pass, suspend }) => (url.includes('watch=1') && suspend()) || pass(),
    });
    const failure = failureOf(creator.box('exec', 'true'));
    await creator.untilSuspended();
    await expect.poll(() => phases(world), SLOWLY).toEqual(['Running']);
    const box = world.box();
    await box.exec('echo work >file');

    creator.wake();
    expect((await failure).code).toBe('ENGINE_UNAVAILABLE');
    expect(await box.exec('cat file')).toMatchObject({ stdout: 'work\n', recreated: false });
  },
);

const CALLS_BY_ROUTE = ROUTES.flatMap((route) => ['release', 'stop'].map((call) => [call, route]));

// The first and the last have each call and each route.
test.each(shareOf(CALLS_BY_ROUTE, 0, 3))(
  'a sweep that has lost its lock leaves a key that was due after %s(), and is in use again (%s)',
  async (call, route) => {
    const world = new ClusterWorld(route);
    const box = world.box();
    await box.exec('echo work >file');
    await box[call]();
    // Its first look at the key is for the lock. The second finds that nobody holds the key.
    const shell = `case "$*" in *key.sandkeeper*)
      mkdir "$dir/looked" 2>/dev/null || { ${cluster.binary} "$@"; suspend; exit 0; }; esac`;
    let looks = 0;
    const intercept = ({ url }, { pass, suspend }) => {
      if (url.includes('key.sandkeeper') && ++looks === 2) suspend();
      pass();
    };
    const sweeper = await suspendedHost(world, { shell, intercept }, { retention: NO_RETENTION });
    const sweep = sweeper.supervisor('reap');
    await sweeper.untilSuspended();
    await box.exec('true');

    sweeper.wake();
    expect((await sweep).actions).toEqual([]);
    expect([phases(world), world.objects('pvc', 'sandkeeper.role=data').length]).toEqual([['Running'], 1]);
    expect(await box.exec('cat file')).toMatchObject({ stdout: 'work\n', recreated: false });
  },
);

test('a claim that was due is not deleted once it has been restored and reset again', async () => {
  const world = new ClusterWorld();
  const box = world.box();
  await box.exec('echo work >file');
  await box.reset();
  const [{ metadata }] = world.objects('pvc');
  admin('label', 'pvc', metadata.name, '--overwrite', `sandkeeper.trashed-at=${Date.now() - 8 * DAY}`);
  const store = kubernetes(world.options().backend).createStore({ profile: world.profile, owner: '1-a' });
  const { signal } = new AbortController();
  const [due] = await store.listTrash(signal);

  await box.restore();
  await box.reset();
  await store.deleteTrash(due, undefined, signal);
  expect(await box.restore()).toMatchObject({ restored: true });
  expect((await box.exec('cat file')).stdout).toBe('work\n');
});

test('a holder whose Lease is deleted puts it back with its holds', async () => {
  const world = new ClusterWorld();
  await world.box({ workspace: 'memory' }, SHORT_LEASE).exec('true');
  admin('delete', 'lease', world.objects('leases', 'sandkeeper.role=owner')[0].metadata.name, '--wait=false');
  const observer = world.supervisor();
  await expect.poll(async () => (await observer.list())[0].holders.length, SLOWLY).toBe(1);
});

test('one of several replicas sweeps in each interval', async () => {
  const world = new ClusterWorld();
  const { backend } = world.options();
  const stores = [1, 2, 3, 4].map((number) =>
    kubernetes(backend).createStore({
      profile: world.profile,
      stateDir: world.dir,
      owner: `${number}-${world.profile}`,
    }),
  );
  const { signal } = new AbortController();
  let sweeps = 0;
  const round = (intervalMs, some) =>
    Promise.all(some.map((store) => store.sweepIfDue(intervalMs, async () => void sweeps++, signal)));
  // All who meet at the lock may back off; none of them sweeps twice.
  await expect.poll(() => round(DAY, stores).then(() => sweeps)).toBeGreaterThan(0);
  await round(DAY, stores);
  expect(sweeps).toBe(1);
  await expect.poll(() => round(1, stores.slice(0, 1)).then(() => sweeps)).toBe(2);
  await Promise.all(stores.map((store) => store.close(true, signal)));
});
