import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { conformanceTests } from '../../../dist/conformance/index.js';
import { requirePrograms } from '../../../fixtures/engines/packages.js';
import { chunksWith, filesIn, storeOf } from '../../support/chunks.js';
import { printed, warningsOf, writeFiles } from '../../support/inside.js';
import {
  backendOf,
  engineNamed,
  failureOf,
  HOST_LIBRARY,
  mainEngine,
  PACKAGE_ROOT,
  scratchFolder,
  World,
} from '../../support/world.js';

const WORK = 'echo written >file; echo installed >/etc/tool; export STEP=saved';
const STATE = 'echo $(cat file /etc/tool) $STEP';
const KEPT = 'written installed saved';
const PACKING = { retention: { removeMs: 0 } };
const CASE = 'snapshots, rolls back';

test('a sleeping key is packed, and comes back for a host that was not told where to', async () => {
  const [world, snapshotDir] = [new World(mainEngine), join(scratchFolder(), 'store')];
  const box = world.box();
  await printed(box, WORK);
  await box.release();
  world.cli('kill', world.containers()[0].id);
  expect((await world.supervisor({ ...PACKING, snapshotDir }).reap()).errors).toEqual([]);
  const inWorkspace = readdirSync(join(world.stored('data')[0], 'workspace'));
  expect([world.containers(), world.stored('trash'), inWorkspace]).toEqual([[], [], []]);
  expect([world.eventsOf('packed').length, chunksWith(snapshotDir, 'written').length]).toEqual([1, 1]);

  await box.reset();
  await box.restore();
  renameSync(snapshotDir, `${snapshotDir}.away`);
  expect(await failureOf(box.exec('true'))).toMatchObject({ code: 'SNAPSHOT_FAILED', message: /does not show them/ });
  renameSync(`${snapshotDir}.away`, snapshotDir);
  expect([await printed(box, STATE), await box.snapshots(), warningsOf(world)]).toEqual([KEPT, [], []]);
});

test('packing leaves the folders that the container does not see whole', async () => {
  const world = new World(mainEngine);
  const first = world.box();
  await printed(first, `${WORK}; mkdir under; echo hidden >under/file`);
  await first.release();
  const box = world.box({ mounts: [`${scratchFolder()}:/workspace/under:ro`] });
  // It is replaced for its mount, and keeps what was installed.
  expect(await box.exec(STATE)).toMatchObject({ stdout: `${KEPT}\n`, recreatedAs: 'restarted' });
  await box.release();
  await world.supervisor(PACKING).reap();
  expect([world.containers(), await printed(first, `${STATE}; cat under/file`)]).toEqual([[], `${KEPT}\nhidden`]);
});

test.each(['Album.prototype.flush', 'Renewals.prototype.begin', 'Renewals.prototype.finish'])(
  'a host that is killed as it packs, at %s, loses nothing',
  async (step) => {
    const world = new World(mainEngine);
    const box = world.box();
    await printed(box, WORK);
    await box.release();
    const dying = `const { Album } = await import('${PACKAGE_ROOT}dist/state/snapshots/album.js');
      const { Renewals } = await import('${PACKAGE_ROOT}dist/state/renewals.js');
      const [real, { begin }] = [${step}, Renewals.prototype];
      let isArmed = ${!step.endsWith('finish')};
      Renewals.prototype.begin = function (...args) { isArmed = true; return begin.apply(this, args); };
      ${step} = function (...args) { return isArmed ? process.kill(process.pid, 'SIGKILL') : real.apply(this, args); };
      await supervisor.reap();`;
    expect(await world.host(dying, PACKING).ended).toMatchObject({ signal: 'SIGKILL' });
    expect(await printed(box, STATE)).toBe(KEPT);
  },
);

test('an archive moves a sandbox to another engine, and none of its secrets or its reach', async () => {
  const [from, to, file] = [new World(mainEngine), new World(engineNamed('podman')), join(scratchFolder(), 'archive')];
  const mounts = [`${writeFiles(scratchFolder(), { theirs: 'in the mount' })}:/mounted`];
  const source = from.box({ mounts, env: { TOKEN: 'a-secret' }, network: { allow: ['localhost'] }, pids: 100 });
  await printed(source, `${WORK}; rm /bin/vi`);
  expect(await source.export(file)).toEqual({
    bytes: statSync(file).size,
    image: mainEngine.images.bash,
    mounted: ['/mounted'],
  });
  expect([statSync(file).mode & 0o777, filesIn(storeOf(from))]).toEqual([0o600, []]);

  const box = to.box({}, { startFrom: 'record' });
  const cutShort = await failureOf(box.import(Readable.from([readFileSync(file).subarray(0, -9)])));
  expect(cutShort).toMatchObject({ code: 'SNAPSHOT_FAILED', message: /archive is refused, as it is cut short/ });
  expect([filesIn(storeOf(to)), to.stored('data'), to.stored('records')]).toEqual([[], [], []]);
  expect(await failureOf(box.import(`${file}.absent`))).toMatchObject({ code: 'SNAPSHOT_FAILED', message: /ENOENT/ });

  await box.import(file);
  expect(chunksWith(storeOf(to), 'a-secret')).toEqual([]);
  expect(await failureOf(box.import(file))).toMatchObject({ message: /import\(\) never overwrites/ });
  expect(await printed(box, `${STATE} $TOKEN $(ls /bin/vi /mounted/theirs)`)).toBe(KEPT);
  expect(await box.settings()).toEqual({ image: mainEngine.images.bash, network: false, pids: 100 });
  expect(warningsOf(to)).toEqual([expect.stringMatching(/left out: mounts, env, network/)]);
});

test('work that takes over a second tells of its progress', async () => {
  const world = new World(mainEngine);
  let delayMs = 1100;
  const slow = new Writable({
    write(_bytes, _encoding, done) {
      setTimeout(done, delayMs);
      delayMs = 0;
    },
    highWaterMark: 1,
  });
  await world.box().export(slow);
  expect(world.eventsOf('progress')).toContainEqual(
    expect.objectContaining({ key: 'key', reason: expect.stringMatching(/^Writing: .* so far$/) }),
  );
});

test('all of it works with the store on a disk that ignores case and keeps no owners', async () => {
  requirePrograms({ 'mkfs.exfat': 'exfatprogs', 'mount.exfat-fuse': 'exfat-fuse' });
  const [image, snapshotDir] = [join(scratchFolder(), 'image'), scratchFolder()];
  const run = (program, ...args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' }).trim();
  run('truncate', '--size=64M', image);
  run('mkfs.exfat', image);
  const device = run('losetup', '--find', '--show', image);
  onTestFinished(() => void run('losetup', '--detach', device));
  run('mount.exfat-fuse', device, snapshotDir);
  onTestFinished(() => void run('umount', '--lazy', snapshotDir));
  writeFileSync(join(snapshotDir, 'case'), '');
  expect(existsSync(join(snapshotDir, 'CASE'))).toBe(true);

  const subject = { backend: () => backendOf(mainEngine), sandbox: { image: mainEngine.images.bash }, snapshotDir };
  await conformanceTests(subject)
    .find(({ name }) => name.startsWith(CASE))
    .run();
  expect(filesIn(snapshotDir)).toEqual([join(snapshotDir, 'case')]);
});

test('all of it works on a rootless engine', async () => {
  const engine = engineNamed('podman-rootless');
  const body = `const { conformanceTests } = await import('${HOST_LIBRARY}/conformance.js');
    const subject = { backend: () => backend({ binary: '${engine.binary}' }), sandbox: { image: '${engine.images.bash}' } };
    await conformanceTests(subject).find(({ name }) => name.startsWith('${CASE}')).run();`;
  await expect(new World(engine).inHost(body)).resolves.toBeUndefined();
});

test('all of it works under gVisor', async () => {
  const engine = engineNamed('docker');
  const backend = () => backendOf(engine, { extraArgs: ['--runtime=runsc'] });
  const { run } = conformanceTests({ backend, sandbox: { image: engine.images.bash, network: false } }).find(
    ({ name }) => name.startsWith(CASE),
  );
  await expect(run()).resolves.toBeUndefined();
});
