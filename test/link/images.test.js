// The main job where the image or the machine offers least. Every command here is the shell's own.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { printed } from '../support/inside.js';
import { mount } from '../support/retention.js';
import { engineNamed, engines, mainEngine, World } from '../support/world.js';

async function runCommands(box) {
  await box.files.mkdir('app');
  await printed(box, 'cd app; export NAME=world');
  expect(await box.exec('echo "$NAME in $PWD"; echo no >&2; exit 3')).toMatchObject({
    stdout: 'world in /workspace/app\n',
    stderr: 'no\n',
    exitCode: 3,
  });
  const job = await box.spawn('echo "a job for $NAME"; exit 4');
  expect(await job.wait()).toEqual({ state: 'exited', exitCode: 4 });
  expect(await job.logs()).toMatchObject({ output: 'a job for world\n' });
}

async function runProcesses(box) {
  const live = await box.start('read -r line; echo "got $line"');
  live.stdin.end('this\n');
  expect([await text(live.stdout), await live.exited]).toMatchObject(['got this\n', { exitCode: 0 }]);
  const terminal = await box.start('[ -t 0 ] && read -r line && echo "got $line"', { pty: { cols: 80, rows: 24 } });
  terminal.stdin.write('that\n');
  expect(await text(terminal.stdout)).toBe('that\r\ngot that\r\n');
}

async function moveFiles(box, { dir }) {
  await box.writeFile('/workspace/site/draft', 'a page\n');
  await box.files.move('/workspace/site/draft', '/workspace/site/index.html');
  expect(await printed(box, 'read -r line </workspace/site/index.html; echo "$line"')).toBe('a page');
  expect(await box.files.list('/workspace/site')).toMatchObject([{ path: /index\.html$/, type: 'file', size: 7 }]);
  await box.files.download('/workspace/site', join(dir, 'site'));
  expect(readFileSync(join(dir, 'site/index.html'), 'utf8')).toBe('a page\n');
}

/** No shell can listen, so the server is brought along, where only this one job looks for it. */
async function servePort(box, { dir }) {
  mkdirSync(join(dir, 'server'));
  copyFileSync(execFileSync('which', ['busybox'], { encoding: 'utf8' }).trim(), join(dir, 'server/busybox'));
  await box.files.upload(join(dir, 'server'), '/workspace/server');
  await box.spawn('PATH=$PATH:/workspace/server; busybox httpd -f -p 8080 -h /workspace/site');
  await box.ports.wait(8080);
  const { url } = await box.ports.forward(8080);
  expect(await (await fetch(url)).text()).toBe('a page\n');
}

async function doMainJob(world, sandbox, backendOptions) {
  const box = world.box(sandbox, { backend: world.backend(backendOptions) });
  await runCommands(box);
  await runProcesses(box);
  await moveFiles(box, world);
  await servePort(box, world);
  const isDoorMounted = await printed(box, '[ -d /dev/.sandkeeper-host ] && echo yes; true');
  expect(await box.stop()).toMatchObject({ jobsKilled: 1 });
  expect(world.containers()).toEqual([]);
  return { box, hadDoor: isDoorMounted === 'yes' };
}

describe.each(engines)('on $name, the main job is done', (engine) => {
  test.each(['shellOnly', 'ash', 'uutils'])('in the image %s, and its files are kept', async (image) => {
    const { box } = await doMainJob(new World(engine), { image: engine.images[image] });
    expect(String(await box.readFile('/workspace/site/index.html'))).toBe('a page\n');
    await box.destroy();
  });
});

describe('the main job is done', () => {
  test('with only a shell, by a user who is not root', async () => {
    await doMainJob(new World(mainEngine), { image: mainEngine.images.shellOnly, user: '1234:1234' });
  });

  test('with only a shell, on a read-only root', async () => {
    await doMainJob(new World(mainEngine), { image: mainEngine.images.shellOnly }, { extraArgs: ['--read-only'] });
  });

  test('with a state directory whose programs may not run', async () => {
    // Podman has no daemon, so it sees what we mount.
    const world = new World(engineNamed('podman'));
    mount(world.stateDir, '--types=tmpfs', '--options=noexec,mode=700', 'tmpfs');
    await doMainJob(world, { image: world.engine.images.ash });
  });

  test.each([
    ['API', () => ({})],
    ['client', ({ binary }) => ({ binary })],
  ])("through the %s of an engine that can't see this machine's folders", async (_, optionsFor) => {
    const world = new World(engineNamed('docker'));
    // The daemon has a mount namespace of its own, which nothing mounted inside a private mount reaches.
    mount(join(world.dir, 'private'), '--types=tmpfs', '--make-private', 'tmpfs');
    world.stateDir = join(world.dir, 'private/state');
    mount(world.stateDir, '--types=tmpfs', '--options=mode=700', 'tmpfs');
    const sandbox = { image: world.engine.images.ash, workspace: 'memory' };
    expect(await doMainJob(world, sandbox, optionsFor(world.engine))).toMatchObject({ hadDoor: false });
  });
});
