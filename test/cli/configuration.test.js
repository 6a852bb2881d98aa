import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { installed, sandkeeper } from '../support/installed.js';
import { Terminal } from '../support/tmux.js';
import { engines, scratchFolder, World } from '../support/world.js';

/** A hermes home for the world's profile, and the command that uses it. */
function hermesHome(world, lines) {
  const home = join(world.dir, 'profiles', world.profile);
  const settings = ['backend: docker', `docker_image: ${world.engine.images.bash}`, ...lines];
  mkdirSync(home, { recursive: true });
  writeFileSync(join(home, 'config.yaml'), `terminal:\n${settings.map((line) => `  ${line}\n`).join('')}`);
  const env = { HERMES_HOME: home, HERMES_DOCKER_BINARY: world.engine.binary };
  return { home, cli: (...args) => sandkeeper(['--hermes', ...args], { env }) };
}

describe.each(engines)('on $name', (engine) => {
  test("--hermes takes the profile, the state directory and the sandbox's settings from hermes", async () => {
    const world = new World(engine);
    const { home, cli } = hermesHome(world, [
      'docker_env: { FROM: hermes }',
      'docker_extra_args: [--hostname=configured]',
      'docker_volumes: [no-colon]',
    ]);
    const show = ['key', '--', 'sh', '-c', 'echo $FROM $PWD $(hostname)'];
    expect(await cli('run', ...show)).toMatchObject({
      code: 0,
      stdout: 'hermes /root configured\n',
      stderr: expect.stringMatching(/^sandkeeper: warning: .*docker_volumes/m),
    });
    const before = world.containers();
    expect(before).toMatchObject([{ key: 'key' }]);

    // Naming the client keeps the configured arguments, and so the container.
    expect((await cli('run', '--binary', engine.binary, ...show)).stdout).toBe('hermes /root configured\n');
    expect(world.containers()).toEqual(before);

    expect(JSON.parse((await cli('ls', '--json')).stdout)).toMatchObject([
      { key: 'key', profile: world.profile, data: expect.stringContaining(join(home, 'sandboxes')) },
    ]);
    expect((await cli('ls', '--profile', 'other')).stdout).toBe('No sandboxes.\n');
    expect((await cli('stop', 'key')).code).toBe(0);
    expect(world.containers()).toEqual([]);
  });

  test('with no flags it finds the engine on PATH and the state in XDG_STATE_HOME', async () => {
    const world = new World(engine);
    const env = { XDG_STATE_HOME: world.dir, PATH: `${world.dir}:${process.env.PATH}` };
    symlinkSync(world.faultyBinary(`PATH='${process.env.PATH}'`), join(world.dir, 'docker'));
    await world
      .supervisor({ stateDir: join(world.dir, 'sandkeeper') })
      .sandbox('key')
      .exec('true');
    const { stdout } = await sandkeeper(['ls', '--json', '--profile', world.profile], { env });
    expect(JSON.parse(stdout)).toMatchObject([{ key: 'key', state: 'running' }]);
  });
});

test("--hermes with --profile uses that profile's own home", async () => {
  const world = new World(engines[0]);
  const { home } = hermesHome(world, ['docker_network: false']);
  const env = { HERMES_HOME: world.dir, HERMES_DOCKER_BINARY: world.engine.binary };
  writeFileSync(join(world.dir, 'config.yaml'), `terminal: { docker_image: "${world.engine.images.bash}" }`);
  const cli = (...args) => sandkeeper(['--hermes', '--profile', world.profile, ...args], { env });
  expect(await cli('run', 'key', '--', 'ls', '/sys/class/net')).toMatchObject({ code: 0, stdout: 'lo\n' });
  expect(JSON.parse((await cli('ls', '--json')).stdout)).toMatchObject([{ data: expect.stringContaining(home) }]);
});

test("--backend wins over hermes' backend, and its keys for containers then count", async () => {
  const world = new World(engines[0]);
  const { home, cli } = hermesHome(world, ['docker_network: false', 'docker_extra_args: [--cap-drop=CHOWN]']);
  const config = join(home, 'config.yaml');
  writeFileSync(config, readFileSync(config, 'utf8').replace('backend: docker', 'backend: local'));
  const flags = ['--backend', 'docker', '--binary', world.engine.binary, '--image', world.engine.images.bash];
  expect(await cli('run', ...flags, 'key', '--', 'sh', '-c', 'pwd; ls /sys/class/net')).toMatchObject({
    code: 0,
    stdout: '/root\nlo\n',
    stderr: expect.not.stringContaining('no isolation'),
  });
  const { stderr } = await cli('ls', '--backend', 'kubernetes', '--binary', '/no/such/kubectl');
  expect(stderr).toContain('docker_extra_args is not applied');
});

test('a bad hermes setting is named, by doctor too', async () => {
  const { cli } = hermesHome(new World(engines[0]), ['container_memory: lots']);
  expect(await cli('run', 'key', '--', 'true')).toMatchObject({
    code: 125,
    stderr: expect.stringContaining('container_memory'),
  });
  const { code, stdout } = await cli('doctor');
  expect([code, stdout]).toEqual([1, expect.stringMatching(/^configuration +failed +.*container_memory/m)]);
});

test('--backend local runs commands and shells with no engine', async () => {
  const folder = scratchFolder();
  const flags = ['--backend', 'local', '--state-dir', join(folder, 'state')];
  const cli = (...args) => sandkeeper([...flags, ...args], { env: { TMPDIR: folder } });
  onTestFinished(() => cli('stop', '--all'));

  expect(await cli('run', 'key', '--', 'sh', '-c', 'cat >note; exit 4')).toMatchObject({ code: 4 });
  const [{ state, data }] = JSON.parse((await cli('ls', '--json')).stdout);
  expect([state, existsSync(join(data, 'workspace/note'))]).toEqual(['running', true]);
  expect((await cli('doctor')).stdout).toMatch(/^engine +warning +.*no isolation/m);

  const terminal = new Terminal([installed.binary, 'shell', ...flags, 'key'], { TMPDIR: folder });
  await terminal.shows(/[#$]$/m);
  terminal.type('echo "found $(ls)"; exit 5');
  await terminal.shows(/found note.*<ended 5>/s);
  expect((await cli('stop', 'key')).stdout).toBe(
    'Sandbox removed, files kept. Installs in its system folders were discarded.\n',
  );
});
