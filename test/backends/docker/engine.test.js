import { once } from 'node:events';
import { chmodSync, chownSync, copyFileSync, mkdirSync, readFileSync, renameSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { docker, podman } from '../../../dist/index.js';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { printed, withHostVariables, writeFiles } from '../../support/inside.js';
import { engineNamed, engines, failureOf, World } from '../../support/world.js';

requirePrograms({ setpriv: 'util-linux' });

const SYSTEM_PATH = process.env.PATH;

/** Leaves only these programs on PATH, each a client of a private engine. */
function installOnly(world, programs) {
  const scripts = Object.entries(programs).map(([name, { binary }]) => [
    name,
    `#!/bin/sh\nPATH='${SYSTEM_PATH}' exec ${binary} "$@"\n`,
  ]);
  mkdirSync(join(world.dir, 'bin'));
  withHostVariables({ PATH: writeFiles(join(world.dir, 'bin'), Object.fromEntries(scripts)) });
}

/** Until it has answered, a client is known only by its name. */
function faultyClient(world, code) {
  const path = join(world.dir, world.engine.name);
  renameSync(world.faultyBinary(code), path);
  return path;
}

const initOf = (world, backend) => printed(world.box({ lifetime: 'session' }, { backend }), 'cat /proc/1/comm');

describe('finding the engine', () => {
  test('Docker comes before Podman; a bare name is looked up on PATH', async () => {
    const world = new World(engineNamed('docker'));
    installOnly(world, { docker: engineNamed('docker'), podman: engineNamed('podman') });
    expect(await initOf(world, undefined)).toBe('docker-init');
    expect(await initOf(world, docker({ binary: 'podman' }))).toBe('podman-init');
  });

  test('Podman is used where there is no Docker', async () => {
    const world = new World(engineNamed('podman'));
    installOnly(world, { podman: engineNamed('podman') });
    expect(await initOf(world, undefined)).toBe('podman-init');
  });

  test('with neither, the error says that none is installed', async () => {
    const world = new World(engineNamed('docker'));
    installOnly(world, {});
    for (const [backend, missing] of [
      [undefined, 'docker or podman'],
      [podman(), 'podman'],
      [docker({ binary: '/no/such' }), '/no/such'],
    ]) {
      expect(await failureOf(world.box({}, { backend }).exec('true'))).toMatchObject({
        code: 'ENGINE_NOT_FOUND',
        message: expect.stringContaining(`not installed: found no ${missing} `),
      });
    }
  });

  test.each(['docker', 'engine'])('a link named %s that is really Podman is treated as Podman', async (name) => {
    const world = new World(engineNamed('podman'));
    const script = readFileSync(world.engine.binary, 'utf8');
    const [program] = /\S+\/podman(?= --root)/.exec(script);
    symlinkSync(program, join(world.dir, name));
    const shim = script
      .replace(program, join(world.dir, name))
      .replace('\n', '\necho "Emulate Docker CLI using podman." >&2\n');
    writeFiles(world.dir, { 'one/docker': shim });
    copyFileSync(join(world.dir, 'one/docker'), join(world.dir, 'one/unseen'));
    withHostVariables({ PATH: [join(world.dir, 'one'), SYSTEM_PATH].join(delimiter) });

    const box = world.box({}, { backend: docker({ binary: join(world.dir, 'one/docker') }) });
    expect(await printed(box, 'cat /proc/1/comm')).toBe('podman-init');
    await box.release();
    const stranger = world.supervisor({ backend: docker({ binary: 'unseen' }) });
    expect(await stranger.sandbox('key').stop()).toMatchObject({ container: 'removed' });
    // Looking for leftover volumes the way Docker does is an error on Podman.
    expect(await stranger.reap()).toMatchObject({ errors: [] });
  });
});

describe.each(engines)('on $name', (engine) => {
  /** The error from the real client, aimed at a socket in the test's folder. */
  async function failureAt(world, socket, prefix = '') {
    const flag = engine.name === 'docker' ? '--host' : '--url';
    const home = join(world.dir, 'home');
    mkdirSync(home);
    chownSync(home, prefix ? 65534 : 0, 0);
    chmodSync(world.dir, 0o755);
    const client = `env -i PATH="$PATH" HOME=${home} XDG_RUNTIME_DIR=${home} ${prefix} ${engine.client} ${flag} unix://${socket}`;
    const binary = faultyClient(world, `exec ${client} "$@"`);
    const error = await failureOf(world.box({}, { backend: world.backend({ binary }) }).exec('true'));
    expect(error.code).toBe('ENGINE_UNAVAILABLE');
    return error.message;
  }

  async function silentSocket(world) {
    const path = join(world.dir, 'silent.sock');
    const server = createServer((connection) => connection.on('error', () => {}).resume()).listen(path);
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    chmodSync(path, 0o600);
    return path;
  }

  test('an engine that is not running', async () => {
    const world = new World(engine);
    expect(await failureAt(world, join(world.dir, 'none.sock'))).toMatch(
      /^The engine is not running: .*none\.sock.*Start it/,
    );
  });

  test('an engine that this user may not use', async () => {
    const world = new World(engine);
    const asNobody = 'setpriv --reuid=65534 --regid=65534 --clear-groups';
    expect(await failureAt(world, await silentSocket(world), asNobody)).toMatch(
      /^This user is not permitted .*docker group/,
    );
  });

  test('an engine that does not answer', async () => {
    const world = new World(engine);
    const patience = engine.name === 'podman' ? '15s' : '5s';
    expect(await failureAt(world, await silentSocket(world))).toContain(`not answering: nothing came in ${patience}`);
  });
});

test('a Podman that a busy machine is slow to start is waited for', async () => {
  const world = new World(engineNamed('podman'));
  const binary = faultyClient(world, '[ "$1" = --version ] || [ -e $dir/started ] || { sleep 6; touch $dir/started; }');
  expect(await printed(world.box({}, { backend: world.backend({ binary }) }), 'echo ran')).toBe('ran');
});
