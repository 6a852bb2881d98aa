import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { flagsFor, installed, sandkeeper } from '../../support/installed.js';
import { Terminal } from '../../support/tmux.js';
import { engines, World } from '../../support/world.js';

const SLEEPERS = 'setsid sleep 601 & echo begun; sleep 602';
const sleepersIn = (world) => world.processes().filter((line) => /sleep 60[12]/.test(line));

function setUp(engine) {
  const world = new World(engine);
  const argsOf = (words, flags = []) => [
    'run',
    ...flagsFor(world),
    '--image',
    engine.images.bash,
    ...flags,
    'key',
    '--',
    ...words,
  ];
  return { world, argsOf, run: (words, { flags, ...options } = {}) => sandkeeper(argsOf(words, flags), options) };
}

describe.each(engines)('run on $name', (engine) => {
  test('words stay words, streams stay apart, and the exit code passes through', async () => {
    const { world, run } = setUp(engine);
    const words = ['a b', '', '$HOME', '*', "it's", '; id', 'x\ny', '--json', '--profile', '--', '张三'];
    expect(await run(['printf', '[%s]', ...words])).toMatchObject({
      code: 0,
      stdout: words.map((word) => `[${word}]`).join(''),
    });
    expect(await run(['sh', '-c', 'printf out; printf err >&2; exit 7'])).toMatchObject({
      code: 7,
      stdout: 'out',
      stderr: 'err',
    });
    expect(await run(['no-such-program'])).toMatchObject({ code: 127, stderr: expect.stringContaining('not found') });
    expect(world.containers()).toMatchObject([{ key: 'key', state: 'running' }]);
  });

  test('bytes pass both ways unchanged, and as they come', async () => {
    const { run } = setUp(engine);
    const bytes = randomBytes(3_000_000);
    const { stdout } = await run(['cat'], { input: bytes, encoding: 'latin1' });
    expect(Buffer.from(stdout, 'latin1').equals(bytes)).toBe(true);

    // Its stdin is never closed, and the second line is sent only once the first has been answered.
    const input = new PassThrough();
    const talk = run(['sh', '-c', 'read a; echo "got $a"; read b; echo "got $b"'], { input });
    input.write('one\n');
    await once(talk.child.stdout, 'data');
    input.write('two\n');
    expect(await talk).toMatchObject({ code: 0, stdout: 'got one\ngot two\n' });
    expect(await run(['cat'], { input: 'unread', flags: ['--no-stdin'] })).toMatchObject({ code: 0, stdout: '' });
  });

  test('a signal ends the command in the sandbox, and then sandkeeper by the same signal', async () => {
    const { world, run } = setUp(engine);
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      const running = run(['sh', '-c', SLEEPERS]);
      await once(running.child.stdout, 'data');
      expect(sleepersIn(world)).not.toEqual([]);
      running.child.kill(signal);
      expect(await running).toMatchObject({ signal, stderr: '' });
      expect(sleepersIn(world)).toEqual([]);
    }
  });

  test('a reader that closes the pipe ends the command, quietly', async () => {
    const { world, argsOf } = setUp(engine);
    const args = argsOf(['sh', '-c', 'setsid sleep 601 & yes']);
    const piped = spawnSync('bash', ['-o', 'pipefail', '-c', '"$@" | head -n 2', 'bash', installed.binary, ...args], {
      encoding: 'utf8',
      timeout: 120_000,
    });
    expect(piped).toMatchObject({ status: 141, stdout: 'y\ny\n', stderr: '' });
    expect(world.processes().filter((line) => /yes|sleep 601/.test(line))).toEqual([]);
  });

  test('a slow reader holds the command back, and loses nothing', async () => {
    const { run } = setUp(engine);
    const script = 'head -c 40000000 /dev/zero; touch written';
    const running = run(['sh', '-c', script]);
    await once(running.child.stdout, 'data');
    running.child.stdout.pause();
    const wait = 'for _ in 1 2 3 4; do test -e written && exit; sleep 1; done; echo held';
    expect(await run(['sh', '-c', wait])).toMatchObject({ stdout: 'held\n' });
    running.child.stdout.resume();
    const { code, stdout } = await running;
    expect([code, stdout.length]).toEqual([0, 40_000_000]);
  });

  test('a signal ends the command even when nobody reads its output', async () => {
    const { world, run } = setUp(engine);
    const running = run(['yes']);
    await once(running.child.stdout, 'data');
    running.child.stdout.pause();
    expect(world.processes()).toContain('yes');
    running.child.kill('SIGINT');
    await once(running.child, 'exit');
    running.child.stdout.resume();
    expect(await running).toMatchObject({ signal: 'SIGINT', stderr: '' });
    expect(world.processes()).not.toContain('yes');
  });

  test('a sandbox that is stopped under the command gives 125', async () => {
    const { world, run } = setUp(engine);
    const running = run(['sh', '-c', SLEEPERS]);
    await once(running.child.stdout, 'data');
    await world.box().stop();
    expect(await running).toMatchObject({ code: 125, stderr: expect.stringContaining('went away') });
    expect(world.containers()).toEqual([]);
  });
});

describe('run, whatever the engine', () => {
  const [engine] = engines;

  test('a second signal does not wait for an engine that hangs', async () => {
    const { world, run } = setUp(engine);
    const hang = '[ "$1" = run ] && touch "$dir/hangs" && { while [ -e "$dir/hangs" ]; do sleep 0.1; done; exit 1; }';
    const running = run(['true'], { flags: ['--binary', world.faultyBinary(hang)] });
    await expect.poll(() => existsSync(join(world.dir, 'hangs'))).toBe(true);
    await expect.poll(() => running.child.kill('SIGINT')).toBe(false);
    // Had it waited out shutdownMs, it would have said so.
    expect(await running).toMatchObject({ signal: 'SIGINT', stderr: '' });
  });

  test('Ctrl-C at a terminal ends the command', async () => {
    const { world, argsOf } = setUp(engine);
    const terminal = new Terminal([installed.binary, ...argsOf(['sh', '-c', `read a; echo "got $a"; ${SLEEPERS}`])]);
    terminal.type('typed');
    await terminal.shows('got typed\nbegun');
    terminal.press('C-c');
    await terminal.shows('<ended 130>');
    expect(sleepersIn(world)).toEqual([]);
  });

  test("it joins a host's container as it is, and replaces one only when given an image", async () => {
    const world = new World(engine);
    const box = world.supervisor({ sandbox: { network: false, env: { FROM: 'host' } } }).sandbox('-100/7');
    await box.exec('mkdir app; cd app');
    const [{ id }] = world.containers();
    const run = (flags, ...words) => sandkeeper(['run', ...flagsFor(world), ...flags, '--', '-100/7', '--', ...words]);
    const image = ['--image', engine.images.ash];

    expect(await run([], 'sh', '-c', 'echo $FROM $PWD')).toMatchObject({ code: 0, stdout: 'host /workspace/app\n' });
    expect(await run(['--shell', 'mine'], 'pwd')).toMatchObject({ stdout: '/workspace\n' });
    expect(await run(['--cwd', '/tmp'], 'pwd')).toMatchObject({ stdout: '/tmp\n' });
    expect(await run(image, 'true')).toMatchObject({ code: 125, stderr: expect.stringContaining('in use by process') });
    await box.release();
    expect(await run([], 'true')).toMatchObject({ code: 0 });
    expect(world.containers()).toMatchObject([{ id }]);

    expect(await run(image, 'ls')).toMatchObject({ code: 0, stdout: 'app\n' });
    expect(world.containers()).toMatchObject([{ id: expect.not.stringContaining(id) }]);
  });

  test('--pids and --tmp set those limits', async () => {
    const { run } = setUp(engine);
    const limits = 'grep -o "^tmpfs /tmp .*size=[0-9]*k" /proc/mounts; cd /sys/fs/cgroup; cat pids.max pids/pids.max';
    const { stdout } = await run(['sh', '-c', limits], { flags: ['--pids', '99', '--tmp', '3'] });
    expect(stdout).toMatch(/size=3072k\n99\n$/);
    expect((await run(['true'], { flags: ['--tmp', '1.5'] })).stderr).toMatch(/--tmp.*whole number/);
  });

  test('a pull shows its progress on a terminal, and nowhere else', async () => {
    const world = new World(engine);
    const binary = world.faultyBinary(`if [ "$1" = pull ]; then
      case $2 in *missing*) echo 'manifest unknown' >&2; exit 1 ;; esac
      echo 'layer 1: Downloading'
      until [ -e "$dir/pulled" ]; do sleep 0.1; done
      exec "$real" tag ${engine.images.bash} "$2"
    fi`);
    const argsOf = (name) => [
      'run',
      ...flagsFor(world),
      '--binary',
      binary,
      '--image',
      `localhost/${world.profile}-${name}:1`,
      name,
      '--',
      'echo',
      'ran',
    ];
    const terminal = new Terminal([installed.binary, ...argsOf('seen')]);
    await terminal.shows('layer 1: Downloading');
    writeFileSync(join(world.dir, 'pulled'), '');
    await terminal.shows(/^ran\n<ended 0>/m);
    expect(terminal.screen()).not.toContain('Downloading');

    const { stdout, stderr } = await sandkeeper(argsOf('piped'));
    expect(stdout).toBe('ran\n');
    expect(stderr).not.toMatch(/Downloading|pulling/);
    expect(await sandkeeper(argsOf('missing'))).toMatchObject({
      code: 125,
      stdout: '',
      stderr: expect.stringMatching(/^sandkeeper: Could not get the image .*manifest unknown.*\n$/),
    });
  });

  test('it says which limit the command hit', async () => {
    const { world } = setUp(engine);
    await world.box({ memoryMb: 32 }).exec('true');
    const hog = ['dd', 'if=/dev/zero', 'of=/dev/null', 'bs=200M', 'count=1'];
    expect(await sandkeeper(['run', ...flagsFor(world), 'key', '--', ...hog])).toMatchObject({
      code: 137,
      stderr: expect.stringMatching(/warning: .*memoryMb/),
    });
  });

  test('a timeout kills the command and exits with 124', async () => {
    const { world, run } = setUp(engine);
    expect(await run(['sh', '-c', SLEEPERS], { flags: ['--timeout', '2s'] })).toMatchObject({
      code: 124,
      stderr: expect.stringContaining('killed after 2s'),
    });
    expect(sleepersIn(world)).toEqual([]);
  });
});
