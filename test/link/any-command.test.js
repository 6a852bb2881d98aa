import { expect, test } from 'vitest';
import { onEveryShell, outputOf } from '../support/shells.js';
import { World } from '../support/world.js';

const failing = expect.toSatisfy((code) => code > 0);

// The command, its exit code, and its stdout and stderr where every shell agrees on them.
const COMMANDS = [
  ['', 0, '', ''],
  ['# only a comment', 0, '', ''],
  ['exit 255', 255, '', ''],
  ['printf no-newline', 0, 'no-newline', ''],
  ['echo trailing \\', 0],
  ['echo "unterminated', failing, ''],
  ['if then fi )', failing, ''],
  ['cat <<END\nno end\n', 0, 'no end\n'],
  ['cat; read line; echo "[$line]"', 0, '[]\n', ''],
  ['exec echo replaced', 0, 'replaced\n', ''],
  ['exec >&- 2>&- <&-; exit 3', 3, '', ''],
  ['exec >/dev/null 2>&1; echo hidden', 0, '', ''],
  ['exec 3>/tmp/f 4>&3 5>&3 6>&3 7>&3 8>&3 9>&3; echo mine >&9; cat /tmp/f', 0, 'mine\n', ''],
  ['for fd in 3 4 5 6 7 8 9; do (echo leak >&$fd) 2>/dev/null && echo open $fd; done; true', 0, '', ''],
  ['echo out >/dev/stdout; echo err >/dev/stderr', 0, 'out\n', 'err\n'],
  ['set -eu; false; echo not reached', 1, '', ''],
  ['set -aCf; IFS=x; echo set', 0, 'set\n', ''],
  ['set -x; true', 0, '', expect.stringMatching(/^\++ true\n$/)],
  ['set -ux; exit 6', 6, '', expect.stringMatching(/^\++ exit 6\n$/)],
  ['set -n', 0, '', ''],
  ["trap 'echo bye; exit 7' EXIT; echo hi", 7, 'hi\nbye\n', ''],
  ["trap 'kill 0' EXIT; sleep 600 &", 143, ''],
  ['kill $$; sleep 5', 143, '', ''],
  ['kill -s KILL $$', 137, '', ''],
  ['kill -s KILL 0', 137, '', ''],
  ['kill $PPID; echo survived', 0, 'survived\n', ''],
  ['sh -c \'trap "echo caught" INT; kill -s INT $$\'', 0, 'caught\n', ''],
  ['yes | head -n 1', 0, 'y\n', ''],
  ['ulimit -f 0; ulimit -n 16; echo limited', 0, 'limited\n', ''],
  ['ulimit -n 4; echo starved; exit 1', 1, 'starved\n'],
  ['umask 777; readonly PWD OLDPWD; echo odd', 0, 'odd\n', ''],
  ['umask 277; echo private', 0, 'private\n', ''],
  ['unset PATH HOME PWD; echo bare', 0, 'bare\n', ''],
  ['export PATH=/nowhere IFS=1; PWD=/lie', 0, '', ''],
  ['printf() { :; }; read() { :; }; cd() { :; }; test() { :; }; command() { :; }; echo shadowed', 0, 'shadowed\n', ''],
  ['alias exit=: trap=:; echo aliased', 0, 'aliased\n', ''],
  ['mkdir /tmp/doomed; cd /tmp/doomed; rmdir /tmp/doomed', 0, '', ''],
  ['rm -rf /tmp/* /run/* /var/tmp/* /dev/.sandkeeper/* 2>/dev/null; echo swept', 0, 'swept\n', ''],
  ['set; env; cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null; exit 9', 9],
  ['echo "Error: No such container: x"; echo "container is not running" >&2; exit 125', 125],
];

onEveryShell((shared) => {
  test.each(COMMANDS)(
    '%j gets a truthful result, and the next command works',
    async (command, exitCode, stdout, stderr) => {
      const { box } = shared;
      const shell = `for ${command}`;
      const expected = {
        outcome: 'exited',
        exitCode,
        recreated: false,
        ...(stdout !== undefined && { stdout }),
        ...(stderr !== undefined && { stderr }),
      };
      expect(await box.exec(command, { shell, timeoutMs: 30_000 })).toMatchObject(expected);
      expect(await box.exec('echo next', { shell })).toMatchObject({
        exitCode: 0,
        stdout: 'next\n',
        stderr: '',
        recreated: false,
      });
    },
  );

  test('a command that kills the agent is lost, once, and the next works in the same container', async () => {
    const command = 'kill -s KILL $PPID; sleep 600';
    const { box, world } = shared;
    expect(await box.exec(`echo once >/tmp/runs.$$; ${command}`)).toMatchObject({ outcome: 'lost', exitCode: null });
    expect(await box.exec('cat /tmp/runs.*; rm /tmp/runs.*')).toMatchObject({ stdout: 'once\n', recreated: false });
    await expect.poll(() => world.processes()).not.toContain('sleep 600');
  });

  test('a command that stops itself times out', async () => {
    expect((await shared.box.exec('kill -s STOP $$', { timeoutMs: 200 })).outcome).toBe('timeout');
    expect(await outputOf(shared.box, 'echo next')).toBe('next\n');
  });

  test('a failing command that sounds like the engine is run once', async () => {
    const result = await shared.box.exec('echo run >>/tmp/count; echo "nginx is not running"; exit 1');
    expect(result).toMatchObject({ outcome: 'exited', exitCode: 1, recreated: false });
    expect(await outputOf(shared.box, 'cat /tmp/count')).toBe('run\n');
  });

  test('commands go on with our own folder full', async () => {
    const { box } = shared;
    await box.exec('cat /dev/zero >/dev/.sandkeeper/ballast');
    expect(await box.exec('echo still; exit 2')).toMatchObject({ stdout: 'still\n', stderr: '', exitCode: 2 });
    expect(await outputOf(box, 'wc -l', { stdin: 'line\n'.repeat(20_000) })).toMatch(/^ *20000\n/);
    expect(await outputOf(box, 'rm /dev/.sandkeeper/ballast; echo freed')).toBe('freed\n');
  });

  test('a fork bomb is killed at its timeout', async () => {
    const world = new World(shared.engine);
    const box = world.box({ ...shared.sandbox, pids: 64 });
    const bomb =
      "bomb() { while :; do command eval 'bomb &' 2>/dev/null; sleep 0.1; done; }; bomb & while :; do :; done";
    expect((await box.exec(bomb, { timeoutMs: 1500 })).outcome).toBe('timeout');
    expect(await box.exec('/bin/echo next')).toMatchObject({
      outcome: 'exited',
      stderr: '',
      stdout: 'next\n',
      recreated: false,
    });
    expect(world.processes().length).toBeLessThan(16);
  });
});
