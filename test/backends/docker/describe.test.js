import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import * as today from '../../../dist/index.js';
import { FileStore } from '../../../dist/state/file-store.js';
import { deriveImage } from '../../../fixtures/images/images.js';
import { described } from '../../support/describing.js';
import { engines, enginesNamed, PACKAGE_ROOT, World } from '../../support/world.js';
import { importRelease } from '../../upgrade/release.js';

const releases = { today };
beforeAll(async () => {
  for (const version of ['0.1.0', '0.2.0']) releases[version] = await importRelease(version);
}, 600_000);

const DEFAULTS = { lifetime: 'persistent', workspace: 'disk', entrypoint: 'auto', pids: 2048 };

function describeOnly(world, options) {
  const { salt } = new FileStore({ ...world.options(), owner: 'test' }).identity();
  return described(world.backend(options), world.containers()[0].name, salt);
}

async function make(world, version, sandbox, options) {
  const { engine } = world;
  const backend = releases[version][engine.name]({ binary: engine.binary, ...options });
  const supervisor = releases[version].createSupervisor({ ...world.options({ sandbox }), backend });
  onTestFinished(() => supervisor.close());
  await supervisor.sandbox('key').exec('true');
  return describeOnly(world, options);
}

function folderIn(world, name) {
  mkdirSync(join(world.dir, name));
  return join(world.dir, name);
}

const mountOf = (source, target, more) => ({ source, target, readOnly: false, relabel: false, ...more });
const furnished = (engine) =>
  deriveImage(engine, engine.images.bash, ['ENV FROM_IMAGE=1', 'LABEL vendor=them', 'VOLUME /data']);

test.each([
  ['docker', '0.1.0'],
  ['docker', '0.2.0'],
  ['docker-20', 'today'],
  ['podman', '0.1.0'],
  ['podman', '0.2.0'],
  ['podman-distro', '0.2.0'],
])('on %s, a container of %s shows its options in the form that they were given', async (id, version) => {
  const [engine] = enginesNamed(id);
  const world = new World(engine);
  const sandbox = {
    ...DEFAULTS,
    image: furnished(engine).replace(engine.name === 'podman' ? 'localhost/' : /^$/, ''),
    ...{ cpus: 0.29, memoryMb: 300, pids: 100, shmMb: 20, user: '1234:99', network: false },
    ...(version !== '0.1.0' && { tmpMb: 30 }),
    env: { PLAIN: 'a=b', LINES: 'one\ntwo', DOCKER_LINES: 'one\ntwo', EMPTY: '' },
    labels: { team: 'blue, "green"' },
    mounts: [mountOf(folderIn(world, 'a,b'), '/mnt/a', { readOnly: true }), mountOf(folderIn(world, 'home'), '/srv')],
  };
  expect(await make(world, version, sandbox)).toEqual(sandbox);
});

describe.each(engines)('$id', (engine) => {
  test('a container with no options shows only its defaults', async () => {
    const checked = await make(new World(engine), '0.2.0', {});
    expect(checked).toEqual({ ...DEFAULTS, image: engine.images.bash });
  });

  test('the fingerprint settles what the engine leaves open', async () => {
    const world = new World(engine);
    const volume = world.profile;
    onTestFinished(() => void world.cli('volume', 'rm', '--force', volume));
    const sandbox = {
      ...{ image: furnished(engine), lifetime: 'session', workspace: 'memory', entrypoint: 'image' },
      ...{ cpus: 100, diskMb: 5000, pids: 2048 },
      env: { FROM_IMAGE: '1', HOME: '/root', OWN: 'yes' },
      labels: { vendor: 'them' },
      mounts: [mountOf(folderIn(world, 'a'), '/mnt/a', { relabel: true }), mountOf(volume, '/mnt/volume')],
    };
    const checked = await make(world, '0.2.0', sandbox, {
      extraArgs: ['-e', 'EXTRA=1', '-v', `${world.dir}:/extra`],
    });
    expect(checked).toEqual(sandbox);
    world.cli(
      'rm',
      '--force',
      '--volumes',
      ...(engine.name === 'podman' ? ['--time=0'] : []),
      world.containers()[0].id,
    );
  });

  test('network rules are not taken for no network, nor their variables for those of the user', async () => {
    const checked = await make(new World(engine), '0.2.0', {
      network: { allow: ['a.test'] },
      env: { A: 'b' },
    });
    expect(checked).toEqual({ ...DEFAULTS, image: engine.images.bash, env: { A: 'b' } });
  });

  test("egress is told from the user's own variables", async () => {
    const world = new World(engine);
    const proxy = createServer((socket) => socket.end()).listen(0, '127.0.0.1');
    onTestFinished(() => void proxy.close());
    await once(proxy, 'listening');
    const proxyUrl = `http://127.0.0.1:${proxy.address().port}/`;
    const caCertPath = join(world.dir, 'ca.crt');
    writeFileSync(caCertPath, '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n');
    const egress = {
      proxyUrl,
      httpProxyUrl: proxyUrl,
      caCertPath,
      tokens: { API_KEY: 'stand-in' },
      hostAddress: '127.0.0.2',
    };
    const env = { OWN: 'yes', NODE_OPTIONS: '--no-warnings' };
    const checked = await make(world, '0.2.0', { egress, env });
    expect(checked).toEqual({ ...DEFAULTS, image: engine.images.bash, egress, env });
  });
});

test.each(enginesNamed('docker-rootless', 'podman-rootless'))(
  "on $id, the host's user and limits that are not enforced are told",
  async (engine) => {
    const world = new World(engine);
    const support = `${PACKAGE_ROOT}test/support/describing.js`;
    const store = `${PACKAGE_ROOT}dist/state/file-store.js`;
    const checked = await world.inHost(
      `const [{ described }, { FileStore }] = await Promise.all([import('${support}'), import('${store}')]);
      await supervisor.sandbox('key').exec('true');
      const [{ container }] = await supervisor.list();
      const { salt } = new FileStore(${JSON.stringify(world.options())}).identity();
      return described(backend({ binary: '${engine.binary}' }), container, salt);`,
      { sandbox: { user: 'host', memoryMb: 4096, cpus: 1.5 } },
    );
    const user = `${engine.user.uid}:${engine.user.gid}`;
    expect(checked).toEqual({ ...DEFAULTS, image: engine.images.bash, user, memoryMb: 4096, cpus: 1.5 });
  },
);
