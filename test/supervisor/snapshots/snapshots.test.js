import { execFileSync, spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statfsSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { keyId } from '../../../dist/policy/identity.js';
import { deriveImage } from '../../../fixtures/images/images.js';
import { printed, warningsOf, writeFiles } from '../../support/inside.js';
import {
  engineNamed,
  engines,
  enginesNamed,
  failureOf,
  mainEngine,
  running,
  scratchFolder,
  World,
} from '../../support/world.js';

const WORK = `mkdir -p /tmp/tool/DEBIAN /tmp/tool/usr/bin && cd /tmp/tool
  printf 'Package: tool\\nVersion: 1\\nArchitecture: all\\nMaintainer: test\\nDescription: test\\n' >DEBIAN/control
  printf '#!/bin/sh\\necho tool works\\n' >usr/bin/tool && chmod 4755 usr/bin/tool
  dpkg-deb --build . ../tool.deb && dpkg --install ../tool.deb && rm /usr/bin/less
  git init -q /workspace/repo && cd /workspace/repo && echo one >file && ln file twin && ln -s file link && git add .
  git -c user.name=t -c user.email=t@localhost commit -qm first && echo edited >>file
  mkdir -m 2750 theirs && mkfifo theirs/pipe && chown -R 33:34 theirs && echo note >~/.note && chmod 600 ~/.note
  export MODE=careful; greet() { echo "hello $1"; }`;
const WRECK =
  'dpkg --purge tool; touch /etc/stray /usr/bin/less; cd /; rm -rf /workspace/* ~/.note; unset MODE; unset -f greet';
const STATE = `tool; dpkg-query -W tool; ls /etc/stray /usr/bin/less 2>&1; pwd; greet $MODE; git status --short; git fsck; cat twin
  stat -c '%N %F %u:%g %a %h %Y' /usr/bin/tool file twin link theirs theirs/pipe ~/.note`;

/** Every path of the state directory that is the key's by its name or by what it says. */
function traces(world, key) {
  const named = execFileSync('find', [world.stateDir, '-name', `*${keyId(key)}*`], { encoding: 'utf8' });
  return named + spawnSync('grep', ['-rlF', '-D', 'skip', key, world.stateDir], { encoding: 'utf8' }).stdout;
}
const treeOf = (world, { id }) => join(world.stored('data')[0], 'snapshots/trees', id);
const stoppedIn = (box) => printed(box, "grep -l '^State:.T' /proc/[0-9]*/status; true");

test('a package, a repository and the shell come back as they were, with owners, modes and links', async () => {
  const world = new World(mainEngine);
  const box = world.box({ image: mainEngine.images.debian });
  await printed(box, WORK);
  const before = await printed(box, STATE);
  expect(before).toMatch(/^tool works\n.*\/workspace\/repo\nhello careful\n M file.*33:34 2750/s);
  const snapshot = await box.snapshot({ name: 'good' });
  await printed(box, WRECK);
  const { result } = await running(box, 'echo late >/workspace/late; sleep 600');

  expect(await box.rollback('good')).toEqual({
    commandsKilled: 1,
    jobsKilled: 0,
    container: 'removed',
    data: 'trashed',
  });
  expect([(await result).outcome, world.containers()]).toEqual(['interrupted', []]);
  expect(await box.exec(STATE)).toMatchObject({ stdout: `${before}\n`, recreated: false });
  expect([await box.snapshots(), warningsOf(world)]).toEqual([[snapshot], []]);
  expect(readFileSync(join(world.stored('trash')[0], 'workspace/late'), 'utf8')).toBe('late\n');
  // To another process it is no change of spec.
  expect(await printed(world.box({ image: mainEngine.images.debian, onChange: 'refuse' }), 'tool')).toBe('tool works');
});

test("ten forks of one snapshot diverge, and outlive their source's destroy()", async () => {
  const world = new World(mainEngine);
  const supervisor = world.supervisor({ pool: { size: 1 } });
  await supervisor.warm();
  const source = supervisor.sandbox('the-source');
  await printed(source, 'echo base >file; echo base >/etc/file; export KEPT=kept');
  const { id } = await source.snapshot();
  await printed(source, 'echo later >>file');
  const forks = await Promise.all(Array.from({ length: 10 }, (_, n) => source.fork(`fork-${n}`, { from: id })));
  const asItIs = await source.fork('as-it-is');
  await Promise.all(forks.slice(0, 5).map((fork) => fork.prewarm()));
  expect(await failureOf(source.fork('fork-9'))).toMatchObject({
    code: 'SNAPSHOT_FAILED',
    message: /never overwrites/,
  });
  await source.reset();
  await source.exec('echo again >file');

  const { container } = await source.inspect();
  expect(await source.destroy()).toMatchObject({ container: 'removed', data: 'deleted' });
  expect(traces(world, 'the-source')).toBe('');
  expect(world.containers().map(({ name }) => name)).not.toContain(container);
  await Promise.all(forks.map((fork, n) => printed(fork, `echo ${n} | tee -a file /etc/file`)));
  for (const [n, fork] of forks.entries())
    expect(await printed(fork, 'echo $(cat file /etc/file) $KEPT')).toBe(`base ${n} base ${n} kept`);
  expect(await printed(asItIs, 'cat file')).toBe('base\nlater');
});

test.each(engines)('under a busy writer on $name it is of one instant, and kills nothing', async (engine) => {
  const world = new World(engine);
  const box = world.box();
  const places = '/etc/count /root/count /workspace/count';
  const job = await box.spawn(`n=0; while n=$((n + 1)); do for file in ${places}; do echo $n >>$file; done; done`);
  const { result } = await running(box, 'until [ -s count ] && [ -e finish ]; do sleep 0.1; done');
  await expect.poll(() => printed(box, 'ls')).toBe('count');
  const { id } = await box.snapshot();
  await box.exec('touch finish');
  expect([(await result).exitCode, (await job.status()).state, await stoppedIn(box)]).toEqual([0, 'running', '']);
  await box.rollback(id);
  const [etc, home, workspace] = (await printed(box, `for file in ${places}; do wc -l <$file; done`))
    .split('\n')
    .map(Number);
  expect([workspace > 0, etc >= home && home >= workspace, etc - workspace <= 1]).toEqual([true, true, true]);
  expect(await box.jobs()).toEqual([]);
});

test('an unchanged file is shared, a later write changes no snapshot, and none holds a secret or a mount', async () => {
  const world = new World(mainEngine);
  const mounted = writeFiles(scratchFolder(), { theirs: 'in the mount' });
  const settings = {
    env: { FIXED: 'fixed-secret' },
    forwardEnv: ['FORWARDED'],
    mounts: [`${mounted}:/workspace/mounted`],
  };
  const box = world.box(settings, { hostEnv: { FORWARDED: 'forwarded-secret' } });
  await printed(box, 'head -c 5000000 /dev/urandom >large; echo one >small; export COPY=$FORWARDED');
  const first = await box.snapshot();
  // The same size and time: only the time of change tells.
  await printed(box, 'touch -r small /tmp/time; echo two >small; touch -r /tmp/time small');
  const second = await box.snapshot();
  await printed(box, 'echo three >small; echo more >>large');

  const fileOf = (snapshot, name) => join(treeOf(world, snapshot), 'workspace', name);
  expect([first.bytes > 5e6, second.bytes < 2e5]).toEqual([true, true]);
  expect(statSync(fileOf(second, 'large'))).toMatchObject({ ino: statSync(fileOf(first, 'large')).ino, size: 5e6 });
  expect([first, second].map((snapshot) => readFileSync(fileOf(snapshot, 'small'), 'utf8'))).toEqual([
    'one\n',
    'two\n',
  ]);
  const found = spawnSync('grep', ['-rlE', '-D', 'skip', '-e', '-secret|in the mount', world.stored('data')[0]]);
  expect([found.status, String(found.stdout)]).toEqual([1, '']);
  expect(world.cli('images', '--all', '--quiet', `--filter=label=sandkeeper.profile=${world.profile}`)).toBe('');

  await box.deleteSnapshot(first.id);
  expect(existsSync(treeOf(world, first))).toBe(false);
  await box.reset();
  expect(await box.snapshots()).toEqual([]);
  await box.restore();
  await box.rollback(second.id);
  expect(await printed(box, 'cat small mounted/theirs; echo " $COPY"')).toBe('two\nin the mount forwarded-secret');
});

test.each([
  ['a memory workspace', { workspace: 'memory', lifetime: 'session' }],
  ['a user other than root, on busybox', { user: '1234:1234', image: mainEngine.images.ash }],
])('it holds %s', async (_, settings) => {
  const box = new World(mainEngine).box(settings);
  await printed(box, 'echo 1 >file; echo 2 >~/file; KEPT=3');
  const { id } = await box.snapshot();
  await printed(box, 'rm file ~/file; touch stray; KEPT=');
  await box.rollback(id);
  expect(await printed(box, 'echo 4 >>file; echo * $(cat file ~/file) $KEPT')).toBe('file 1 4 2 3');
});

test.each(enginesNamed('docker-rootless', 'podman-rootless'))(
  'on $id it keeps owners, and destroy() deletes their files',
  async (engine) => {
    const world = new World(engine);
    const seen = await world.inHost(`const box = supervisor.sandbox('the-key');
    await box.exec('mkdir -m 700 private /opt; echo 1 >private/file; chown -R 33:34 private /opt');
    const { id } = await box.snapshot();
    await box.exec('rm -r private /opt');
    await box.rollback(id);
    const { stdout } = await box.exec('stat -c %u:%g private/file /opt');
    await box.destroy();
    return stdout;`);
    expect([seen, traces(world, 'the-key'), world.containers()]).toEqual(['33:34\n33:34\n', '', []]);
  },
);

test('a full disk is SNAPSHOT_FAILED, and leaves the sandbox and its snapshots as they were', async () => {
  const disk = scratchFolder();
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=20m', 'tmpfs', disk]);
  onTestFinished(() => void execFileSync('umount', ['--lazy', disk]));
  // A private Docker does not see what is mounted after it has started.
  const world = new World(engineNamed('podman'));
  world.stateDir = join(disk, 'state');
  const box = world.box();
  await printed(box, 'head -c 3500000 /dev/urandom >file');
  const snapshot = await box.snapshot();
  await printed(box, 'echo more >>file');
  const { bavail, bsize } = statfsSync(disk);
  writeFileSync(join(disk, 'filler'), Buffer.alloc(bavail * bsize - 3_000_000));
  const job = await box.spawn('sleep 600');
  for (const call of [() => box.snapshot(), () => box.rollback(snapshot.id), () => box.fork('twin')])
    expect(await failureOf(call())).toMatchObject({ code: 'SNAPSHOT_FAILED', message: /disk is full/ });
  expect([(await job.status()).state, await printed(box, 'tail -c 5 file'), await stoppedIn(box)]).toEqual([
    'running',
    'more',
    '',
  ]);
  expect(readdirSync(join(treeOf(world, snapshot), '..'))).toEqual([snapshot.id]);
});

test('a host killed while the sandbox is held still leaves it running, and a leftover that is swept', async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, 'mkdir many; cd many; seq 5000 | xargs touch; cd ..');
  const host = world.host("await supervisor.sandbox('key').snapshot();");
  const trees = join(world.stored('data')[0], 'snapshots/trees');
  await expect.poll(() => existsSync(trees) && readdirSync(trees).length, { interval: 5 }).toBe(1);
  host.child.kill('SIGKILL');
  await host.ended;
  expect([await printed(box, 'echo alive'), await box.snapshots()]).toEqual(['alive', []]);
  await expect.poll(() => stoppedIn(box)).toBe('');
  expect((await world.supervisor().reap()).actions).toMatchObject([{ key: 'key', action: 'remove-leftover' }]);
  expect(existsSync(trees)).toBe(false);
});

test('no snapshot keeps an agent that an older container was sent', async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, 'cd /var/lib/sandkeeper && touch sandkeeper.0123 arriving.7 other');
  const kept = readdirSync(join(treeOf(world, await box.snapshot()), 'root/var/lib/sandkeeper'));
  expect(kept.filter((name) => /^(sandkeeper|arriving|other)/.test(name))).toEqual(['other']);
});

test("a rollback that died after its deciding rename is finished by the key's next user", async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, 'echo saved >file');
  const snapshot = await box.snapshot();
  await box.fork('staged', { from: snapshot.id });
  await printed(box, 'echo wrecked >file');
  await box.stop();
  const folderOf = (key) => world.stored('data').find((path) => basename(path) === keyId(key));
  const incoming = join(folderOf('key'), '../../incoming');
  mkdirSync(incoming);
  renameSync(folderOf('staged'), join(incoming, keyId('key')));
  expect([await printed(box, 'cat file'), await box.snapshots()]).toEqual(['saved', [snapshot]]);
  expect(readFileSync(join(world.stored('trash')[0], 'workspace/file'), 'utf8')).toBe('wrecked\n');
});

test('on another image the files come back, and a warning says what does not', async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, 'echo kept >file; touch /etc/installed');
  await box.rollback((await box.snapshot()).id);
  expect(await printed(world.box({ image: mainEngine.images.dash }), 'cat file; ls /etc/installed; true')).toBe('kept');
  expect(warningsOf(world)).toEqual([expect.stringMatching(/installed .* not restored.*another image/)]);
});

test("snapshots follow a folder of the image that goes back to how it was, or becomes a link; and hold the image's volumes", async () => {
  const image = deriveImage(mainEngine, mainEngine.images.bash, [
    'RUN mkdir /opt /data && touch /data/given',
    'VOLUME /data',
  ]);
  const box = new World(mainEngine).box({ image });
  const snapshotAfter = (command) => printed(box, command).then(() => box.snapshot());
  await snapshotAfter('touch /usr/bin/tool');
  await box.stop();
  await box.snapshot();
  await snapshotAfter('touch /usr/bin/other /opt/file');
  await box.rollback((await snapshotAfter('mv /opt . && ln -s /workspace/opt /opt && mv /data/given /data/mine')).id);
  expect(await printed(box, 'echo $(readlink /opt; ls /usr/bin/other /opt/ /data)')).toBe(
    '/workspace/opt /usr/bin/other /data: mine /opt/: file',
  );
});

test('in a memory workspace it sees a write through a mapping, which sets no time', async () => {
  const world = new World(mainEngine);
  const box = world.box({ image: mainEngine.images.debian, workspace: 'memory' });
  await printed(box, 'printf AAAA >file; head -c 1000000 /dev/zero >~/large');
  await box.snapshot();
  await printed(
    box,
    `python3 -c 'import mmap; f = open("file", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0]; m[:] = b"BBBB"'`,
  );
  const { id, bytes } = await box.snapshot();
  expect([bytes < 1e6, await box.rollback(id), await printed(box, 'cat file')]).toMatchObject([
    true,
    { data: 'none' },
    'BBBB',
  ]);
});

test.each(['ash', 'debian'])('whatever the cp of %s does, a sparse file keeps its holes', async (image) => {
  const isRight = (bytes) => bytes < 1e6;
  const world = new World(mainEngine);
  const box = world.box({ image: mainEngine.images[image] });
  await printed(box, 'truncate -s 20M sparse');
  const snapshot = await box.snapshot();
  expect(
    [snapshot.bytes, statSync(join(treeOf(world, snapshot), 'workspace/sparse')).blocks * 512].map(isRight),
  ).toEqual([true, true]);
});

test.each([
  ['disk', 'before'],
  ['disk', 'after'],
  ['memory', 'before'],
])(
  'with a %s workspace, a host killed %s a rollback removes the container leaves all of the snapshot',
  async (workspace, when) => {
    const world = new World(mainEngine);
    const box = world.box({ workspace });
    await printed(box, 'echo saved | tee file >/etc/tool; export STEP=saved');
    const { id } = await box.snapshot();
    await printed(box, 'echo wrecked | tee file /etc/tool >/etc/stray; export STEP=wrecked');
    await box.release();
    const dying = `const real = backend();
    const remove = async (...args) => { ${when === 'after' ? 'await real.remove(...args);' : ''} process.kill(process.pid, 'SIGKILL'); };
    await makeSupervisor({ backend: { ...real, remove } }).sandbox('key').rollback('${id}');`;
    expect(await world.host(dying, { sandbox: { workspace } }).ended).toMatchObject({ signal: 'SIGKILL' });
    expect(await printed(box, 'echo $(cat file /etc/tool /etc/stray) $STEP')).toBe('saved saved saved');
  },
);
