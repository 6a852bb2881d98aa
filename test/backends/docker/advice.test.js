// What can't be run here is a real engine behind a client that gives the other engine's documented reply.
import { describe, expect, test } from 'vitest';
import { binaryReporting, printed, withHostVariables } from '../../support/inside.js';
import { engineNamed, enginesNamed, failureOf, mainEngine, World } from '../../support/world.js';

const refusingRun = (reply) =>
  `[ "$1" = run ] && { printf '%s\\n' "docker: Error response from daemon: ${reply}" >&2; exit 125; }`;

async function messageFrom(world, binary) {
  const error = await failureOf(world.box({}, { backend: world.backend({ binary }) }).exec('true'));
  expect(error.code).toBe('CREATE_FAILED');
  expect(error.message).not.toMatch(/Snap|pathMap/);
  return error.message;
}

describe('Docker Desktop', () => {
  test.each([
    'Mounts denied: \nThe path /srv/state is not shared from the host and is not known to Docker.',
    "error while creating mount source path '/host_mnt/Users/me/Documents/a': mkdir /host_mnt/Users/me/Documents: operation not permitted",
    'invalid mount config for type bind: bind source path does not exist: /host_mnt/srv/state',
  ])('a folder that it does not share is named as that: case %#', async (reply) => {
    const world = new World(mainEngine);
    const asDesktop = 's/"OperatingSystem":"[^"]*"/"OperatingSystem":"Docker Desktop"/';
    expect(await messageFrom(world, binaryReporting(world, asDesktop, refusingRun(reply)))).toMatch(
      /Docker Desktop does not share that folder.*File sharing/,
    );
  });

  test('an engine that Resource Saver has stopped is waited for', async () => {
    const world = new World(mainEngine);
    withHostVariables({ DOCKER_CONTEXT: 'desktop-linux', DOCKER_HOST: '' });
    const binary = world.faultyBinary(
      `unset DOCKER_CONTEXT; flock "$dir/waking" sh -c '[ -e "$0" ] || { sleep 7; touch "$0"; }' "$dir/awake"`,
    );
    expect(await printed(world.box({}, { backend: world.backend({ binary }) }), 'echo ran')).toBe('ran');
  });
});

test('a remote DOCKER_HOST that lacks our folders is named as that', async () => {
  const world = new World(mainEngine);
  // `context inspect` connects to nothing.
  const binary = world.faultyBinary(`${refusingRun('bind source path does not exist: /srv/state')}
    [ "$1" = context ] && DOCKER_HOST=tcp://127.0.0.1:9 exec ${mainEngine.client} "$@"`);
  expect(await messageFrom(world, binary)).toMatch(/The engine is remote \(127.0.0.1:9\).*workspace: "memory"/);
});

test.each([
  ['pasta', 'passt'],
  ['slirp4netns', 'slirp4netns'],
])('a rootless Podman that lacks %s is told which package has it', async (program, name) => {
  const world = new World(mainEngine);
  const binary = world.faultyBinary(
    refusingRun(`could not find ${program}, the network namespace cannot be configured`),
  );
  expect(await messageFrom(world, binary)).toContain(`Install the package ${name}, or use network: false.`);
});

describe('under gVisor', () => {
  const boxWith = (world, sandbox) =>
    world.box({ network: false, ...sandbox }, { backend: world.backend({ extraArgs: ['--runtime=runsc'] }) });

  test('the default limits leave room for 150 processes', async () => {
    const box = boxWith(new World(mainEngine));
    await printed(box, 'for n in $(seq 150); do sleep 600 & done');
    expect(await printed(box, 'dmesg | grep -c -m1 gVisor; pidof sleep | wc -w')).toBe('1\n150');
  });

  test('too few pids are named as the cause', async () => {
    const world = new World(mainEngine);
    expect(await failureOf(boxWith(world, { pids: 32 }).exec('true'))).toMatchObject({
      code: 'CREATE_FAILED',
      message: expect.stringMatching(/^pids is 32, too few for gVisor/),
    });
    expect(world.containers()).toEqual([]);
  });
});

describe('unenforced', () => {
  const LIMITS = { cpus: 1, memoryMb: 64, pids: 99, diskMb: 20 };
  /** What list() says, and the kernel's limit on pids in the sandbox. */
  const LOOK = `const { stdout } = await supervisor.sandbox('key').exec('cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max');
    return [(await supervisor.list())[0].unenforced, stdout.trim() === '99'];`;

  test.each(enginesNamed('docker-rootless', 'podman-rootless'))('is true to the kernel on $id', async (engine) => {
    const [unenforced, limitsPids] = await new World(engine).inHost(LOOK, { sandbox: LIMITS });
    expect(unenforced.includes('pids')).toBe(!limitsPids);
  });

  test('has every limit on a rootless Podman that lists controllers, but has no systemd to delegate them', async () => {
    const world = new World(engineNamed('podman-rootless'));
    const binary = binaryReporting(
      world,
      's/("cgroupVersion": ?)"v1"/\\1"v2"/; s/("cgroupManager": ?)"systemd"/\\1"cgroupfs"/; s/("cgroupControllers": ?)(null|\\[[^]]*\\])/\\1["cpu","memory","pids"]/',
    );
    expect(await world.inHost(LOOK, { binary, sandbox: LIMITS })).toEqual([['cpus', 'memoryMb', 'pids'], false]);
  });

  test('never has diskMb, which is watched, and the doctor says why there is no hard quota', async () => {
    const world = new World(mainEngine);
    const supervisor = world.supervisor({ sandbox: { diskMb: 20 } });
    const result = await supervisor.sandbox('key').exec('dd if=/dev/zero of=/fill bs=1M count=30');
    expect([result.limit, await supervisor.list()]).toMatchObject(['disk', [{ unenforced: [] }]]);
    expect(await world.backend().diagnose(new AbortController().signal)).toContainEqual(
      expect.objectContaining({ check: 'limit diskMb', detail: expect.stringContaining('containerd image store') }),
    );
  });
});
