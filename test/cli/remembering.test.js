// The command line starts from what a key remembers.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { imageId, printed, storedConfig, writeFiles } from '../support/inside.js';
import { flagsFor, sandkeeper } from '../support/installed.js';
import { NO_HOST_PROXY, site } from '../support/network.js';
import { mainEngine, scratchFolder, World } from '../support/world.js';

const { images } = mainEngine;
const FACTS = ['sh', '-c', 'ls /sys/class/net; cat /etc/tool; echo "$_SANDKEEPER_SHELL"'];

function commandLine() {
  const world = new World(mainEngine);
  const cli = (args, env) => sandkeeper([...flagsFor(world), ...args], { env: { ...NO_HOST_PROXY, ...env } });
  const run = (flags, script, env) => cli(['run', ...flags, 'key', '--', 'sh', '-c', script], env);
  return { world, cli, run };
}

const ids = (world) => world.containers().map(({ id }) => id);

describe('a key', () => {
  test('gives its fork its image, its installs, its limits and its closed network', async () => {
    const { world, cli, run } = commandLine();
    await run(['--image', images.bash, '--no-network', '--pids', '99'], 'echo installed >/etc/tool');
    expect(await cli(['fork', 'key', 'try'])).toMatchObject({ code: 0 });
    await cli(['destroy', 'key']);
    expect(await cli(['run', 'try', '--', ...FACTS])).toMatchObject({
      code: 0,
      stdout: /^lo\ninstalled\n.*bash\n$/,
      stderr: '',
    });
    expect(storedConfig(world)).toMatchObject({ Image: imageId(world, images.bash), HostConfig: { PidsLimit: 99 } });
  });

  test.each(['persistent', 'session'])(
    "keeps a host's rollback for the host when an operator looks first (%s)",
    async (lifetime) => {
      const { world, run } = commandLine();
      const box = world.box({ lifetime, network: false });
      await printed(box, 'echo installed >/etc/tool');
      await box.rollback((await box.snapshot()).id);
      expect(await run([], 'cat /etc/tool; ls /sys/class/net')).toMatchObject({ code: 0, stdout: 'installed\nlo\n' });
      expect(await printed(box, 'cat /etc/tool')).toBe('installed');
    },
  );

  test('keeps its settings through stop and reset; a flag changes its own, and --forget drops them all', async () => {
    const { world, cli, run } = commandLine();
    await run(['--image', images.bash, '--no-network', '--tmp', '8', '--workdir', '/workspace/app'], 'true');
    await cli(['reset', 'key']);
    expect(await run(['--shm', '16'], 'pwd')).toMatchObject({ code: 0, stdout: '/workspace/app\n' });
    await cli(['stop', 'key']);
    await run([], 'true');
    expect(storedConfig(world).HostConfig).toMatchObject({
      NetworkMode: 'none',
      ShmSize: 16 * 2 ** 20,
      Tmpfs: { '/tmp': /size=8m/ },
    });

    expect(await run(['--forget', '--image', images.ash], 'pwd')).toMatchObject({ code: 0, stdout: '/workspace\n' });
    const { NetworkMode, Tmpfs } = storedConfig(world).HostConfig;
    expect([NetworkMode === 'none', '/tmp' in Tmpfs]).toEqual([false, false]);
  });

  test('loses the hosts that it allowed to a list that is given as empty, and keeps the lists that are not given', async () => {
    const { world, run } = commandLine();
    await run(['--image', images.bash, '--allow', 'a.test', '--deny', 'b.test'], 'true');
    writeFiles(world.dir, { 'config.yaml': 'network: { allow: [] }' });
    expect(await run(['--config', join(world.dir, 'config.yaml')], 'true')).toMatchObject({ code: 0 });
    const { network } = await world.supervisor().attach('key').settings();
    expect(network).toEqual({ allow: [], deny: ['b.test'], credentials: [] });
  });

  test('does not lose a workspace in memory to a flag, unless --on-change asks for that', async () => {
    const { run } = commandLine();
    await run(['--image', images.bash, '--workspace', 'memory'], 'echo work >note');
    expect(await run(['--no-network'], 'true')).toMatchObject({
      code: 125,
      stderr: expect.stringMatching(/\(network\) and has its workspace in memory/),
    });
    expect(await run(['--memory', '128'], 'cat note')).toMatchObject({ code: 0, stdout: 'work\n' });
    const replaced = await run(['--no-network', '--on-change', 'replace'], 'ls; ls /sys/class/net');
    expect(replaced).toMatchObject({ code: 0, stdout: 'lo\n' });
  });

  test('gives cp the files that a stop has kept', async () => {
    const { world, cli } = commandLine();
    const box = world.box({ network: false, cwd: '/workspace/app' });
    await box.writeFile('report.txt', 'kept');
    await box.stop();
    expect(await cli(['cp', 'key:report.txt', '-'])).toMatchObject({ code: 0, stdout: 'kept', stderr: '' });
    expect(storedConfig(world).HostConfig.NetworkMode).toBe('none');
    expect(await cli(['cp', 'kye:report.txt', '-'])).toMatchObject({ code: 1, stderr: /has no container/ });
    expect(world.containers()).toHaveLength(1);
  });

  test("is not given a container without the backend's settings that it had", async () => {
    const { world, run } = commandLine();
    const extraArgs = ['--hostname=secret-name'];
    const supervisor = world.supervisor({ backend: world.backend({ extraArgs }) });
    await supervisor.sandbox('key').prewarm();
    expect(await run([], 'hostname')).toMatchObject({ code: 0, stdout: 'secret-name\n' });
    await supervisor.sandbox('key').stop();
    expect(await run([], 'hostname')).toMatchObject({ code: 125, stderr: /backend \(extraArgs\).*--config.*--forget/ });
    expect([world.containers(), readFileSync(world.stored('records')[0], 'utf8').includes('secret-name')]).toEqual([
      [],
      false,
    ]);

    writeFiles(world.dir, { 'config.json': JSON.stringify({ backend: { extraArgs } }) });
    expect(await run(['--config', join(world.dir, 'config.json')], 'hostname')).toMatchObject({
      stdout: 'secret-name\n',
    });
  });
});

describe('a secret', () => {
  test("is named and not stored; the operator is told, and the host's next use supplies it to the same container", async () => {
    const { world, run } = commandLine();
    const sandbox = { env: { TOKEN: 'first-secret' }, forwardEnv: ['ROTATED'] };
    const box = world.box(sandbox, { hostEnv: { ROTATED: 'second-secret' } });
    await box.prewarm();
    expect(await run([], 'echo $TOKEN', { ROTATED: 'own' })).toMatchObject({ stdout: 'first-secret\n', stderr: '' });
    await box.stop();

    expect(
      await run([], 'echo installed >/etc/tool; echo "[$TOKEN$ROTATED]"', { TOKEN: "the operator's" }),
    ).toMatchObject({
      code: 0,
      stdout: '[]\n',
      stderr: /without TOKEN: .*\n.*without ROTATED: /,
    });
    const before = ids(world);
    expect(await printed(box, 'echo $TOKEN $ROTATED $(cat /etc/tool)')).toBe('first-secret second-secret installed');
    const job = await box.spawn('echo $TOKEN');
    await job.wait();
    expect([(await job.logs()).output, ids(world)]).toEqual(['first-secret\n', before]);
    expect(readFileSync(world.stored('records')[0], 'utf8') + JSON.stringify(storedConfig(world))).not.toMatch(
      /-secret/,
    );
  });

  test('that --env adds costs no container, and one that it changes is not left stale', async () => {
    const { run } = commandLine();
    await run(['--image', images.bash, '--env', 'A=1'], 'touch /etc/tool');
    expect(await run(['--env', 'B'], 'echo $A$B; ls /etc/tool', { B: '2' })).toMatchObject({
      stdout: '12\n/etc/tool\n',
      stderr: '',
    });
    expect(await run([], 'echo $A$B')).toMatchObject({ stdout: '1\n', stderr: /without B: / });
    await run(['--env', 'A=3'], 'true');
    expect((await run([], 'echo $A')).stdout).toBe('3\n');
  });

  test('of --credential is read from the environment each time, and without it the rules still hold', async () => {
    const { world, run } = commandLine();
    const [api, other] = [await site('http://127.0.0.1'), await site('http://127.0.0.1')];
    const fetch = (url) => `wget -Y on -qO- --header 'x-token: own' ${url}`;
    const script = `export no_proxy= NO_PROXY=; ${fetch(api.url)}; ${fetch(other.url)}`;
    const flags = ['--image', images.bash, '--credential', `${api.host}:x-token=API_TOKEN`];
    expect(await run(flags, 'true')).toMatchObject({ code: 125, stderr: /is not set/ });
    await run(flags, script, { API_TOKEN: 'first-secret' });
    await run(['--deny', 'example.test'], script, { API_TOKEN: 'second-secret' });
    expect(await run([], script)).toMatchObject({
      stdout: 'hello',
      stderr: /without their x-token header: API_TOKEN is not set/,
    });
    expect([api.seen.map(({ headers }) => headers['x-token']), other.seen]).toEqual([
      ['first-secret', 'second-secret', undefined],
      [],
    ]);
    expect(readFileSync(world.stored('records')[0], 'utf8')).not.toMatch(/-secret/);
  });
});

describe('options', () => {
  const yaml = (image) =>
    `image: ${image}\nnetwork: false\nmemoryMb: 96\nenv:\n  VERSION: 1.10\nmounts: [./data:/data:ro]\n`;

  test.each([
    ['YAML', (image) => yaml(image)],
    ['YAML as Windows saves it', (image) => Buffer.from(`\ufeff${yaml(image).replaceAll('\n', '\r\n')}`, 'utf16le')],
    [
      'JSON',
      (image) =>
        JSON.stringify(
          { image, network: false, memoryMb: 96, env: { VERSION: '1.10' }, mounts: ['./data:/data:ro'] },
          null,
          '\t',
        ),
    ],
  ])('come from a file in %s, whose paths start at its folder, and flags win', async (_, content) => {
    const { world, run } = commandLine();
    const folder = writeFiles(scratchFolder(), { config: content(images.bash), 'data/note': 'mounted' });
    const { code, stdout } = await run(
      ['--json', '--config', join(folder, 'config'), '--memory', '128'],
      'echo $VERSION $(cat /data/note); exit 3',
    );
    expect([code, JSON.parse(stdout)]).toMatchObject([
      3,
      { outcome: 'exited', exitCode: 3, stdout: '1.10 mounted\n', cwd: '/workspace' },
    ]);
    expect(storedConfig(world).HostConfig).toMatchObject({ NetworkMode: 'none', Memory: 128 * 2 ** 20 });
  });

  test.each([
    [['--config', 'missing.yaml'], /There is no file .*missing.yaml/],
    [['--config', 'typo.yaml'], /typo.yaml: options.memory .*Did you mean "memoryMb"/],
    [['--config', 'broken.yaml'], /broken.yaml:\d can't be parsed/],
    [['--config', 'twice.yaml'], /twice.yaml:2 can't be parsed: Map keys must be unique/],
    [['--lifetime', 'sesion'], /--lifetime must be one of .*Did you mean "session"/],
    [['--memory', 'lots'], /whole number of MiB/],
    [['--env', 'hunter2'], /names a variable that is not set/],
    [['--credential', 'api.test:authorization=Bearer hunter2'], /HOST:HEADER=VARIABLE/],
    [['--deny', 'example.test'], /--deny makes exceptions to --allow/],
  ])('%j is refused with its cause, and shows no secret', async (flags, message) => {
    const { world, run } = commandLine();
    writeFiles(world.dir, {
      'typo.yaml': 'memory: 512',
      'broken.yaml': 'env: { TOKEN: "hunter2',
      'twice.yaml': 'network: false\nnetwork: true',
    });
    const { code, stderr } = await run(
      flags.map((flag) => (flag.endsWith('.yaml') ? join(world.dir, flag) : flag)),
      'true',
    );
    expect({ code, stderr, showsSecret: stderr.includes('hunter2'), left: world.containers() }).toMatchObject({
      code: 125,
      stderr: message,
      showsSecret: false,
      left: [],
    });
  });
});
