import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { printed, writeFiles } from '../../support/inside.js';
import { flagsFor, sandkeeper } from '../../support/installed.js';
import { NO_HOST_PROXY, site } from '../../support/network.js';
import { dial, exchange, isOpen, serve, sharingWorld } from '../../support/ports.js';
import { mainEngine, running, scratchFolder } from '../../support/world.js';

describe("beside a host's sandbox", () => {
  let world, supervisor, box;
  const cli = (args, options) => sandkeeper([...flagsFor(world), ...args], options);
  sharingWorld(mainEngine, async (shared) => {
    world = shared;
    supervisor = world.supervisor();
    box = supervisor.sandbox('chat:42');
    await box.prewarm();
  });

  test('ps shows a command with its escapes made harmless, and interrupt kills it', async () => {
    const { result } = await running(box, `sh -c 'sleep 600; :' $'\\e[2Jname'`);
    await expect
      .poll(async () => (await cli(['ps', 'chat:42'])).stdout)
      .toMatch(/^Memory .*\nPID +PARENT +COMMAND\n.*\\u001b\[2Jname\n.*sleep 600\n$/s);
    expect(await cli(['interrupt', 'chat:42'])).toMatchObject({ code: 0, stdout: 'Interrupted 1 command.\n' });
    expect((await result).outcome).toBe('interrupted');
    expect(await cli(['ps', 'chat:43'])).toMatchObject({ code: 1, stderr: /Did you mean "chat:42"/ });
  });

  test("logs prints a job's output, and with -f follows it to its end", async () => {
    const { id } = await box.spawn('echo one; until [ -e finish ]; do sleep 0.1; done; echo two');
    const following = cli(['logs', '-f', 'chat:42']);
    await once(following.child.stdout, 'data');
    await box.exec('touch finish');
    expect(await following).toMatchObject({ code: 0, stdout: 'one\ntwo\n' });
    expect((await cli(['logs', 'chat:42', id])).stdout).toBe('one\ntwo\n');
    expect((await cli(['logs', '--list', 'chat:42'])).stdout).toMatch(`${id}  exited 0`);
  });

  test('cp copies folders and standard streams both ways', async () => {
    const folder = writeFiles(scratchFolder(), { 'src/file': 'text' });
    expect(await cli(['cp', join(folder, 'src'), 'chat:42:/workspace'])).toMatchObject({ code: 0, stderr: '' });
    expect((await cli(['cp', '-', 'chat:42:src/piped'], { input: 'piped' })).code).toBe(0);
    expect((await cli(['cp', 'chat:42:src', join(folder, 'back')])).code).toBe(0);
    expect(readFileSync(join(folder, 'back/piped'), 'utf8')).toBe('piped');
    expect(await cli(['cp', 'chat:42:src/file', '-'])).toMatchObject({ code: 0, stdout: 'text' });
    expect(await cli(['cp', 'chat:42:none', '-'])).toMatchObject({ code: 1, stderr: /no such file/ });
    expect(await cli(['cp', 'a', 'b'])).toMatchObject({ code: 2, stderr: /KEY:PATH/ });
  });

  test('cp names the links that lead out of a copy, and makes them only if asked', async () => {
    const folder = scratchFolder();
    await printed(box, 'mkdir linked; ln -s /etc linked/out');
    expect(await cli(['cp', 'chat:42:linked/.', folder])).toMatchObject({
      code: 0,
      stderr: /Left out 1 link .*: out -> \/etc\. To make it too, add --outside-links/,
    });
    expect(readdirSync(folder)).toEqual([]);
    expect(await cli(['cp', '--outside-links', 'chat:42:linked/.', folder])).toMatchObject({ code: 0, stderr: '' });
    expect(readdirSync(folder)).toEqual(['out']);
  });

  test('forward serves a port until Ctrl-C', async () => {
    await serve(box, 7000, 'exec cat');
    const forwarding = cli(['forward', 'chat:42', '7000']);
    const forward = new URL((await once(forwarding.child.stdout, 'data'))[0]);
    expect(String(await exchange(dial(forward), 'hello'))).toBe('hello');
    forwarding.child.kill('SIGINT');
    expect([(await forwarding).signal, await isOpen(forward)]).toEqual(['SIGINT', false]);
  });

  test('snapshot, fork, rollback, export, import and destroy, and ls counts what a snapshot takes', async () => {
    await printed(box, 'echo saved >file; head -c 3000000 /dev/urandom >/etc/installed');
    const id = (await cli(['snapshot', 'chat:42', '--name', 'good'])).stdout.trim();
    expect((await cli(['snapshot', '--list', 'chat:42'])).stdout).toMatch(new RegExp(`^${id}  good .* MiB$`, 'm'));
    expect(JSON.parse((await cli(['ls', '--json'])).stdout)[0].disk.bytes).toBeGreaterThan(3e6);
    await printed(box, 'echo later >file');
    expect(await cli(['fork', 'chat:42', 'twin'])).toMatchObject({ code: 0, stdout: 'Forked to twin.\n' });
    expect(await cli(['rollback', 'chat:42', 'typo'])).toMatchObject({ code: 1, stderr: /no snapshot "typo"/ });
    expect((await cli(['rollback', 'chat:42', 'good'])).code).toBe(0);
    expect([await printed(box, 'cat file'), await printed(supervisor.sandbox('twin'), 'cat file')]).toEqual([
      'saved',
      'later',
    ]);
    const archive = join(world.dir, 'archive');
    expect((await cli(['export', 'twin', archive])).stdout).toMatch(/^Exported .* MiB to /);
    expect(await cli(['import', 'twin', archive])).toMatchObject({ code: 1, stderr: /never overwrites/ });
    await cli(['destroy', 'twin']);
    expect((await cli(['import', 'twin', archive])).stdout).toMatch(/^Imported\./);
    expect(await printed(supervisor.sandbox('twin'), 'cat file; wc -c </etc/installed')).toBe('later\n3000000');
    expect((await cli(['destroy', 'twin'])).stdout).toBe('Sandbox removed, files deleted.\n');
    expect((await supervisor.list()).map(({ key }) => key)).toEqual(['chat:42']);
  });

  test('run --allow reaches that host alone, and doctor tries it', async () => {
    const { host } = await site('http://host.docker.internal');
    const wget = `busybox wget -q -O- http://${host}/; busybox wget -q http://refused.invalid/`;
    const run = ['run', '--image', mainEngine.images.bash, '--allow', host, 'ruled', '--', 'sh', '-c', wget];
    expect(await cli(run, { env: NO_HOST_PROXY })).toMatchObject({
      code: 1,
      stdout: 'hello',
      stderr: /warning: refused.invalid:80 is not in network.allow/,
    });
    const { stdout } = await cli(['doctor', '--json', '--allow', host], { env: NO_HOST_PROXY });
    expect(JSON.parse(stdout)).toContainEqual({
      check: 'network rules',
      status: 'ok',
      detail: `${host} can be reached`,
    });
    expect(await cli(['doctor', '--allow', 'https://a.example/'])).toMatchObject({ code: 2, stderr: /--allow/ });
  });
});
