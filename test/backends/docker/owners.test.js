// Whose files a sandbox leaves in a mounted folder, and calls that name a user.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { printed, warningsOf } from '../../support/inside.js';
import { engines, enginesNamed, failureOf, mainEngine, running, World } from '../../support/world.js';

const GIT = 'git -c user.name=A -c user.email=a@localhost';
const BUILD = `mkdir -p out/deep && echo 'int main(){}' >>main.c && cc -o out/deep/main main.c && ${GIT} add -A && ${GIT} commit -qm built`;
const INSTALL = `mkdir -p /tmp/p/DEBIAN /tmp/p/usr/bin && cp /bin/true /tmp/p/usr/bin/tool &&
  printf 'Package: tool\\nVersion: 1\\nArchitecture: all\\nMaintainer: A\\nDescription: A\\n' >/tmp/p/DEBIAN/control &&
  dpkg -b /tmp/p /tmp/tool.deb >/dev/null && apt-get install -qy /tmp/tool.deb >/dev/null && tool`;
/** pip's own test of its cache folder, in pip._internal.utils.filesystem. */
const PIP_TAKES_HOME = `python3 -c 'import glob, os, sys
sys.path += glob.glob("/usr/share/python-wheels/pip-*.whl")
from pip._internal.utils.filesystem import check_path_owner
sys.exit(not check_path_owner(os.path.expanduser("~/.cache/pip")))'`;

function repositoryOf(world, { uid, gid }, name = 'repository') {
  const folder = join(world.dir, name);
  chmodSync(world.dir, 0o755);
  execFileSync('git', ['init', '-q', folder]);
  execFileSync('chown', ['-R', `${uid}:${gid}`, folder]);
  return folder;
}

function expectOwnerCanGoOn(folder, { uid, gid }) {
  const asOwner = (script) =>
    execFileSync('sh', ['-ec', script], { cwd: folder, uid, gid, env: { PATH: '/usr/bin:/bin' }, encoding: 'utf8' });
  expect(asOwner(`find . ! -uid ${uid} -o ! -gid ${gid}`)).toBe('');
  expect(asOwner(`echo >>main.c; ${GIT} commit -qam mine; git log --format=%s; rm -r .git ./*; ls -A`)).toBe(
    'mine\nbuilt\n',
  );
}

describe.each(engines)('on $name', (engine) => {
  test("what commands, jobs and file calls write in a mount is its owner's, and packages still install", async () => {
    const [world, owner] = [new World(engine), { uid: 4321, gid: 4322 }];
    const folder = repositoryOf(world, owner);
    const box = world.box({ image: engine.images.debian, mounts: [`${folder}:/workspace`] });
    await box.writeFile('made/by/call', 'text');
    await (await box.spawn('mkdir by-job; touch by-job/file')).wait();
    await printed(box, `${BUILD} && ${INSTALL} && ${PIP_TAKES_HOME} && touch /usr/lib/anywhere`);
    const who =
      'whoami; echo ~; sudo id -u; bash -lc "sudo -u www-data id -u"; sudo -u www-data touch /etc/no 2>/dev/null || echo no';
    expect(await printed(box, who)).toBe('sandbox\n/root\n0\n33\nno');

    const stopped = await box.exec('(sudo setsid sleep 611 &); sleep 612', { timeoutMs: 1500 });
    expect([stopped.outcome, world.processes().filter((line) => /sleep 61/.test(line))]).toEqual(['timeout', []]);

    await box.stop();
    expect(await printed(box, 'touch again ~/again; sudo id -u')).toBe('0');
    expect(await printed(box, 'id -u', { user: 'root' })).toBe('0');
    expect(warningsOf(world)).toEqual([]);
    expectOwnerCanGoOn(folder, owner);
  });

  test("an image's USER can edit a mount, keeps its home, and a call can be root's", async () => {
    const [world, owner] = [new World(engine), { uid: 4321, gid: 4322 }];
    const folder = repositoryOf(world, owner);
    const box = world.box({ image: engine.images.debianUser, mounts: [`${folder}:/workspace`] });
    expect(await printed(box, `${BUILD} && touch ~/.toolchain/new && toolchain && echo ~`)).toBe(
      'toolchain 1.0\n/home/agent',
    );
    expect(await box.exec('touch /etc/no')).toMatchObject({ exitCode: 1 });

    await printed(box, 'cd out; id() { echo planted; }');
    expect(await printed(box, `id -u; pwd; cd /; ${INSTALL}`, { user: 'root' })).toBe('0\n/workspace/out');
    expect(await printed(box, 'pwd')).toBe('/workspace/out');
    const job = await box.spawn('sleep 613', { user: 'root' });
    expect(await job.kill()).toMatchObject({ state: 'killed' });
    expect(world.processes().filter((line) => /sleep 613/.test(line))).toEqual([]);
    expectOwnerCanGoOn(folder, owner);
  });
});

test.each(enginesNamed('docker', 'docker-rootless', 'podman-rootless'))(
  "for a host that is not root, on $id, a mount stays its owner's and pip takes its home",
  async (engine) => {
    const world = new World(engine);
    const [first, second] = ['first', 'second'].map((name) => repositoryOf(world, engine.user, name));
    const cases = [
      [{ image: engine.images.debian }, PIP_TAKES_HOME],
      [
        { image: engine.images.debian, mounts: [`${first}:/workspace`] },
        `${BUILD} && ${INSTALL} && ${PIP_TAKES_HOME} && sudo true`,
      ],
      [
        { image: engine.images.debianUser, mounts: [`${second}:/workspace`] },
        `${BUILD} && toolchain >/dev/null && touch ~/new`,
      ],
    ];
    const body = `const results = [];
      for (const [sandbox, command] of ${JSON.stringify(cases)}) {
        const box = supervisor.sandbox('key', sandbox);
        results.push(await box.exec(command));
        await box.destroy();
      }
      return results;`;
    const results = await world.inHost(body, { asUser: true });
    expect(results.map(({ exitCode, stderr }) => exitCode && stderr)).toEqual([0, 0, 0]);
    expect(world.stored('data')).toEqual([]);
    for (const folder of [first, second]) expectOwnerCanGoOn(folder, engine.user);
  },
);

test('commands, jobs, processes and file calls run as the user that they name', async () => {
  const world = new World(mainEngine);
  const box = world.box({ image: mainEngine.images.debian });
  const user = 'www-data';
  await printed(box, 'cd /tmp; echo secret >closed; chmod 600 closed', { user: 'root' });
  expect(await printed(box, 'echo $(id -un) $USER $HOME $PWD; grep CapEff /proc/self/status', { user })).toBe(
    'www-data www-data /var/www /tmp\nCapEff:\t0000000000000000',
  );
  const job = await box.spawn('id -u; exit 3', { user });
  expect([await job.wait(), (await job.logs()).output]).toEqual([{ state: 'exited', exitCode: 3 }, '33\n']);
  const process = await box.start('test -t 0 && exit $(id -u)', { user, pty: { cols: 80, rows: 24 } });
  expect(await process.exited).toEqual({ outcome: 'exited', exitCode: 33 });

  writeFileSync(join(world.dir, 'uploaded'), 'text');
  await box.files.mkdir('folder', { user });
  await box.writeFile('folder/written', 'text', { user });
  await box.files.upload(join(world.dir, 'uploaded'), 'folder/uploaded', { user });
  expect(await printed(box, 'stat -c %U folder folder/*')).toBe('www-data\nwww-data\nwww-data');
  for (const call of [
    box.readFile('closed', { user }),
    box.files.remove('closed', { user }),
    box.files.list('/var/cache/ldconfig', { user }),
  ].map(failureOf))
    expect(await call).toMatchObject({ code: 'FILE_ERROR', reason: 'denied' });

  const { result } = await running(box, 'sleep 614', { user });
  expect([(await box.interrupt({ everywhere: true })).commandsKilled, (await result).outcome]).toEqual([
    1,
    'interrupted',
  ]);
  expect(await failureOf(box.exec('id', { user: 'stranger' }))).toMatchObject({
    code: 'INVALID_OPTION',
    message: /no user "stranger"/,
  });
  expect(await failureOf(box.exec('id', { user: '0:0' }))).toMatchObject({ code: 'INVALID_OPTION' });
});

test("where the sandbox's own user is set, no call names another and there is no sudo", async () => {
  const world = new World(mainEngine);
  const folder = repositoryOf(world, { uid: 4321, gid: 4321 });
  const box = world.box({ image: mainEngine.images.debian, user: '4321:4321', mounts: [`${folder}:/workspace`] });
  expect(await box.exec('sudo id -u')).toMatchObject({ exitCode: 127 });
  const asRoot = { user: 'root' };
  for (const handle of [box, world.supervisor().attach('key')]) {
    for (const call of ['exec', 'spawn', 'start', 'readFile'])
      expect(await failureOf(handle[call]('id', asRoot)), call).toMatchObject({
        code: 'UNSUPPORTED',
        message: /own user/,
      });
  }
});

test("of two owners' folders the workspace's counts, and the other gives a warning", async () => {
  const world = new World(mainEngine);
  const [other, project] = [4001, 4002].map((uid) => repositoryOf(world, { uid, gid: uid }, `of-${uid}`));
  const shown = join(world.dir, 'shown');
  mkdirSync(shown);
  await printed(
    world.box({ mounts: [`${other}:/a`, `${shown}:/b`, `${project}:/workspace`] }),
    'touch made /a/made /b/made; sudo true',
  );
  expect(statSync(join(project, 'made')).uid).toBe(4002);
  expect(warningsOf(world)).toEqual([expect.stringContaining('"/a"')]);
});
