import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  actionsOf,
  killHost,
  leaveSandbox,
  removeByHand,
  storedFiles,
  ZERO_RETENTION,
} from '../../support/retention.js';
import { engineNamed, engines, failureOf, mainEngine, World } from '../../support/world.js';

const ONE = { pool: { size: 1 } };
const isSpare = ({ name }) => name.startsWith('sandkeeper-spare-');
const sparesIn = (world) => world.containers().filter(isSpare);
const takenIn = (world) => world.containers().filter((container) => !isSpare(container));
const poolFiles = (world) => [...world.stored('spares'), ...world.stored('taken')];

/** A key that has taken a spare, whose supervisor has since closed. */
async function leaveTaken(world, options) {
  const supervisor = world.supervisor({ ...ONE, ...options });
  await supervisor.warm();
  const [spare] = sparesIn(world);
  await supervisor.sandbox('key').exec('echo kept >file; echo installed >/installed');
  expect(await supervisor.close()).toEqual({ unfinished: [] });
  expect(world.containers()).toMatchObject([{ id: spare.id }]);
  return spare;
}

describe.each(engines)('on $id', (engine) => {
  test('a spare that a key took sleeps, wakes and is reset as any of its containers, by a process with no pool', async () => {
    const world = new World(engine);
    const { id } = await leaveTaken(world, { retention: { sleepMs: 0 } });
    await expect.poll(() => world.states()).toEqual(['exited']);
    const supervisor = world.supervisor();
    expect(await supervisor.list()).toMatchObject([
      { key: 'key', state: 'sleeping', data: realpathSync(world.stored('data')[0]) },
    ]);

    const box = supervisor.sandbox('key');
    expect(await box.exec('cat file /installed; echo again >file')).toMatchObject({
      stdout: 'kept\ninstalled\n',
      recreated: false,
    });
    expect([world.containers(), storedFiles(world, 'data')]).toMatchObject([[{ id }], ['again\n']]);
    expect(await world.box().reset()).toMatchObject({ container: 'removed', data: 'trashed' });
    expect([world.containers(), poolFiles(world), storedFiles(world, 'trash')]).toEqual([[], [], ['again\n']]);
  });

  test('no spare outlives its host, SIGKILL included, and the one that was taken stays', async () => {
    const world = new World(engine);
    const body = `await supervisor.warm(); await supervisor.sandbox('key').spawn('sleep 900'); await supervisor.warm();
      say('ready'); await heard();`;
    const host = world.host(body, { pool: { size: 2 } });
    await host.hears('ready');
    expect([sparesIn(world).length, takenIn(world).length]).toEqual([2, 1]);
    await killHost(host);
    await expect.poll(() => sparesIn(world)).toEqual([]);
    expect(world.processes()).toContain('sleep 900');
    await world.supervisor().reap();
    expect(poolFiles(world)).toHaveLength(2);
  });
});

test('new keys take spares, each its own, and the pool refills without showing in list()', async () => {
  const world = new World(mainEngine);
  const supervisor = world.supervisor({ pool: { size: 2 }, sandbox: { image: mainEngine.images.debianProject } });
  await supervisor.warm();
  const spares = sparesIn(world).map(({ id }) => id.slice(0, 12));
  expect([spares.length, await supervisor.list(), await supervisor.stopAll()]).toEqual([2, [], []]);

  const keys = ['a', 'b', 'c'];
  const results = await Promise.all(
    keys.map((key) => supervisor.sandbox(key).exec(`touch ${key}; hostname; cat README; ls [abc]`)),
  );
  const lines = results.map(({ stdout }) => stdout.trim().split('\n'));
  expect(lines.map(([, ...rest]) => rest)).toEqual(keys.map((key) => ['from the image', key]));
  expect(
    lines
      .map(([hostname]) => hostname)
      .filter((name) => spares.includes(name))
      .sort(),
  ).toEqual(spares.sort());
  await expect.poll(() => sparesIn(world).map(({ state }) => state)).toEqual(['running', 'running']);
  expect((await supervisor.list()).map(({ key }) => key)).toEqual(keys);
  const together = keys.flatMap((key) => [1, 2].map(() => supervisor.sandbox(key).exec('sleep 1')));
  expect((await Promise.all(together)).map(({ exitCode }) => exitCode)).toEqual(Array(6).fill(0));
});

test('a key that no spare fits, for its settings or its data, is created as usual', async () => {
  const world = new World(mainEngine);
  await leaveSandbox(world);
  const supervisor = world.supervisor(ONE);
  await Promise.all([supervisor.sandbox('key').stop(), supervisor.warm()]);
  const spares = sparesIn(world);
  expect((await supervisor.sandbox('key').exec('cat file')).stdout).toBe('kept\n');
  expect((await supervisor.sandbox('offline', { network: false }).exec('ls /sys/class/net')).stdout).not.toContain(
    'eth',
  );
  expect(sparesIn(world)).toEqual(spares);
});

test('eight pooled processes that race for one key get one container, and leave no spare', async () => {
  const world = new World(mainEngine);
  const body = (n) => `await supervisor.warm(); say('ready'); await heard();
    say((await supervisor.sandbox('key').exec('touch ${n}; hostname')).stdout.trim());`;
  const hosts = Array.from({ length: 8 }, (_, n) => world.host(body(n), { ...ONE, shutdownMs: 120_000 }));
  await Promise.all(hosts.map((host) => host.hears('ready')));
  const spares = sparesIn(world).map(({ id }) => id);
  for (const host of hosts) host.child.stdin.end('\n');
  await Promise.all(hosts.map(({ ended }) => ended));
  const [only, ...others] = world.containers();
  expect([others, spares.includes(only.id)]).toEqual([[], true]);
  expect(hosts.map(({ said }) => said[1])).toEqual(Array(8).fill(only.id.slice(0, 12)));
  expect((await world.box().exec('echo *')).stdout).toBe('0 1 2 3 4 5 6 7\n');
});

test.each(['disk', 'memory'])(
  "a session's spare with a %s workspace is stopped by key from another process",
  async (workspace) => {
    const world = new World(mainEngine);
    const supervisor = world.supervisor({ ...ONE, sandbox: { lifetime: 'session', workspace } });
    await supervisor.warm();
    const [{ id }] = sparesIn(world);
    await supervisor.sandbox('key').spawn('sleep 900');
    expect(takenIn(world)).toMatchObject([{ id }]);
    expect(await world.box().stop()).toMatchObject({ container: 'removed', jobsKilled: 1 });
    await supervisor.close();
    expect([world.containers(), poolFiles(world)]).toEqual([[], []]);
  },
);

test('a stop() that is the last thing a process does removes a spare that was taken', async () => {
  const world = new World(mainEngine);
  await leaveTaken(world);
  await world.host("supervisor.sandbox('key').stop(); process.exit(0);", { shutdownMs: 120_000 }).ended;
  expect(world.containers()).toEqual([]);
});

test('a host that exits removes its spares itself, and leaves no process that goes on trying', async () => {
  const world = new World(mainEngine);
  const binary = world.faultyBinary('case "$*" in rm*sandkeeper-spare-*) touch "$dir/tried" ;; esac');
  const host = world.host('await supervisor.warm(); process.exit(0);', { ...ONE, binary, shutdownMs: 120_000 });
  await host.ended;
  const watcher = () => spawnSync('pgrep', ['-f', `sandkeeper-death-watch ${binary}`]).status === 0;
  await expect.poll(watcher).toBe(false);
  expect([world.containers(), existsSync(join(world.dir, 'tried'))]).toEqual([[], false]);
});

test('the reaper removes a spare that was taken, and then its data', async () => {
  const world = new World(mainEngine);
  await leaveTaken(world);
  const report = await world.supervisor({ retention: ZERO_RETENTION }).reap();
  expect(actionsOf(report)).toEqual(['key delete-trash', 'key forget', 'key remove-container', 'key trash-data']);
  expect([world.containers(), poolFiles(world), world.stored('data')]).toEqual([[], [], []]);
});

test('a spare wakes though its taker died before it had linked the folder', async () => {
  const world = new World(mainEngine);
  const { id } = await leaveTaken(world);
  rmSync(world.stored('spares')[0]);
  world.cli('kill', id);
  expect(await world.box().exec('cat file /installed')).toMatchObject({
    stdout: 'kept\ninstalled\n',
    recreated: false,
  });
});

test("a dead host's spare that nothing removed is the reaper's, and a live host's is not", async () => {
  const world = new World(mainEngine);
  const host = world.host(`const watchForDeath = () => ({ async update() {}, end() {} });
    const unwatched = { ...backend({ binary: '${mainEngine.binary}' }), spares: { watchForDeath } };
    await makeSupervisor({ pool: { size: 1 }, backend: unwatched }).warm(); say('ready'); await heard();`);
  await host.hears('ready');
  const sweeper = world.supervisor({ retention: ZERO_RETENTION });
  expect(await sweeper.reap()).toEqual({ actions: [], errors: [] });
  await killHost(host);
  await expect.poll(() => world.states()).toEqual(['exited']);
  expect(actionsOf(await sweeper.reap())).toEqual(['spare remove-leftover']);
  expect([world.containers(), poolFiles(world)]).toEqual([[], []]);
});

test('a spare that is lost is replaced, and a rename that fails costs the key nothing but that call', async () => {
  const world = new World(mainEngine);
  let fails = true;
  const backend = world.backend();
  const { rename } = backend.spares;
  backend.spares.rename = (...args) => (fails ? Promise.reject(new Error('injected')) : rename(...args));
  const supervisor = world.supervisor({ ...ONE, backend });
  await supervisor.warm();
  const [lost] = sparesIn(world);
  removeByHand(world, lost.id);
  await expect.poll(() => world.states()).toEqual(['running']);
  await supervisor.warm();

  const box = supervisor.sandbox('key');
  expect((await failureOf(box.exec('true'))).message).toBe('injected');
  expect([takenIn(world), world.stored('records'), world.stored('taken')]).toEqual([[], [], []]);
  fails = false;
  expect(await box.exec('true')).toMatchObject({ exitCode: 0, recreated: false });
});

test('warm() says why the pool cannot fill, and leaves nothing', async () => {
  const world = new World(mainEngine);
  const supervisor = world.supervisor({ ...ONE, sandbox: { image: 'localhost/none:1', pull: 'never' } });
  expect((await failureOf(supervisor.warm())).code).toBe('IMAGE_UNAVAILABLE');
  expect([await supervisor.close(), world.containers(), poolFiles(world)]).toEqual([{ unfinished: [] }, [], []]);
});

test.each(['docker-rootless', 'podman-rootless'])(
  'on %s a key takes a spare, and finds its files after sleep',
  async (id) => {
    const world = new World(engineNamed(id));
    const take =
      "await supervisor.warm(); await supervisor.sandbox('key').exec('echo kept >file; echo installed >/installed');";
    await world.inHost(take, { ...ONE, retention: { sleepMs: 0 } });
    await expect.poll(() => world.states()).toEqual(['exited']);
    expect(await world.inHost("return (await supervisor.sandbox('key').exec('cat file /installed')).stdout")).toBe(
      'kept\ninstalled\n',
    );
    expect([world.containers()[0].key, readFileSync(join(world.stored('data')[0], 'workspace/file'), 'utf8')]).toEqual([
      undefined,
      'kept\n',
    ]);
  },
);
