// 0.1.0 and 0.2.0 stored no settings.
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { printed, storedConfig } from '../support/inside.js';
import { flagsFor, sandkeeper } from '../support/installed.js';
import { mainEngine, scratchFolder, World } from '../support/world.js';
import { importRelease } from './release.js';

const releases = {};
beforeAll(async () => {
  for (const version of ['0.1.0', '0.2.0']) releases[version] = await importRelease(version);
}, 900_000);

/** Does `work` with an older release. */
async function leftBy(version, sandbox, work) {
  const [world, released] = [new World(mainEngine), releases[version]];
  const old = released.createSupervisor({
    ...world.options({ sandbox }),
    backend: released.docker({ binary: mainEngine.binary }),
  });
  await printed(old.sandbox('key'), 'echo kept >note; echo installed >/etc/tool')
    .then(() => work?.(old.sandbox('key')))
    .finally(() => old.close());
  const cli = (...args) => sandkeeper([...flagsFor(world), ...args]);
  return { world, cli, run: (flags, script) => cli('run', ...flags, 'key', '--', 'sh', '-c', script) };
}

describe.each(['0.1.0', '0.2.0'])('a key of %s', (version) => {
  test('remembers what its container showed, with its old defaults left unsaid', async () => {
    const source = scratchFolder();
    const sandbox = { network: false, memoryMb: 96, env: { TOKEN: 'a-secret' }, mounts: [`${source}:/data:ro`] };
    const { world, cli, run } = await leftBy(version, sandbox);
    await cli('stop', 'key');
    expect(JSON.parse(readFileSync(world.stored('records')[0], 'utf8')).remembered.settings).toEqual({
      ...{ image: mainEngine.images.bash, network: false, memoryMb: 96, env: ['TOKEN'] },
      mounts: [{ source, target: '/data', readOnly: true, optional: false, relabel: false }],
    });
    expect(await run([], 'cat note; ls /sys/class/net')).toMatchObject({
      code: 0,
      stdout: 'kept\nlo\n',
      stderr: /without TOKEN/,
    });
    expect(storedConfig(world).HostConfig).toMatchObject({ Memory: 96 * 2 ** 20, PidsLimit: 2048 });
  });

  test('with only files left asks the command line for its settings, and not the host', async () => {
    const { world, cli, run } = await leftBy(version, { network: false }, (box) => box.stop());
    await cli('stop', 'key');
    expect([await run([], 'true'), world.containers()]).toMatchObject([
      { code: 125, stderr: /Give its settings.*--forget/ },
      [],
    ]);
    expect(await run(['--pids', '99'], 'cat note; ls /sys/class/net')).toMatchObject({
      stdout: 'kept\nlo\n',
      stderr: /gets no network/,
    });
    expect(await printed(world.box(), 'cat note')).toBe('kept');
    expect(storedConfig(world).HostConfig.NetworkMode).not.toBe('none');
  });
});

describe('a key of 0.2.0', () => {
  test('that was rolled back gets the image and the installs of its snapshot, and no network until it is given one', async () => {
    const { run } = await leftBy('0.2.0', { network: false }, async (box) => box.rollback((await box.snapshot()).id));
    expect(await run([], 'cat /etc/tool; ls /sys/class/net')).toMatchObject({
      code: 0,
      stdout: 'installed\nlo\n',
      stderr: /--public-network/,
    });
  });

  test('under rules keeps its container and its closed network, and gives its fork the same', async () => {
    const network = { allow: ['allowed.test'] };
    const { world, cli, run } = await leftBy('0.2.0', { network });
    expect(await run([], 'cat /etc/tool')).toMatchObject({ code: 0, stdout: 'installed\n' });
    await cli('fork', 'key', 'twin');
    expect(await cli('run', 'twin', '--', 'ls', '/sys/class/net', '/etc/tool')).toMatchObject({
      stdout: /^\/etc\/tool\n\n.*\nlo\n$/,
    });
    expect(await world.box({ network }).exec('cat /etc/tool')).toMatchObject({
      stdout: 'installed\n',
      recreated: false,
    });
  });
});
