import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  binaryReporting,
  printed,
  storedConfig,
  warningsOf,
  withHostVariables,
  writeFiles,
} from '../../support/inside.js';
import { engines, failureOf, scratchFolder, World } from '../../support/world.js';

const folderWith = (world, name, text = name) => writeFiles(join(world.dir, name), { file: text });

describe.each(engines)('on $name', (engine) => {
  test('paths may hold any characters, on both sides', async () => {
    const world = new World(engine);
    const names = [
      'a space',
      'a,comma',
      'a:colon',
      'a~tilde',
      'a"quote',
      "an'apostrophe",
      'a=b,ro',
      '$x *',
      'ünï 日本',
      'new\nline',
      'back\\slash',
    ];
    const box = world.box({
      mounts: names.map((name) => ({ source: folderWith(world, name), target: `/mnt/${name}` })),
    });
    for (const name of names) {
      expect(String(await box.readFile(`/mnt/${name}/file`))).toBe(name);
      await box.writeFile(`/mnt/${name}/back`, name);
      expect(readFileSync(join(world.dir, name, 'back'), 'utf8')).toBe(name);
    }
  });

  test('the short form takes ~, relative paths, colons, single files and :ro', async () => {
    const world = new World(engine);
    withHostVariables({ HOME: world.dir });
    folderWith(world, 'home');
    const mounts = [
      '~/home:/a',
      `./${relative('.', folderWith(world, 'relative'))}:/b/:rw`,
      `${folderWith(world, 'x:y, z')}:/c:ro`,
      `${folderWith(world, 'single')}/file:/etc/token:ro`,
    ];
    const box = world.box({ mounts });
    expect(await printed(box, 'cat /a/file /b/file /c/file /etc/token; touch /a/new /b/new')).toBe(
      'homerelativex:y, zsingle',
    );
    for (const path of ['/c/file', '/c/new', '/etc/token']) {
      expect((await box.exec(`echo changed >${path}`)).stderr).toMatch(/Read-only file system/);
    }
  });

  test('a missing source is an error, and is not created', async () => {
    const world = new World(engine);
    const source = join(world.dir, 'missing');
    const error = await failureOf(world.box({ mounts: [`${source}:/data`] }).exec('true'));
    expect(error).toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringContaining(`${source} does not exist`),
    });
    expect(existsSync(source)).toBe(false);
    expect(world.containers()).toEqual([]);
  });

  test('a missing optional source is a warning, and is mounted once it is there', async () => {
    const world = new World(engine);
    const source = join(world.dir, 'skills');
    const box = world.box({ mounts: [{ source, target: '/root/.skills', optional: true, readOnly: true }] });
    await printed(box, 'test ! -e /root/.skills');
    expect(warningsOf(world)).toEqual([`${source} does not exist, so /root/.skills is not mounted.`]);
    expect(existsSync(source)).toBe(false);
    await box.release();
    folderWith(world, 'skills');
    expect(await printed(box, 'cat /root/.skills/file')).toBe('skills');
  });

  test('a named volume outlives reset(), and can be read-only', async () => {
    let world;
    // Hooks run last to first, so the containers are gone by then.
    onTestFinished(() => world.cli('volume', 'rm', world.profile));
    world = new World(engine);
    const writer = world.box({ mounts: [`${world.profile}:/cache`] });
    await printed(writer, 'echo kept >/cache/file');
    await writer.reset();
    const reader = world.box({ mounts: [`${world.profile}:/cache:ro`] });
    expect(await reader.exec('cat /cache/file; touch /cache/file')).toMatchObject({
      stdout: 'kept\n',
      stderr: expect.stringContaining('Read-only'),
    });
  });

  test.each(['disk', 'memory'])(
    'a mount on /workspace replaces the %s one, and is never deleted',
    async (workspace) => {
      const world = new World(engine);
      const project = folderWith(world, 'project');
      const box = world.box({ workspace, mounts: [`${project}:/workspace/`] });
      expect(await printed(box, 'cat file; touch made')).toBe('project');
      await box.reset();
      await world.supervisor({ retention: { trashMs: 0, dataMs: 0 } }).reap();
      expect(readdirSync(project)).toEqual(['file', 'made']);
    },
  );

  test('mounts below and beside /workspace leave the managed folder in place', async () => {
    const world = new World(engine);
    const mounts = [
      `${folderWith(world, 'below')}:/workspace/projects`,
      `${folderWith(world, 'beside')}:/workspace-old`,
    ];
    const box = world.box({ mounts });
    expect(await printed(box, 'cat projects/file /workspace-old/file; touch managed')).toBe('belowbeside');
    expect(readdirSync(join(world.stored('data')[0], 'workspace'))).toEqual(['managed', 'projects']);
  });

  test("the mode of a user's folder is left alone when the sandbox is opened to another user", async () => {
    const world = new World(engine);
    const box = world.box({ user: '1234:1234', mounts: [`${folderWith(world, 'project')}:/workspace`] });
    expect(await printed(box, 'touch ~/mine && stat -c %a /workspace')).toBe('755');
  });

  test("under SELinux the managed folders are relabelled, and a user's only if asked", async () => {
    const world = new World(engine);
    const binary = binaryReporting(world, 's/"name=seccomp/"name=selinux",&/; s/("selinuxEnabled": ?)false/\\1true/');
    const mounts = [`${folderWith(world, 'asked')}:/asked:ro,z`, `${folderWith(world, 'plain')}:/plain`];
    const box = world.box({ mounts }, { backend: world.backend({ binary }) });
    expect((await box.exec('cat /asked/file /plain/file; touch /asked/file')).stderr).toMatch(/^touch.*Read-only/);
    const { Mounts, Config } = storedConfig(world);
    // Podman forgets the option once it has acted on it, but keeps its command line.
    const relabelled = Config.CreateCommand
      ? Config.CreateCommand.flatMap((arg) => /target=([^,]+).*relabel=shared/.exec(arg)?.[1] ?? [])
      : Mounts.filter(({ Mode }) => /\bz\b/.test(Mode)).map(({ Destination }) => Destination);
    expect(relabelled.sort()).toEqual(['/asked', '/dev/.sandkeeper-host', '/root', '/workspace']);
  });

  describe('a host that is itself in a container', () => {
    /** The host sees the folder `outer` at `inner`. The engine sees `inner` empty. */
    async function runHost(world, { outer, inner }, options, pathMap) {
      const binary = world.faultyBinary(`exec nsenter --mount=/proc/${process.pid}/ns/mnt "$real" "$@"`);
      const body = `const box = makeSupervisor({ backend: backend(${JSON.stringify({ binary, pathMap })}) }).sandbox('key');
        say(await box.exec('cat /project/file; touch made').catch(({ code, message }) => ({ code, message })));`;
      const script = ['-c', 'mount --bind "$0" "$1" && exec "$2" --input-type=module -e "$3"'];
      const args = [outer, inner, process.execPath, world.hostSource(body, options)];
      const host = world.start('unshare', ['--mount', 'sh', ...script, ...args]);
      expect(await host.ended, host.stderr).toMatchObject({ code: 0 });
      return host.said[0];
    }

    function folders() {
      const [outer, inner] = [scratchFolder(), scratchFolder()];
      writeFiles(outer, { 'project/file': 'seen' });
      return { outer, inner, sandbox: { mounts: [`${inner}/project:/project`] } };
    }

    const advisesPathMap = (cause) => ({
      code: 'CREATE_FAILED',
      message: expect.stringMatching(new RegExp(`${cause}.*pathMap`)),
    });

    test('is told when a mount would be empty', async () => {
      const paths = folders();
      const world = new World(engine);
      mkdirSync(join(paths.inner, 'project'));
      expect(await runHost(world, paths, { sandbox: paths.sandbox })).toEqual(
        advisesPathMap('is empty in the sandbox'),
      );
      expect(world.containers()).toEqual([]);
    });

    test("is told when the engine can't see the state directory, which the engine does not create", async () => {
      const paths = folders();
      const said = await runHost(new World(engine), paths, { stateDir: join(paths.inner, 'state') });
      expect(said).toEqual(advisesPathMap("can't see a folder"));
      expect(readdirSync(paths.inner)).toEqual([]);
    });

    test('gets its mounts and its workspace through pathMap', async () => {
      const paths = folders();
      const { outer, inner, sandbox } = paths;
      const pathMap = { [`${inner}/`]: outer, '/tmp': '/shorter', [`${inner}/proj`]: '/not-a-parent' };
      const said = await runHost(new World(engine), paths, { sandbox, stateDir: join(inner, 'state') }, pathMap);
      expect(said).toMatchObject({ stdout: 'seen', exitCode: 0 });
      expect(readdirSync(outer, { recursive: true })).toContainEqual(expect.stringMatching(/workspace\/made$/));
    });
  });
});
