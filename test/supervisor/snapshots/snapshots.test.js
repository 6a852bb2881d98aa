import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { keyId } from '../../../dist/policy/identity.js';
import { deriveImage } from '../../../fixtures/images/images.js';
import { chunksWith, filesIn, storeOf } from '../../support/chunks.js';
import { printed, warningsOf, writeFiles } from '../../support/inside.js';
import { mount } from '../../support/retention.js';
import {
  engineNamed,
  engines,
  enginesNamed,
  failureOf,
  mainEngine,
  PACKAGE_ROOT,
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
  await source.exec('echo only-the-sources >file');
  await source.snapshot();
  expect(chunksWith(storeOf(world), 'only-the-sources')).toHaveLength(1);

  const { container } = await source.inspect();
  expect(await source.destroy()).toMatchObject({ container: 'removed', data: 'deleted' });
  expect([traces(world, 'the-source'), chunksWith(storeOf(world), 'only-the-sources')]).toEqual(['', []]);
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

test('what has not changed is shared, also within a file, and no snapshot holds a secret or a mount', async () => {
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
  const third = await box.snapshot();

  expect([first.bytes > 5e6, second.bytes < 2e4, third.bytes < 1e6]).toEqual([true, true, true]);
  const counts = (...texts) => texts.map((text) => chunksWith(storeOf(world), text).length);
  expect(counts('\0\0\0\x04one\n', '\0\0\0\x04two\n', '-secret', 'in the mount')).toEqual([1, 1, 0, 0]);
  expect(world.cli('images', '--all', '--quiet', `--filter=label=sandkeeper.profile=${world.profile}`)).toBe('');

  await box.deleteSnapshot(first.id);
  expect(counts('\0\0\0\x04one\n', '\0\0\0\x04two\n')).toEqual([0, 1]);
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

test("it holds what root has installed for an image's USER", async () => {
  const world = new World(mainEngine);
  const box = world.box({ image: deriveImage(mainEngine, mainEngine.images.bash, ['USER 1234:1234']) });
  await box.exec('echo 1 >/etc/tool; echo 2 >/workspace/roots; chmod 600 /workspace/roots', { user: 'root' });
  await printed(box, 'export KEPT=3');
  await box.rollback((await box.snapshot()).id);
  expect(await printed(box, 'echo $(cat /etc/tool; stat -c %u:%a roots) $KEPT; KEPT=4')).toBe('1 0:600 3');
  expect([await printed(box, 'echo $KEPT'), warningsOf(world)]).toEqual(['4', []]);
});

test("commands go on working after a snapshot beside another user's process, and a setgid file comes back", async () => {
  const box = new World(mainEngine).box({ image: mainEngine.images.debian });
  await box.spawn('setpriv --reuid=33 --regid=33 --clear-groups sleep 600');
  await printed(
    box,
    'until pgrep -u 33; do sleep 0.05; done; touch shared; chgrp 33 shared; setpriv --regid=33 --clear-groups chmod 2755 shared',
  );
  const { id } = await box.snapshot();
  expect([await printed(box, 'KEPT=1'), await printed(box, 'echo $KEPT'), await stoppedIn(box)]).toEqual(['', '1', '']);
  await box.rollback(id);
  expect([await printed(box, 'KEPT=2'), await printed(box, 'echo $KEPT $(stat -c %g:%a shared)')]).toEqual([
    '',
    '2 33:2755',
  ]);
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
  mount(disk, '--types=tmpfs', '--options=size=20m', 'tmpfs');
  // A private Docker does not see what is mounted after it has started.
  const world = new World(engineNamed('podman'));
  world.stateDir = join(disk, 'state');
  const box = world.box();
  await printed(box, 'head -c 3500000 /dev/urandom >file');
  const snapshot = await box.snapshot();
  await printed(box, 'head -c 3500000 /dev/urandom >file; echo more >>file');
  const before = filesIn(storeOf(world));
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
  expect(filesIn(storeOf(world))).toEqual(before);
});

/** Takes a snapshot in a host of its own, which stops reading at the point where the sandbox is held still. */
async function heldByAnother(world, box, sandbox) {
  // It is new each time that it is read, and more than fits on the way to the host.
  const rewrite = 'import os\nf = open("busy", "wb", 0)\nwhile True: os.pwrite(f.fileno(), os.urandom(16 << 20), 0)';
  const writer = await box.spawn(`python3 -c '${rewrite}'`);
  await printed(box, 'until [ "$(wc -c <busy)" = 16777216 ]; do sleep 0.05; done');
  const stalling = `const { ByteReader } = await import('${PACKAGE_ROOT}dist/util/byte-reader.js');
    const { read } = ByteReader.prototype;
    let passes = 0;
    ByteReader.prototype.read = async function (count) {
      const bytes = await read.call(this, count);
      if (String(bytes.subarray(0, 6)) === 'B\\0\\0\\0\\0' && ++passes === 2) await Promise.all([say('held'), heard()]);
      return bytes;
    };
    await supervisor.sandbox('key').snapshot();
    await supervisor.close();`;
  const host = world.host(stalling, { sandbox });
  await host.hears('held');
  return { host, writer };
}

test('a host killed while the sandbox is held still leaves it running, and a leftover that is swept', async () => {
  const [world, sandbox] = [new World(mainEngine), { image: mainEngine.images.debian }];
  const box = world.box(sandbox);
  const { host, writer } = await heldByAnother(world, box, sandbox);
  host.child.kill('SIGKILL');
  await host.ended;
  expect([await stoppedIn(box), (await writer.status()).state, await box.snapshots()]).toEqual(['', 'running', []]);
  expect((await world.supervisor().reap()).actions).toMatchObject([{ key: 'key', action: 'remove-leftover' }]);
  expect(filesIn(storeOf(world))).toEqual([]);
});

test('a command that is interrupted while the sandbox is held still is dead, and that time is not counted', async () => {
  const [world, sandbox] = [new World(mainEngine), { image: mainEngine.images.debian }];
  const box = world.box(sandbox);
  const interruption = new AbortController();
  const waiting = 'until [ -e go ]; do sleep 0.05; done; touch late';
  const doomed = box.exec(waiting, { signal: interruption.signal });
  const { host } = await heldByAnother(world, box, sandbox);
  const patient = box.exec('echo ran', { timeoutMs: 2000 });
  interruption.abort();
  expect(await doomed).toMatchObject({ outcome: 'interrupted' });
  await sleep(2500);
  host.tell();
  expect(await patient).toMatchObject({ outcome: 'exited', stdout: 'ran\n' });
  expect(await printed(box, 'touch go; sleep 0.3; ls')).toBe('busy\ngo');
});

test('no snapshot keeps an agent that an older container was sent', async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, 'cd /var/lib/sandkeeper && touch sandkeeper.0123 arriving.7 other');
  await box.rollback((await box.snapshot()).id);
  expect(await printed(box, "ls /var/lib/sandkeeper | grep -E '^(sandkeeper|arriving|other)'")).toBe('other');
});

test.each([
  ['damaged', (path) => writeFileSync(path, 'damaged')],
  ['missing', rmSync],
])('a %s chunk is an error that names the snapshot, and the next snapshot mends it', async (what, harm) => {
  const world = new World(mainEngine);
  const box = world.box();
  await printed(box, 'echo precious >file');
  const { id } = await box.snapshot({ name: 'good' });
  const job = await box.spawn('sleep 600');
  harm(chunksWith(storeOf(world), 'precious')[0]);
  const { code, message } = await failureOf(box.rollback('good'));
  expect([code, message]).toEqual(['SNAPSHOT_FAILED', expect.stringMatching(`"good" \\(${id}\\).* is ${what}`)]);
  expect([(await job.status()).state, world.stored('trash')]).toEqual(['running', []]);
  await box.snapshot();
  await box.rollback('good');
  expect(await printed(box, 'cat file')).toBe('precious');
});

test.each(['disk', 'memory'])('what a rollback replaces in a %s workspace can be restored', async (workspace) => {
  const world = new World(mainEngine);
  const box = world.box({ workspace, memoryMb: 128 });
  await printed(box, 'head -c 50000000 /dev/zero >large');
  const { id } = await box.snapshot();
  await printed(box, 'echo later | tee file >/etc/tool; export STEP=later');
  expect(await box.rollback(id)).toMatchObject({ data: 'trashed' });
  const [entry] = await world.supervisor().trash('key');
  await printed(box, 'test ! -e file');
  await box.rollback(id);
  expect(await printed(box, 'wc -c <large')).toBe('50000000');
  // Restored files count towards the sandbox's own limit.
  if (workspace === 'memory') expect((await box.inspect()).usage.memoryBytes).toBeGreaterThan(5e7);
  await box.stop();
  await box.restore({ id: entry.id });
  expect(await printed(box, 'echo $(cat file /etc/tool) $STEP')).toBe('later later later');
  await box.destroy();
  expect(filesIn(storeOf(world))).toEqual([]);
});

test('the workspace is whole where the engine shows other sources for our mounts', async () => {
  const world = new World(mainEngine);
  const binary = world.faultyBinary(`case "$*" in *inspect*)
    "$real" "$@" | sed -E 's|("Source": ?")[^"]*|\\1/run/desktop/mnt/host/0123|g'; exit; esac`);
  const box = world.box(undefined, { backend: world.backend({ binary }) });
  await printed(box, 'echo kept >file');
  await box.rollback((await box.snapshot()).id);
  expect(await printed(box, 'cat file')).toBe('kept');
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
    { data: 'trashed' },
    'BBBB',
  ]);
});

test('a sparse file of 8 GB costs only what it holds, and keeps its holes', async () => {
  const box = new World(mainEngine).box({ workspace: 'memory' });
  await printed(box, 'truncate -s 4G sparse; echo middle >>sparse; truncate -s 8G sparse');
  const { id, bytes } = await box.snapshot();
  await box.rollback(id);
  expect([bytes < 1e5, await printed(box, "stat -c '%s %b' sparse")]).toEqual([true, `${2 ** 33} 8`]);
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
