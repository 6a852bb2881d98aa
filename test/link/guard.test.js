// The limits that the agent keeps. Every writer and allocator here has an end of its own, far past its limit.
import { execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdirSync, statfsSync, truncateSync, writeFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { requirePrograms } from '../../fixtures/engines/packages.js';
import { binaryReporting, limitsInside, printed, storedConfig, warningsOf } from '../support/inside.js';
import { mount } from '../support/retention.js';
import { engineNamed, engines, enginesNamed, failureOf, mainEngine, World } from '../support/world.js';

requirePrograms({ 'mkfs.ext4': 'e2fsprogs' });

const MIB = 2 ** 20;
/** A MiB at a time, each in a process and a file of its own. */
const filling = (folder, most = 400) =>
  `mkdir -p ${folder}; n=0; while [ $n -lt ${most} ]; do head -c ${MIB} /dev/zero >${folder}/$n; n=$((n + 1)); done`;
const KILLED = { outcome: 'exited', exitCode: 137 };
const UNHARMED = { exitCode: 0, limit: null };

describe.each(engines)('on $name', (engine) => {
  test('with no options, a sandbox has half of the memory, yields the CPU, and is killed first', async () => {
    const world = new World(engine);
    const box = world.box();
    expect(await limitsInside(box)).toMatchObject({ memoryMb: Math.floor(totalmem() / 2 / MIB), swapMb: 0, cpus: 0 });
    expect(await printed(box, 'cat /proc/self/oom_score_adj; cut -d " " -f 19 /proc/self/stat')).toBe('1000\n5');
    expect(storedConfig(world).HostConfig.CpuShares).toBe(256);
    await box.release();

    for (const [memoryMb, expected] of [
      [0, 0],
      ['auto', Math.floor(totalmem() / 2 / MIB)],
    ]) {
      const next = world.box({ memoryMb });
      expect(await limitsInside(next)).toMatchObject({ memoryMb: expected });
      await next.release();
    }
    expect([world.eventsOf('created').length, warningsOf(world)]).toEqual([1, []]);
  });

  test("diskMb covers the workspace, the home and the container's disk, and none of the image or a mount", async () => {
    const world = new World(engine);
    const mounted = join(world.dir, 'mounted');
    mkdirSync(mounted);
    const box = world.box({ image: engine.images.debian, diskMb: 50, mounts: [`${mounted}:/mounted`] });
    const logger = await box.spawn('while echo line >>/workspace/log; do sleep 0.1; done');
    expect(
      await box.exec([filling('/mounted', 60), filling('~/a', 20), filling('/opt/a', 20)].join('\n')),
    ).toMatchObject(UNHARMED);

    expect(await box.exec(filling('/workspace/a'))).toMatchObject({ ...KILLED, limit: 'disk' });
    expect(warningsOf(world)).toEqual([expect.stringContaining('diskMb')]);
    const files = Number(await printed(box, 'ls /workspace/a | wc -l'));
    expect([files >= 8, files < 400]).toEqual([true, true]);
    expect(await box.exec('cat /opt/a/* | wc -c; echo small >note')).toMatchObject({
      ...UNHARMED,
      stdout: `${20 * MIB}\n`,
    });
    expect(await failureOf(box.writeFile('upload', Buffer.alloc(30 * MIB)))).toMatchObject({ reason: 'no-space' });

    expect(await box.exec(`rm -r /workspace/a /opt/a ~/a; ${filling('b', 30)}`)).toMatchObject(UNHARMED);
    expect(await logger.status()).toMatchObject({ state: 'running' });
  });
});

test('diskMb sees space that has no name but not holes, and stops a job that has no holder', async () => {
  const world = new World(mainEngine);
  const options = { image: mainEngine.images.debian, diskMb: 30 };
  const box = world.box(options);
  expect(await box.exec('truncate -s 5G sparse')).toMatchObject(UNHARMED);
  const nameless = `exec 3>gone; rm gone; for n in $(seq 400); do head -c ${MIB} /dev/zero >&3; done`;
  expect(await box.exec(nameless)).toMatchObject({ ...KILLED, limit: 'disk' });

  const { id } = await box.spawn(`until [ -e go ]; do sleep 0.05; done; ${filling('a')}`);
  await box.release();
  const workspace = join(world.stored('data')[0], 'workspace');
  writeFileSync(join(workspace, 'go'), '');
  await expect.poll(() => existsSync(join(workspace, 'a/25'))).toBe(true);
  await expect.poll(() => world.cli('top', world.containers()[0].id)).not.toMatch(/_sk_command/);
  const job = (await world.box(options).jobs()).find((each) => each.id === id);
  expect(await job.status()).toEqual({ state: 'exited', exitCode: 137, limit: 'disk' });
  expect(existsSync(join(workspace, 'a/399'))).toBe(false);
});

/** A world whose state directory is a disk of its own, with so many MiB to go before its reserve. */
function worldNearReserve(toGoMb = 30) {
  // A private Docker does not see what is mounted after it has started.
  const world = new World(engineNamed('podman'));
  const image = join(world.dir, 'disk');
  writeFileSync(image, '');
  truncateSync(image, 8192 * MIB);
  execFileSync('mkfs.ext4', ['-q', '-m', '0', '-O', '^has_journal', image]);
  mount(world.stateDir, '--options=loop,noinit_itable', image);
  const freeMb = () => (statfsSync(world.stateDir).bavail * statfsSync(world.stateDir).bsize) / MIB;
  const reserveMb = (statfsSync(world.stateDir).blocks * statfsSync(world.stateDir).bsize) / MIB / 20;
  const leave = (name, mb) =>
    execFileSync('fallocate', ['-l', `${Math.floor(freeMb() - mb)}M`, join(world.stateDir, name)]);
  leave('ballast', reserveMb + toGoMb);
  return { world, freeMb, reserveMb, leave };
}

test("a sandbox that takes a disk's reserve is stopped, and the host and another sandbox carry on", async () => {
  const { world, freeMb, reserveMb, leave } = worldNearReserve();
  const supervisor = world.supervisor();
  const [hog, other] = ['hog', 'other'].map((key) => supervisor.sandbox(key));
  const logger = await other.spawn('while echo line >>log; do sleep 0.1; done');
  expect(await hog.exec(filling('a'))).toMatchObject({ ...KILLED, limit: 'disk' });
  expect(warningsOf(world)).toEqual([expect.stringContaining('diskMb: Infinity')]);
  expect([freeMb() < reserveMb, freeMb() > reserveMb / 2]).toEqual([true, true]);

  // What the host takes is not held against a sandbox.
  leave('more', 100);
  expect(await other.exec('sleep 0.3; echo more >>log')).toMatchObject(UNHARMED);
  expect(await logger.status()).toMatchObject({ state: 'running' });
  expect(await hog.exec('cat a/0 | wc -c; rm a/0')).toMatchObject({ ...UNHARMED, stdout: `${MIB}\n` });

  const allowed = supervisor.sandbox('allowed', { diskMb: Infinity });
  expect(await allowed.exec(filling('a', 30))).toMatchObject(UNHARMED);
  await allowed.stop();
  expect(await world.supervisor({ startFrom: 'record' }).sandbox('allowed').exec(filling('b', 30))).toMatchObject(
    UNHARMED,
  );
});

test.each([
  ['diskMb', 1000, 30],
  ['the reserve', 30, 0],
])('a command that claims space past %s is told so, wherever the looks fall', async (_, toGoMb, diskMb) => {
  // On a shared disk, another test's deletion could hide the claim.
  const { world } = worldNearReserve(toGoMb);
  const box = world.box({ image: world.engine.images.debian, diskMb });
  for (let round = 0; round < 24; round++) {
    const claim = `sleep ${round % 3 ? 0 : 0.2}; fallocate -l 100M claimed; sleep 0.00${round % 8}`;
    expect(await box.exec(claim), `round ${round}`).toMatchObject({ limit: 'disk' });
    expect(await box.exec('rm claimed')).toMatchObject(UNHARMED);
  }
});

test("a process that has changed its user is stopped for its own writes, and not for another's", async () => {
  const { world, freeMb, reserveMb, leave } = worldNearReserve();
  const mounted = join(world.stateDir, 'mounted');
  mkdirSync(mounted);
  chownSync(mounted, 4321, 4321);
  const box = world.box({ mounts: [`${mounted}:/mounted`] });
  const server = await box.spawn(`sudo sh -c 'touch /tmp/up; while :; do sleep 0.01; done'`);
  await printed(box, 'until [ -e /tmp/up ]; do sleep 0.05; done');
  for (const takenMb of [20, 40, 60]) {
    leave(`host-${takenMb}`, reserveMb - takenMb);
    expect(await box.exec('sleep 0.3')).toMatchObject(UNHARMED);
  }
  expect(await server.status()).toMatchObject({ state: 'running' });

  for (const folder of ['/mounted/a', '/workspace/a']) {
    expect(await box.exec(`sudo sh -c '${filling(folder)}'`), folder).toMatchObject({ ...KILLED, limit: 'disk' });
    expect(freeMb()).toBeGreaterThan(reserveMb / 4);
    await printed(box, `rm -r ${folder}`);
  }
});

test('a call of another user is watched, in a sandbox that was idle', async () => {
  const box = new World(mainEngine).box({ diskMb: 20 });
  const asGuest = { user: 'web' };
  await printed(box, 'echo web:x:33:33::/tmp:/bin/sh >>/etc/passwd');
  expect(await box.exec(filling('/tmp/a'), asGuest)).toMatchObject({ ...KILLED, limit: 'disk' });
  await printed(box, 'rm -r /tmp/a', asGuest);
  const upload = box.writeFile('/tmp/upload', Buffer.alloc(60 * MIB), asGuest);
  expect(await failureOf(upload)).toMatchObject({ reason: 'no-space' });
});

test('a handle with other settings that only looks at a sandbox does not change its watched limits', async () => {
  const world = new World(mainEngine);
  const box = world.box({ diskMb: 20 });
  await box.prewarm();
  await world.box().jobs();
  expect(await box.exec(filling('a', 100))).toMatchObject({ ...KILLED, limit: 'disk' });
  await world
    .supervisor({ sandbox: { diskMb: 500 } })
    .attach('key')
    .exec('rm -r a');
  expect(await box.exec(filling('a', 100))).toMatchObject({ ...KILLED, limit: 'disk' });
});

test("a key's own diskMb decides about the reserve, in a spare and in a container that is held", async () => {
  const { world } = worldNearReserve();
  const supervisor = world.supervisor({ sandbox: { diskMb: Infinity }, pool: { size: 1 } });
  await supervisor.warm();
  expect(await supervisor.sandbox('key', { diskMb: 0 }).exec(filling('a', 200))).toMatchObject({ limit: 'disk' });
  expect(world.eventsOf('created')).toMatchObject([{ reason: /spare/ }]);
  expect(await supervisor.sandbox('key').exec(filling('b', 30))).toMatchObject(UNHARMED);
});

test.each(enginesNamed('docker-rootless', 'podman-rootless'))(
  'on $id with no cgroups, memory, pids and diskMb are watched',
  async (engine) => {
    const commands = [
      'head -c 600000000 /dev/zero | tail',
      "sh -c 'for n in $(seq 300); do sleep 600 & done; wait'",
      filling('/tmp/a'),
      `rm -r /tmp/a; ${filling('/opt/a')}`,
      'rm -r /opt/a',
    ];
    const body = `const box = supervisor.sandbox('key');
      const jobs = await Promise.all([box, supervisor.sandbox('neighbour')].map((each) => each.spawn('sleep 600')));
      const results = [];
      for (const command of ${JSON.stringify(commands)}) results.push(await box.exec(command));
      return [results.map(({ exitCode, limit }) => [exitCode, limit]), ...(await Promise.all(jobs.map((job) => job.status())))];`;
    const sandbox = { memoryMb: 100, pids: 100, diskMb: 30, tmpMb: 500 };
    expect(await new World(engine).inHost(body, { sandbox })).toEqual([
      [
        [137, 'memory'],
        [137, 'pids'],
        [137, 'memory'],
        [137, 'disk'],
        [0, null],
      ],
      { state: 'running', exitCode: null },
      { state: 'running', exitCode: null },
    ]);
  },
);

test('where the engine limits no memory, the default is half of what the sandbox sees', async () => {
  const world = new World(mainEngine);
  const meminfo = join(world.dir, 'meminfo');
  writeFileSync(meminfo, 'MemTotal:  204800 kB\nMemAvailable:  204800 kB\n');
  const binary = binaryReporting(world, 's/("MemoryLimit":)true/\\1false/');
  const box = world.box(
    {},
    { backend: world.backend({ binary, extraArgs: [`--volume=${meminfo}:/proc/meminfo:ro`] }) },
  );
  expect(await box.exec('head -c 30000000 /dev/zero | tail >/dev/null')).toMatchObject(UNHARMED);
  const hog = await box.start(`exec awk 'BEGIN { s = "x"; for (n = 0; n < 28; n++) s = s s; system("sleep 600") }'`);
  expect(await hog.exited).toEqual({ ...KILLED, limit: 'memory' });
});

test("a tmpfs of the host's that is mounted does not count as the sandbox's memory", async () => {
  const world = new World(engineNamed('podman'));
  const [meminfo, shared] = ['meminfo', 'shared'].map((name) => join(world.dir, name));
  writeFileSync(meminfo, 'MemTotal:  122880 kB\nMemAvailable:  122880 kB\n');
  mount(shared, '--types=tmpfs', '--options=size=100m', 'tmpfs');
  const extraArgs = [`--volume=${meminfo}:/proc/meminfo:ro`, '--cgroups=no-conmon'];
  const box = world.box({ mounts: [`${shared}:/shared`] }, { backend: world.backend({ extraArgs }) });
  await box.prewarm();
  writeFileSync(join(shared, 'file'), Buffer.alloc(90 * MIB));
  expect(await box.exec('sleep 1.2')).toMatchObject(UNHARMED);
  expect(await box.exec('head -c 300000000 /dev/zero | tail')).toMatchObject({ limit: 'memory' });
});

test("under gVisor, diskMb covers the workspace and the container's disk", async () => {
  const world = new World(mainEngine);
  const box = world.box({ diskMb: 20 }, { backend: world.backend({ extraArgs: ['--runtime=runsc'] }) });
  for (const file of ['/workspace/a', '/a']) {
    const writer = `dd if=/dev/zero of=${file} bs=1M count=40`;
    expect(await box.exec(writer), file).toMatchObject({ limit: 'disk' });
    expect(await box.exec(`rm ${file}`)).toMatchObject(UNHARMED);
  }
});
