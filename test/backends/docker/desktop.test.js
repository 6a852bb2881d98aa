// Docker Desktop can't run here. This is what is known of it: the engine sees the host's folders through a file
// server that carries no unix socket and keeps no owners, and a user's folder may ignore case.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startEngine, stopEngine } from '../../../fixtures/engines/engines.js';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { binaryReporting, printed, warningsOf } from '../../support/inside.js';
import { World } from '../../support/world.js';

const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' }).trim();
let engine;

function shareFolders(dir) {
  requirePrograms({ bindfs: 'bindfs', 'mkfs.exfat': 'exfatprogs', 'mount.exfat-fuse': 'exfat-fuse' });
  const [home, caseless, shared, image] = ['home', 'caseless', 'shared', 'exfat'].map((name) =>
    join(dir, `mac-${name}`),
  );
  for (const folder of [home, caseless, shared]) mkdirSync(folder);
  run('bindfs', '--chown-ignore', '--chgrp-ignore', '--perms=a+rwX', home, shared);
  run('truncate', '--size=32M', image);
  run('mkfs.exfat', image);
  const device = run('losetup', '--find', '--show', image);
  run('mount.exfat-fuse', device, caseless);
  // It goes once nothing uses it.
  run('losetup', '--detach', device);
}

beforeAll(() => {
  engine = startEngine('docker', { prepare: shareFolders });
});
afterAll(() => engine && stopEngine(engine));

function onDesktop(sandbox) {
  const world = new World(engine);
  const binary = binaryReporting(world, 's/"OperatingSystem":"[^"]*"/"OperatingSystem":"Docker Desktop"/');
  const backend = world.backend({
    binary,
    pathMap: { [join(engine.dir, 'mac-home')]: join(engine.dir, 'mac-shared') },
  });
  world.stateDir = join(engine.dir, 'mac-home', world.profile);
  return { world, box: world.box(sandbox, { backend }) };
}

test('commands, walls, ports, snapshots, forks and the trash work', async () => {
  const { world, box } = onDesktop();
  await printed(box, 'mkdir app; cd app; echo work >file; echo installed >/usr/bin/tool; export NAME=state');
  expect(await box.exec('wget -qO- http://192.168.77.1/')).toMatchObject({ refused: [{ host: '192.168.77.1' }] });
  await box.spawn('busybox httpd -f -p 8000');
  await box.ports.wait(8000);
  const { port } = await box.ports.forward(8000);
  expect(await (await fetch(`http://127.0.0.1:${port}/file`)).text()).toBe('work\n');

  const [look, { id }] = ['echo $(cat file /usr/bin/tool) $NAME', await box.snapshot()];
  await printed(box, 'rm file /usr/bin/tool');
  await box.rollback(id);
  expect(await printed(box, look)).toBe('work installed state');
  expect(await printed(await box.fork('twin'), look)).toBe('work installed state');
  await box.reset();
  expect(await printed(box, 'ls')).toBe('');
  await box.restore();
  expect(await printed(box, 'cat app/file')).toBe('work');
  expect(warningsOf(world)).toEqual([]);
});

test('a folder that ignores case is mounted, and loses no file of a download to another', async () => {
  const folder = join(engine.dir, 'mac-caseless');
  writeFileSync(join(folder, 'Note'), 'mine');
  const { box } = onDesktop({ mounts: [`${folder}:/mounted`] });
  await printed(box, 'echo ", edited" >>/mounted/note; mkdir pair; echo lower >pair/a; echo upper >pair/A');
  expect(readFileSync(join(folder, 'Note'), 'utf8')).toBe('mine, edited\n');
  await expect(box.files.download('pair', join(folder, 'pair'))).rejects.toThrow(/case/);
});
