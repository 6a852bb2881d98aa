import { existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { deriveImage } from '../../../fixtures/images/images.js';
import { printed, writeFiles } from '../../support/inside.js';
import { mount } from '../../support/retention.js';
import { engineNamed, engines, failureOf, mainEngine, scratchFolder, World } from '../../support/world.js';

/** A few small files, which a container writes by itself, in each place that a mount of ours may hide. */
const FEW_FILES = `RUN mkdir -p /root/.tool/bin /home/app /run/service /workspace/app && cd /root/.tool \
  && printf '#!/bin/sh\\necho tool 100%%\\n' >bin/tool && chmod 4750 bin/tool && chown 77:88 bin && ln -s /etc/passwd link \
  && printf '\\055\\000\\377\\047' >'odd $name' && touch -d @1000000000 'odd $name' && echo project >/workspace/app/README \
  && echo note | tee /home/app/note >/tmp/note && chown -R 1000 /home/app && chown 33:33 /run/service && chmod 2775 /run/service`;
/** With these, a helper has to copy them. */
const MANY_FILES =
  'RUN for d in /root /workspace /home /tmp; do mkdir $d/many; for n in $(seq 70); do : >$d/many/$n; done; done';

const imageOf = (engine, size, ...more) =>
  deriveImage(engine, engine.images.dash, [FEW_FILES, ...(size === 'many' ? [MANY_FILES] : []), ...more]);

const LOOK = `cd /root/.tool; bin/tool; cat /workspace/app/README /home/app/note /tmp/note; readlink link
  od -An -tx1 odd*; stat -c '%u:%g %a' bin /home/app/note /run/service`;
const SEEN = [
  ...['tool 100%', 'project', 'note', 'note', '/etc/passwd', ' 2d 00 ff 27'],
  ...['77:88 755', '1000:0 644', '33:33 2775'],
].join('\n');

/** The disk is mounted first, so that it outlasts the world's supervisors. */
function worldOnDisk(options) {
  const disk = scratchFolder();
  mount(disk, '--types=tmpfs', `--options=${options}`, 'tmpfs');
  // A private Docker does not see what is mounted after it has started.
  return Object.assign(new World(engineNamed('podman')), { stateDir: join(disk, 'state') });
}

const helpersOf = (world, scope) => world.cli('ps', '--all', '--quiet', `--filter=label=sandkeeper.helper=${scope}`);
const scopeOf = (world) => world.containers()[0].labels['sandkeeper.scope'];

/** A sandbox whose seeding helper never gets its call, and has half a draft, so long as `binary` is the engine's client. */
function slowSeeding(world) {
  const { engine } = world;
  const image = deriveImage(engine, engine.images.dash, [MANY_FILES, 'RUN rm -r /root/many']);
  const binary = world.faultyBinary(
    'case "$*" in *--name=sandkeeper-seed-*) { cat >/dev/null; :; } | "$real" "$@"; exit ;; esac',
  );
  const workspace = () => join(world.stored('data')[0] ?? '/none', 'workspace');
  const helpers = (...filters) => world.cli('ps', '--all', '--quiet', `--filter=ancestor=${image}`, ...filters);
  async function isHalfWay() {
    const seeding = () => helpers('--filter=name=sandkeeper-seed-', '--filter=status=running');
    await expect.poll(seeding, { timeout: 60_000, interval: 300 }).not.toBe('');
    writeFiles(join(workspace(), '.sandkeeper-seed.draft/many'), { half: '' });
  }
  return { sandbox: { image }, binary, helpers, isHalfWay };
}

test("a sweep removes the image's volumes that Docker leaves of each kind of helper", async () => {
  const world = new World(engineNamed('docker'));
  const image = imageOf(world.engine, 'many', `VOLUME /${world.profile}`);
  // As when the engine stops between a container's removal and its volumes'.
  const binary = world.faultyBinary(`leave() {
      id=$("$real" create "$@") && "$real" inspect --format '{{range .Mounts}}{{println .Name}}{{end}}' $id >>$dir/left
      "$real" rm $id >/dev/null
    }
    [ "$1 $2" != 'container run' ] || (shift 2; leave "$@") </dev/null`);
  const backend = world.backend({ binary });
  const supervisor = world.supervisor({ backend, sandbox: { image } });
  await printed(supervisor.sandbox('key'), 'true');
  await backend.scrub(scratchFolder(), image, new AbortController().signal, { 'sandkeeper.scope': scopeOf(world) });

  const left = readFileSync(join(world.dir, 'left'), 'utf8').split('\n').filter(Boolean);
  const stillThere = () =>
    world
      .cli('volume', 'ls', '--quiet')
      .split('\n')
      .filter((name) => left.includes(name));
  // Those that read the image, seed the folders and scrub.
  expect(stillThere().length).toBeGreaterThanOrEqual(3);
  await supervisor.reap();
  expect(stillThere()).toEqual([]);
});

describe.each(engines)('on $id', (engine) => {
  describe.each(['few', 'many'])('an image with %s files', (size) => {
    test('has them in a disk workspace at first and after reset(), and leaves later changes alone', async () => {
      const world = new World(engine);
      const box = world.box({ image: imageOf(engine, size) });
      expect(await printed(box, LOOK)).toBe(SEEN);
      expect(statSync(join(world.stored('data')[0], 'home/.tool/bin/tool')).mode & 0o7777).toBe(0o750);
      expect(await printed(box, 'stat -c %Y odd*')).toBe('1000000000');
      await printed(box, 'rm -r /root/.tool; echo mine >/workspace/app/README');
      await box.stop();
      expect(await printed(box, 'ls -A /root | grep -v many; cat app/README')).toBe('mine');

      await box.reset();
      expect(await printed(box, LOOK)).toBe(SEEN);
      expect(helpersOf(world, scopeOf(world))).toBe('');
      // The image's files are not the newer data that restore() refuses to overwrite.
      expect(await box.restore()).toMatchObject({ restored: true });
      expect(readFileSync(join(world.stored('data')[0], 'workspace/app/README'), 'utf8')).toBe('mine\n');
      expect(world.stored('trash')).toEqual([]);
    });

    test('has them in a memory workspace, after a restart too, beside what the user mounts', async () => {
      const world = new World(engine);
      const mine = writeFiles(join(world.dir, 'mine'), { own: 'own' });
      const mounts = [`${mine}:/root/.tool/cache`, `${mine}:/home/many`];
      const box = world.box({ image: imageOf(engine, size), workspace: 'memory', tmpMb: 8, mounts });
      expect(await printed(box, LOOK)).toBe(SEEN);
      const scope = scopeOf(world);
      await box.release();
      world.cli('stop', '-t', '0', world.containers()[0].id);
      expect(await printed(box, LOOK)).toBe(SEEN);
      expect(readdirSync(mine)).toEqual(['own']);
      await box.stop();
      expect(world.cli('volume', 'ls', '--quiet', `--filter=label=sandkeeper.scope=${scope}`)).toBe('');
    });
  });

  test("the image's entrypoint finds the image's files, and starts in its directory", async () => {
    const script = `RUN printf '#!/bin/sh\\ncat README >/tmp/read; exec "$@"\\n' >/workspace/app/enter && chmod +x /workspace/app/enter`;
    const image = imageOf(engine, 'few', script, 'WORKDIR /workspace/app', 'ENTRYPOINT ["./enter"]');
    const box = new World(engine).box({ image, entrypoint: 'image', cwd: 'image' });
    expect(await printed(box, 'cat /tmp/read; pwd')).toBe('project\n/workspace/app');
  });

  test('a mount in extraArgs replaces ours, in any spelling, and keeps its mode', async () => {
    const world = new World(engine);
    const [project, home] = ['project', 'home'].map((name) => writeFiles(join(world.dir, name), { [name]: '' }));
    const extraArgs = [
      '-v',
      `${project}:/workspace/`,
      `--mount=type=bind,src=${home},dst=/root`,
      '--tmpfs',
      '/tmp:size=3m',
    ];
    const sandbox = { image: imageOf(engine, 'few'), user: '1234:1234', tmpMb: 8 };
    const box = world.box(sandbox, { backend: world.backend({ extraArgs }) });
    expect(await printed(box, "echo $(ls -A /workspace; ls -A ~; grep -c ' /tmp .*size=3072k' /proc/mounts)")).toBe(
      'project home 1',
    );
    expect([project, home].map((folder) => statSync(folder).mode & 0o777)).toEqual([0o755, 0o755]);
  });

  test('a helper goes with a host that is killed while seeding, and the next host seeds it all', async () => {
    const world = new World(engine);
    const { sandbox, binary, helpers, isHalfWay } = slowSeeding(world);
    const host = world.host(`await supervisor.sandbox('key').exec('true')`, { sandbox, binary });
    await isHalfWay();
    host.child.kill('SIGKILL');
    await expect.poll(helpers, { timeout: 30_000, interval: 300 }).toBe('');
    expect(await printed(world.box(sandbox), 'ls -A; ls many | wc -l')).toBe('many\n70');
  });
});

describe('on one engine', () => {
  const engine = mainEngine;

  test('a new key costs no container but its own, in a new process too', async () => {
    const world = new World(engine);
    const binary = world.faultyBinary('case "$1 $2" in run* | "container run") echo run >>"$dir/runs" ;; esac');
    const runsFor = async (key) => {
      rmSync(join(world.dir, 'runs'), { force: true });
      const body = `return (await supervisor.sandbox('${key}').exec('ls -A ~')).stdout`;
      expect(await world.inHost(body, { binary, sandbox: { image: engine.images.debian } })).toContain('.bashrc');
      return readFileSync(join(world.dir, 'runs'), 'utf8');
    };
    expect([await runsFor('first'), await runsFor('second')]).toEqual(['run\nrun\n', 'run\n']);
  });

  test("data with only the image's files is simply deleted, and with one change goes to the trash", async () => {
    const world = new World(engine);
    const supervisor = world.supervisor({ sandbox: { image: imageOf(engine, 'many') }, retention: { dataMs: 0 } });
    for (const [key, command] of Object.entries({ looked: 'touch x; rm x', changed: 'echo x >~/many/70' })) {
      await printed(supervisor.sandbox(key), command);
      await supervisor.sandbox(key).stop();
    }
    const { actions } = await supervisor.reap();
    expect(actions.map(({ key, action }) => `${key} ${action}`).sort()).toEqual([
      'changed trash-data',
      'looked delete-empty-data',
      'looked forget',
    ]);
    expect([world.stored('data').length, world.stored('trash').length]).toEqual([0, 1]);
  });

  test.each(['few', 'many'])("data that was never seeded gains %s files, and none over the user's", async (size) => {
    const world = new World(engine);
    const before = world.box();
    await printed(before, 'mkdir app && echo mine >app/own && ln -s /nowhere ~/many');
    await before.stop();
    const box = world.box({ image: imageOf(engine, size) });
    expect(await printed(box, 'ls app; readlink ~/many; ~/.tool/bin/tool')).toBe('own\n/nowhere\ntool 100%');
  });

  test('stop() ends a seeding, and leaves no helper', async () => {
    const world = new World(engine);
    const { sandbox, binary, helpers, isHalfWay } = slowSeeding(world);
    const box = world.box(sandbox, { backend: world.backend({ binary }) });
    const result = box.exec('true');
    await isHalfWay();
    await box.stop();
    expect(await result).toMatchObject({ outcome: 'interrupted' });
    await expect.poll(helpers, { timeout: 30_000, interval: 300 }).toBe('');
    await world.supervisor({ retention: { dataMs: 0 } }).reap();
    expect([...world.stored('data'), ...world.stored('trash')]).toEqual([]);
  });

  test('a sweep removes a helper that never started, once it is old', async () => {
    const world = new World(engine);
    await printed(world.box(), 'true');
    const scope = scopeOf(world);
    const id = world.cli('create', `--label=sandkeeper.helper=${scope}`, engine.images.ash, 'true');
    await world.supervisor().reap();
    expect(id).toContain(helpersOf(world, scope) || 'none');
    const aged = `[ "$2" = inspect ] && { "$real" "$@" | sed 's/"Created": "[0-9]*/"Created": "2020/'; exit; }`;
    await world.supervisor({ backend: world.backend({ binary: world.faultyBinary(aged) }) }).reap();
    expect(helpersOf(world, scope)).toBe('');
  });

  test('a copy that fails is an error, and leaves nothing', async () => {
    const world = worldOnDisk('size=10m');
    const image = imageOf(world.engine, 'many', 'RUN head -c 12000000 /dev/zero >/workspace/large');
    const error = await failureOf(world.box({ image }).exec('true'));
    expect(error).toMatchObject({ code: 'CREATE_FAILED', message: expect.stringContaining('no space left') });
    expect([...world.containers(), ...world.stored('data'), ...world.stored('trash')]).toEqual([]);
  });

  test('helpers are sent the agent where the state directory runs no programs', async () => {
    const world = worldOnDisk('noexec');
    const box = world.box({ image: imageOf(world.engine, 'many') });
    expect(await printed(box, 'cat app/README; ls many | wc -l')).toBe('project\n70');
    const { id } = await box.snapshot();
    await printed(box, 'rm -r /workspace/app');
    await box.rollback(id);
    expect(await printed(box, 'cat /workspace/app/README')).toBe('project');
  });

  test("helpers are sent the agent where the engine can't see our folders, and a memory workspace gets its files", async () => {
    const world = new World(engine);
    const backend = world.backend({ pathMap: { [world.stateDir]: join(world.dir, 'unseen') } });
    const box = world.box({ image: imageOf(engine, 'many'), workspace: 'memory', tmpMb: 8 }, { backend });
    expect(await printed(box, LOOK)).toBe(SEEN);
    expect(helpersOf(world, scopeOf(world))).toBe('');
  });

  test("an image's device never reaches the host", async () => {
    const world = new World(engine);
    const box = world.box({ image: imageOf(engine, 'few', 'RUN mknod /workspace/device c 1 3') });
    await printed(box, 'true');
    expect(readdirSync(join(world.stored('data')[0], 'workspace'))).toEqual(['app']);
  });

  test("the image's user has their own files in a memory workspace", async () => {
    const box = new World(engine).box({ image: engine.images.debianUser, workspace: 'memory' });
    expect(await printed(box, 'echo >>~/.bashrc && touch ~/new here && ~/.toolchain/bin/toolchain')).toBe(
      'toolchain 1.0',
    );
  });

  test('under --read-only, /tmp can be written, git works, and a mounted gitconfig is left alone', async () => {
    const world = new World(engine);
    const gitconfig = join(writeFiles(join(world.dir, 'etc'), { gitconfig: '[user]\nname = Mine\n' }), 'gitconfig');
    for (const extraArgs of [['--read-only'], []]) {
      const sandbox = { image: engine.images.debianProject, mounts: [`${gitconfig}:/etc/gitconfig`] };
      const box = world.box(sandbox, { backend: world.backend({ extraArgs }) });
      const command = 'touch /tmp/a /var/tmp/a /var/lock/a && chown 99 . .git && git status -s && git config user.name';
      expect(await printed(box, `${command}; stat -c %U /run/service`)).toBe('Mine\nwww-data');
      await box.stop();
    }
    expect(readFileSync(gitconfig, 'utf8')).toBe('[user]\nname = Mine\n');
  });

  test("ordinary builds fit the defaults, and cwd may be the image's", async () => {
    const box = new World(engine).box({ image: engine.images.debianProject, cwd: 'image' });
    const threads =
      'import threading, time; [threading.Thread(target=time.sleep, args=(1,)).start() for _ in range(300)]';
    expect(await printed(box, `fallocate -l 600M /tmp/large && rm /tmp/large && python3 -c '${threads}' && pwd`)).toBe(
      '/srv/app',
    );
  });

  test('root can signal a daemon that dropped to another user, and a timeout kills it', async () => {
    const box = new World(engine).box({ image: engine.images.debian });
    const daemon = `setpriv --reuid=33 sleep 600 & until [ "$(pgrep -u 33 sleep)" ]; do sleep 0.05; done`;
    expect(await printed(box, `${daemon}; kill $! && wait $!; echo $?`)).toBe('143');
    expect(await box.exec(`${daemon}; wait`, { timeoutMs: 1500 })).toMatchObject({ outcome: 'timeout' });
    expect(await box.exec('pgrep -u 33')).toMatchObject({ exitCode: 1 });
  });
});

test("a create that is cancelled removes what it left in Podman's storage alone", async () => {
  const world = new World(engineNamed('podman'));
  const binary = world.faultyBinary(`case "$*" in
    run*) for arg; do case $arg in --name=*) echo "\${arg#*=}" >"$dir/name" ;; esac; done; exec sleep 600 ;;
    ps*--external*) echo "stranger other Storage"; echo "half-made $(cat "$dir/name") Storage"; exit ;;
    'rm --force '*) echo "$3" >>"$dir/removed"; exit ;;
  esac`);
  const box = world.box({ lifetime: 'session' }, { backend: world.backend({ binary }) });
  const result = box.exec('true');
  await expect.poll(() => existsSync(join(world.dir, 'name')), { timeout: 60_000 }).toBe(true);
  await Promise.all([box.stop(), result]);
  await expect.poll(() => readFileSync(join(world.dir, 'removed'), 'utf8'), { timeout: 30_000 }).toBe('half-made\n');
});
