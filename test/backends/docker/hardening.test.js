import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { binaryReporting, imageWith, limitsInside, printed, storedConfig, warningsOf } from '../../support/inside.js';
import { engines, failureOf, scratchFolder, World } from '../../support/world.js';

const BITS = { CHOWN: 0, DAC_OVERRIDE: 1, FOWNER: 3, KILL: 5, SETGID: 6, SETUID: 7, NET_RAW: 13 };
const mask = (...names) => names.reduce((sum, name) => sum + 2 ** BITS[name], 0);
const FOR_FILES = mask('CHOWN', 'DAC_OVERRIDE', 'FOWNER');
const FOR_USERS = mask('SETUID', 'SETGID', 'KILL');

async function privileges(box) {
  const status = await printed(box, 'cat /proc/self/status');
  const field = (name) => Number.parseInt(new RegExp(`^${name}:\\s+(\\w+)`, 'm').exec(status)[1], 16);
  return { effective: field('CapEff'), bounding: field('CapBnd'), noNewPrivileges: field('NoNewPrivs') === 1 };
}

/** `{ sizeMb, nosuid, runs }` of a tmpfs, where `runs` says whether a program put there starts. */
async function tmpfs(box, folder) {
  const line = await printed(box, `grep ' ${folder} tmpfs ' /proc/mounts`);
  await printed(box, `cp /bin/busybox ${folder}/true`);
  const runs = (await box.exec(`${folder}/true`)).exitCode === 0;
  return { sizeMb: Number(/size=(\d+)k/.exec(line)[1]) / 1024, nosuid: line.includes('nosuid'), runs };
}

const cgroupFile = (box, version2, version1) =>
  printed(box, `cd /sys/fs/cgroup; cat ${version2} 2>/dev/null || cat ${version1}`, { shell: false });

/** Stops the container behind the supervisor's back, as a reboot would. */
async function restart(world, box) {
  const [{ id }] = world.containers();
  await box.release();
  world.cli('stop', '-t', '0', id);
  await printed(box, 'true');
  expect(world.containers()).toMatchObject([{ id, state: 'running' }]);
}

describe.each(engines)('on $name', (engine) => {
  test('a sandbox is hardened, and still is after a restart', async () => {
    const world = new World(engine);
    const box = world.box({ tmpMb: 512 });
    const isHardened = async () => {
      const all = FOR_FILES + FOR_USERS;
      expect(await privileges(box)).toEqual({ effective: all, bounding: all, noNewPrivileges: true });
      expect(await tmpfs(box, '/tmp')).toEqual({ sizeMb: 512, nosuid: true, runs: true });
      expect(await tmpfs(box, '/var/tmp')).toEqual({ sizeMb: 512, nosuid: true, runs: false });
      expect(await tmpfs(box, '/run')).toEqual({ sizeMb: 64, nosuid: true, runs: false });
      expect(await printed(box, 'cat /proc/1/comm')).toMatch(/^(docker|podman)-init$/);
      expect(await cgroupFile(box, 'pids.max', 'pids/pids.max')).toBe('2048');
      expect(await printed(box, 'ls /sys/class/net')).toContain('eth0');
    };
    await isHardened();
    await restart(world, box);
    await isHardened();
    expect(warningsOf(world)).toEqual([]);
  });

  test('the limits bite, and still do after a restart', async () => {
    const world = new World(engine);
    const supervisor = world.supervisor({ sandbox: { pids: 40, memoryMb: 64, cpus: 0.5, shmMb: 7, network: false } });
    const box = supervisor.sandbox('key');
    const limitsBite = async () => {
      const forks = await box.exec(
        `busybox sh -c 'trap "kill \\$p" EXIT; for i in $(seq 60); do sleep 60 & p="$p $!"; done'`,
      );
      expect(forks.stderr).toMatch(/can't fork/);
      const allocate = (megabytes) => box.exec(`dd if=/dev/zero of=/dev/null bs=${megabytes}M count=1`);
      expect(await allocate(16)).toMatchObject({ exitCode: 0 });
      expect(await allocate(200)).toMatchObject({ outcome: 'exited', exitCode: 137 });
      expect(await cgroupFile(box, 'cpu.max', 'cpu/cpu.cfs_quota_us')).toMatch(/^50000\b/);
      expect((await box.exec('dd if=/dev/zero of=/dev/shm/fill bs=1M count=8')).stderr).toMatch(/No space left/);
      expect(await printed(box, 'stat -c %s /dev/shm/fill; rm /dev/shm/fill')).toBe(String(7 * 2 ** 20));
      expect(await printed(box, "ip -o link show up | cut -d ' ' -f 2; ip route")).toBe('lo:');
    };
    await limitsBite();
    await restart(world, box);
    await limitsBite();
    expect(await supervisor.list()).toMatchObject([{ unenforced: [] }]);
  });

  test("running out of memory leaves nothing in the host's directory", async () => {
    const world = new World(engine);
    const cwd = scratchFolder();
    const body = `say((await supervisor.sandbox('key').exec('dd if=/dev/zero of=/dev/null bs=200M count=1')).exitCode);`;
    const source = world.hostSource(body, { sandbox: { memoryMb: 64, lifetime: 'session' } });
    const host = world.start(process.execPath, ['--input-type=module', '-e', source], { cwd });
    await host.ended;
    expect(host.said).toEqual([137]);
    expect(readdirSync(cwd)).toEqual([]);
  });

  test('pids: 0 lifts the limit, and more cpus than the engine has is no error', async () => {
    const box = new World(engine).box({ pids: 0, cpus: 4096 });
    expect(await cgroupFile(box, 'pids.max', 'pids/pids.max')).toBe('max');
  });

  test.each(['disk', 'memory'])(
    'another user has no capabilities and can work in a %s workspace',
    async (workspace) => {
      const world = new World(engine);
      const box = world.box({ user: '1234:5678', workspace });
      const folders = ['/workspace', '~', '/tmp', '/var/tmp', ...(workspace === 'memory' ? ['/home'] : [])];
      const works = async (name) => {
        expect(await privileges(box)).toEqual({ effective: 0, bounding: FOR_FILES, noNewPrivileges: true });
        expect(await printed(box, 'echo $(id -u):$(id -g) $HOME $PWD')).toBe('1234:5678 /root /workspace');
        await printed(box, `touch ${folders.map((folder) => `${folder}/${name}`).join(' ')}; export KEPT=${name}`);
        await printed(box, `ls ${folders.map((folder) => `${folder}/${name}`).join(' ')}`);
        expect(await printed(box, 'echo $KEPT')).toBe(name);
        expect((await box.exec('echo >>/etc/passwd')).stderr).toMatch(/Permission denied/);
        expect(await (await box.spawn('true')).wait()).toEqual({ state: 'exited', exitCode: 0 });
      };
      await works('first');
      await restart(world, box);
      await works('second');
      const owners = world.stored('data').map((folder) => statSync(join(folder, 'workspace/first')));
      expect(owners).toMatchObject(workspace === 'disk' ? [{ uid: 1234, gid: 5678 }] : []);
    },
  );

  test("another user can write managed folders that are not root's", async () => {
    const world = new World(engine);
    const first = world.box();
    await printed(first, 'touch kept && chown 4321 /workspace /root');
    await first.stop();
    expect(await printed(world.box({ user: '1234:1234' }), 'touch new ~/new && ls')).toBe('kept\nnew');
  });

  test("user: 'host' writes files as the host's user", async () => {
    const world = new World(engine);
    const host = world.host(`
      process.getuid = () => 4321;
      process.getgid = () => 8765;
      await supervisor.sandbox('key', { user: 'host' }).exec('touch made');`);
    expect(await host.ended, host.stderr).toMatchObject({ code: 0 });
    expect(statSync(join(world.stored('data')[0], 'workspace/made'))).toMatchObject({ uid: 4321, gid: 8765 });
  });

  test("the image's own user has no capabilities, and a home in a memory workspace", async () => {
    const world = new World(engine);
    const files = {
      'etc/passwd': 'root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n',
    };
    const box = world.box({ image: imageWith(world, { files, changes: ['USER app'] }), workspace: 'memory' });
    expect(await privileges(box)).toEqual({ effective: 0, bounding: FOR_FILES + FOR_USERS, noNewPrivileges: true });
    expect(await printed(box, 'touch here ~/there && echo $(id -u) $HOME')).toBe('1000 /home/app');
  });

  test('extraArgs can add a capability for another user', async () => {
    const world = new World(engine);
    const box = world.box({ user: '1234:1234' }, { backend: world.backend({ extraArgs: ['--cap-add', 'net_raw'] }) });
    expect(await privileges(box)).toMatchObject({ bounding: FOR_FILES + mask('NET_RAW') });
  });

  test('a memory workspace is three tmpfs that run programs, and nothing on disk', async () => {
    const world = new World(engine);
    const box = world.box({ workspace: 'memory' });
    expect(await tmpfs(box, '/workspace')).toEqual({ sizeMb: 10_240, nosuid: true, runs: true });
    expect(await tmpfs(box, '/home')).toEqual({ sizeMb: 1024, nosuid: true, runs: true });
    expect(await tmpfs(box, '/root')).toEqual({ sizeMb: 1024, nosuid: true, runs: true });
    expect(world.stored('data')).toEqual([]);
  });

  test('limits that the engine lacks give a warning to each process, and show in list()', async () => {
    const world = new World(engine);
    const binary = binaryReporting(
      world,
      's/("(MemoryLimit|PidsLimit)":)true/\\1false/g; s/,\\s*"(memory|pids)"//g; s/"xfs"/"extfs"/',
    );
    const options = { backend: world.backend({ binary }), sandbox: { memoryMb: 64, diskMb: 64, cpus: 1 } };
    const [creator, attacher] = [world.supervisor(options), world.supervisor(options)];
    await printed(creator.sandbox('key'), 'true');
    expect(await limitsInside(attacher.sandbox('key'))).toMatchObject({ memoryMb: 0 });
    const unenforced = ['memoryMb', 'pids'];
    const warnings = unenforced.map((limit) => expect.stringContaining(`can't enforce ${limit}`));
    expect(warningsOf(world)).toEqual([...warnings, ...warnings]);
    expect(await world.supervisor().list()).toMatchObject([{ unenforced }]);
  });

  test('with crun under AppArmor, it is the agent that sets no-new-privileges', async () => {
    const world = new World(engine);
    const binary = binaryReporting(
      world,
      's/"name=seccomp/"name=apparmor",&/; s/("apparmorEnabled": ?)false/\\1true/; s/("(DefaultRuntime|name)": ?")runc/\\1crun/',
    );
    const box = world.box({}, { backend: world.backend({ binary }) });
    expect(await privileges(box)).toMatchObject({ noNewPrivileges: true });
    expect(String(storedConfig(world).HostConfig.SecurityOpt)).not.toContain('no-new-privileges');
    await box.exec('kill -9 $PPID');
    expect(await printed(box, 'grep NoNewPrivs /proc/self/status', { user: 'nobody' })).toMatch(/1$/);
    expect(await privileges(box)).toMatchObject({ noNewPrivileges: true });
  });

  test("Snap's refusal is an error with a hint, never a retry with less hardening", async () => {
    const world = new World(engine);
    const binary = world.faultyBinary(`[ "$1" = run ] && echo run >>"$dir/runs"
      case " $* " in *' --init '* | *no-new-privileges*) echo 'exec /sbin/docker-init: operation not permitted' >&2; exit 126 ;; esac`);
    const error = await failureOf(world.box({}, { backend: world.backend({ binary }) }).exec('true'));
    expect(error.code).toBe('CREATE_FAILED');
    expect(error.message.includes('snapCompat: true')).toBe(engine.name === 'docker');
    expect(readFileSync(join(world.dir, 'runs'), 'utf8')).toBe('run\n');

    const box = world.box({}, { backend: world.backend({ binary, snapCompat: true }) });
    expect(await privileges(box)).toMatchObject({ bounding: FOR_FILES + FOR_USERS, noNewPrivileges: false });
    expect(await printed(box, 'cat /proc/1/comm')).toMatch(/^sandkeeper\./);
    expect(await box.exec('sleep 60', { timeoutMs: 200 })).toMatchObject({ outcome: 'timeout' });
  });

  test("labels and extraArgs are added, and can't displace our name", async () => {
    const world = new World(engine);
    const labels = { team: 'a, "b" = c\nd', empty: '' };
    const extraArgs = ['--name', 'mine', '--label=extra=1', '--hostname=chosen', '--shm-size=3m', '--label'];
    const box = world.box({ labels, shmMb: 9 }, { backend: world.backend({ extraArgs }) });
    expect(await printed(box, 'hostname; grep /dev/shm /proc/mounts')).toMatch(/^chosen\n.*size=3072k/);
    const { Name, Config } = storedConfig(world);
    expect(Name).toMatch(/^\/?sandkeeper-key-/);
    expect(Config.Labels).toMatchObject({ ...labels, extra: '1', 'sandkeeper.managed': '1', 'sandkeeper.key': 'key' });
  });

  test("a flag that the engine doesn't know fails with its words, and leaves nothing", async () => {
    const world = new World(engine);
    const error = await failureOf(world.box({}, { backend: world.backend({ extraArgs: ['--no-such'] }) }).exec('true'));
    expect(error).toMatchObject({ code: 'CREATE_FAILED', message: expect.stringMatching(/unknown flag: --no-such/) });
    expect([...world.containers(), ...world.stored('data'), ...world.stored('records')]).toEqual([]);
  });
});
