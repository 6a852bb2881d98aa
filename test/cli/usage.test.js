import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { flagsFor, installed, sandkeeper } from '../support/installed.js';
import { engines, World } from '../support/world.js';

const COMMANDS = ['run', 'shell', 'ls', 'stop', 'reset', 'destroy', 'restore', 'trash', 'reap', 'doctor'];

test("--version prints the package's", async () => {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
  expect(await sandkeeper(['--version'])).toMatchObject({ code: 0, stdout: `${version}\n`, stderr: '' });
});

test.each(COMMANDS)('the help and the manual name every flag of %s', async (command) => {
  const manual = readFileSync(new URL('../../docs/cli.md', import.meta.url), 'utf8');
  const { code, stdout } = await sandkeeper([command, '--help']);
  const flags = stdout.match(/(?<=^ {2}(-\w, )?)--[\w-]+/gm);
  expect(code).toBe(0);
  expect(flags).toEqual(expect.arrayContaining(['--profile', '--state-dir', '--hermes', '--backend']));
  expect(flags.filter((flag) => !manual.includes(flag))).toEqual([]);
});

test('without a command it lists them, and fails', async () => {
  const { code, stderr } = await sandkeeper([]);
  expect(code).toBe(2);
  expect(stderr.match(/(?<=^ {2})[a-z]+(?= \[)/gm)).toEqual(expect.arrayContaining(COMMANDS));
});

describe('a mistake is one message on stderr', () => {
  test.each([
    [['lss'], 2, 'Did you mean ls?'],
    [['ls', '--jsn'], 2, 'Did you mean --json?'],
    [['ls', '--backend', 'lxc'], 2, 'docker, podman, kubernetes, daytona, modal, local'],
    [['ls', '--namespace', 'agents'], 1, 'Add --backend kubernetes'],
    [['ls', '--profile', ''], 1, 'profile must be a non-empty string'],
    [['ls', '--binary', '/no/such/docker'], 1, 'The engine is not installed'],
    [['stop'], 2, 'either keys, --prefix or --all'],
    [['stop', 'key', '--all'], 2, 'either keys, --prefix or --all'],
    [['restore', 'one', 'two'], 2, 'too many arguments'],
    [['destroy', '--yes', '--prefix', ''], 2, '--prefix is empty'],
    [['reset', '--prefix', '--dry-run'], 2, '--prefix needs a value'],
    [['destroy', 'key', '--dry-run'], 2, '--dry-run goes with --prefix'],
    [['destroy', '--prefix', 'chat:'], 2, 'then add --yes'],
    [['stop', '-100123/7'], 2, 'a key that starts with a dash goes after "--"'],
    [['reset'], 2, 'either keys or --prefix'],
    [['reset', ''], 1, 'key must be a non-empty string'],
    [['reset', '-\x1b[2J'], 2, '\\u001b[2J'],
    [['reap', '--remove-after', '7'], 2, 'such as 30s, 10m, 2h or 7d'],
    [['doctor', '--proxy-url', 'http://127.0.0.1:1'], 2, 'both --proxy-url and --ca-cert'],
    [['run', 'key'], 125, "missing required argument 'command'"],
    [['run', 'key', 'ls', '-l'], 125, 'write the command after "--"'],
    [['run', 'key', 'python', '--version'], 125, 'write the command after "--"'],
    [['run', '--binary', '/no/such/docker', 'key', 'make', '-n'], 125, 'write the command after "--"'],
    [['run', '--binary', '/no/such/docker', 'key', 'git', 'log', '--', 'file'], 125, 'write the command after "--"'],
    [['run', 'key', 'df', '-h'], 125, 'write the command after "--"'],
    [['run', '--timeout', '0s', 'key', '--', 'true'], 125, 'write "never"'],
    [['run', '--image', 'two words', 'key', '--', 'true'], 125, 'an image reference'],
    [['run', '--binary', '/no/such/docker', 'key', '--', 'true'], 125, 'The engine is not installed'],
    [['shell', 'key'], 125, 'shell needs a terminal'],
  ])('%j', async (args, code, message) => {
    const result = await sandkeeper([...flagsFor(new World(engines[0])), ...args]);
    expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(message) });
    expect(result.stderr).not.toMatch(/^\s+at /m);
    expect(result.stderr).not.toContain('\x1b');
  });
});

test('output that cannot be written is a failure', () => {
  const args = [installed.binary, 'ls', '--json', ...flagsFor(new World(engines[0]))];
  expect(spawnSync('sh', ['-c', '"$@" >/dev/full', 'sh', ...args], { encoding: 'utf8' })).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^sandkeeper: Could not write to stdout .*ENOSPC.*\n$/),
  });
});
