import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { flagsFor, installed, sandkeeper } from '../../support/installed.js';
import { Terminal } from '../../support/tmux.js';
import { mainEngine, running, World } from '../../support/world.js';

const HOSTILE_KEY = 'a\x1b]0;title\x07\n\x9b2J\u202eb';
const CONTROLS = /[^\P{Cc}\n]|\u202e/u;

function setUp(engine) {
  const world = new World(engine);
  const cli = (...args) => sandkeeper([...flagsFor(world), ...args]);
  return { world, cli, json: async (...args) => JSON.parse((await cli(...args, '--json')).stdout) };
}

function filesIn(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
  return Object.fromEntries(files.map((name) => [name, readFileSync(join(folder, name), 'utf8')]));
}

describe.each([mainEngine])('on $name', (engine) => {
  test('ls shows each key with its state, holders, last use, disk and what comes next', async () => {
    const { world, cli, json } = setUp(engine);
    const supervisor = world.supervisor();
    await supervisor.sandbox('held').exec('head -c 2097152 /dev/urandom >big; ln -s / root');
    for (const [key, call] of [
      ['left', 'release'],
      ['stopped', 'stop'],
    ]) {
      await supervisor.sandbox(key).exec('echo hello >note');
      await supervisor.sandbox(key)[call]();
    }

    const rows = await json('ls');
    expect(rows).toMatchObject([
      { key: 'held', state: 'running', holders: [{ pid: process.pid }], disk: { complete: true } },
      { key: 'left', state: 'running', holders: [], next: { action: 'sleep' } },
      { key: 'stopped', state: 'absent', container: null, next: null },
    ]);
    expect(Math.round(rows[0].disk.bytes / 1024 ** 2)).toBe(2);

    const [headings, ...lines] = (await cli('ls', '--trash-after', '3d')).stdout.trimEnd().split('\n');
    const starts = ['KEY', 'STATE', 'HOLDERS', 'LAST USE', 'DISK', 'NEXT'].map((heading) => headings.indexOf(heading));
    const cells = lines.map((line) => starts.map((start, column) => line.slice(start, starts[column + 1]).trimEnd()));
    const [ago, small] = [expect.stringMatching(/^\d+[sm] ago$/), expect.stringMatching(/^[\d.]+ KiB$/)];
    expect(cells).toEqual([
      ['held', 'running', `pid ${process.pid}`, ago, '2 MiB', 'release: when its holders let go'],
      ['left', 'running', '-', ago, small, expect.stringMatching(/^sleep in \d+[mh]: unused for 1h/)],
      ['stopped', 'absent', '-', ago, small, 'trash-data in 3d: unused for 3d (dataMs)'],
    ]);
  });

  test("stop, reset and restore act on another process's sandbox, and say what they did", async () => {
    const { world, cli, json } = setUp(engine);
    const box = world.box();
    await box.exec('echo mine >note');
    await Promise.all([box.spawn('sleep 601'), box.spawn('sleep 602')]);
    const { result } = await running(box, 'sleep 603');

    expect(await cli('stop', 'key')).toMatchObject({
      code: 0,
      stdout:
        'Stopped 1 command and 2 jobs. Sandbox removed, files kept. Installs in its system folders were discarded.\n',
    });
    expect(world.containers()).toEqual([]);
    expect((await result).outcome).toBe('lost');

    expect((await box.exec('cat note')).stdout).toBe('mine\n');
    expect(await json('reset', 'key')).toEqual({
      key: 'key',
      commandsKilled: 0,
      jobsKilled: 0,
      container: 'removed',
      data: 'trashed',
    });
    expect([world.containers(), world.stored('data')]).toEqual([[], []]);

    expect((await box.exec('ls; touch newer')).stdout).toBe('');
    expect(await cli('restore', 'key')).toMatchObject({ code: 1, stderr: expect.stringContaining('newer data') });
    await box.exec('rm newer');
    expect(await cli('restore', 'key')).toMatchObject({ code: 0, stdout: 'Files restored from the trash.\n' });
    expect((await box.exec('cat note')).stdout).toBe('mine\n');
    await cli('reset', 'key');
    await box.exec('touch newer');
    const [{ id }] = await json('trash', 'key');
    expect((await cli('trash')).stdout).toMatch(RegExp(`^ID .* REASON\\n${id} +key +\\w+ ago +[\\d.]+ KiB +reset\\n$`));
    expect(await json('restore', 'key', '--id', id)).toMatchObject({ restored: true, data: 'trashed' });
    expect((await box.exec('ls')).stdout).toBe('note\n');
    expect(await cli('restore', 'other')).toMatchObject({ code: 1, stdout: 'The trash held nothing to restore.\n' });

    expect(await cli('stop', 'other')).toMatchObject({ code: 0, stdout: 'No sandbox was running.\n' });
    expect(await json('stop', '--all')).toMatchObject([{ key: 'key', container: 'removed', data: 'kept' }]);
    expect(world.containers()).toEqual([]);
  });
});

describe('whatever the engine', () => {
  const engine = mainEngine;

  test("a key's control characters never reach the terminal, and colour reaches nothing else", async () => {
    const { world, cli, json } = setUp(engine);
    const supervisor = world.supervisor();
    for (const key of [HOSTILE_KEY, '张三']) await supervisor.sandbox(key).exec('touch note');
    await supervisor.close();
    const reap = ['reap', '--dry-run', '--remove-after', '0s'];

    const ls = [installed.binary, 'ls', ...flagsFor(world)];
    const [coloured, plain] = [new Terminal(ls), new Terminal(ls, { NO_COLOR: '1' })];
    for (const terminal of [coloured, plain]) await terminal.shows('<ended 0>');
    expect(coloured.screen('-e')).toContain('\x1b[32mrunning');
    expect(plain.screen('-e')).not.toMatch(CONTROLS);
    // Each of the two characters takes two columns.
    expect(/^张三 +/m.exec(plain.screen())[0].length + 2).toBe(/^KEY +/m.exec(plain.screen())[0].length);

    expect((await json('ls')).map(({ key }) => key)).toEqual([HOSTILE_KEY, '张三']);
    for (const args of [['ls'], ['ls', '--json'], reap, ['stop', '--all'], ['reset', HOSTILE_KEY, '--json']]) {
      const { stdout, stderr } = await cli(...args);
      expect(stdout).toContain('a\\u001b]0;title\\u0007\\n\\u009b2J\\u202eb');
      expect(stdout + stderr).not.toMatch(CONTROLS);
    }
  });

  test('stop, reset and restore of an unknown key point at the likely mistake', async () => {
    const { world, cli } = setUp(engine);
    const key = `chat:${world.profile}`;
    await world.supervisor().sandbox(key).exec('true');

    expect(await cli('stop', key, '--profile', 'wrong')).toMatchObject({
      code: 0,
      stdout: 'No sandbox was running.\n',
      stderr: `sandkeeper: warning: The profile wrong in ${world.stateDir} has no sandbox "${key}". There is one in the profile ${world.profile}: give that with --profile.\n`,
    });
    const elsewhere = await cli('reset', key, '--state-dir', join(world.dir, 'wrong'), '--json');
    expect(elsewhere.stderr).toContain('Another state directory has one');
    expect(JSON.parse(elsewhere.stdout)).toMatchObject({ container: 'absent' });
    expect((await cli('stop', key.replace(':', '-'))).stderr).toContain(`Did you mean "${key}"?`);
    expect(await cli('restore', `other:${world.dir}`)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/--profile, --state-dir .* Other profiles here: wrong\./),
    });
    expect(world.states()).toEqual(['running']);
    for (const call of ['restore', 'stop', 'stop'])
      expect((await cli(call, key)).stderr).not.toContain('has no sandbox');
  });

  test('ls names the settings that wait for a container to be unused', async () => {
    const { world, cli, json } = setUp(engine);
    await world.box().exec('true');
    await world.box({ shmMb: 32, onChange: 'when-idle' }).exec('true');
    expect(await json('ls')).toMatchObject([{ outdated: ['shmMb'] }]);
    expect((await cli('ls')).stdout).toMatch(/^KEY .* OUTDATED\nkey .* shmMb\n$/);
  });

  test('no command sweeps by itself, since the host may keep things longer than the default', async () => {
    const { world, cli } = setUp(engine);
    await world.host(`await supervisor.sandbox('old').exec('true')`).ended;
    // Any sweep would put a record in its place.
    const [record] = world.stored('records');
    writeFileSync(record, 'damaged');

    expect((await cli('run', '--image', engine.images.bash, 'key', '--', 'sleep', '1')).code).toBe(0);
    expect((await cli('stop', 'key')).code).toBe(0);
    expect(readFileSync(record, 'utf8')).toBe('damaged');
    expect((await cli('reap')).stdout).toMatch(/^old +adopt/m);
  });

  test('a look at a state directory that is not there creates none', async () => {
    const { world, cli, json } = setUp(engine);
    expect(await cli('ls')).toMatchObject({ code: 0, stdout: 'No sandboxes.\n' });
    expect(await json('ls', '--all-profiles')).toEqual([]);
    expect(await json('reap', '--dry-run')).toEqual({ actions: [], errors: [] });
    expect((await cli('doctor')).stdout).toContain('not created yet');
    expect(existsSync(world.stateDir)).toBe(false);
  });

  test('ls shows one profile, or with --all-profiles each of the state directory', async () => {
    const { world, cli, json } = setUp(engine);
    const other = new World(engine);
    await world.supervisor().sandbox('ours').exec('true');
    await other.supervisor({ stateDir: world.stateDir }).sandbox('theirs').exec('true');

    expect(await json('ls')).toMatchObject([{ key: 'ours' }]);
    const everyone = Object.fromEntries((await json('ls', '--all-profiles')).map(({ key, profile }) => [key, profile]));
    expect(everyone).toEqual({ ours: world.profile, theirs: other.profile });
    expect((await cli('ls', '--all-profiles')).stdout).toMatch(new RegExp(`^${other.profile} +theirs +running`, 'm'));

    await cli('stop', '--all');
    expect([world.states(), other.states()]).toEqual([[], ['running']]);
  });

  test('an engine that fails is an error, and never an empty list or a success', async () => {
    const { world, cli } = setUp(engine);
    await world.supervisor().sandbox('key').exec('true');
    const silent = ['--binary', world.faultyBinary('echo "it broke" >&2; exit 1')];
    for (const args of [['ls', '--json'], ['ls', '--profile', 'unused'], ['reap'], ['stop', '--all']]) {
      expect(await cli(...args, ...silent)).toMatchObject({
        code: 1,
        stdout: '',
        stderr: expect.stringContaining('it broke'),
      });
    }
    const stubborn = ['--binary', world.faultyBinary('[ "$1" = rm ] && echo "it is stuck" >&2 && exit 1')];
    expect(await cli('stop', 'key', ...stubborn)).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('it is stuck'),
    });
    expect(world.states()).toEqual(['running']);
  });

  test('reap goes by the retention that it is given, and reports change nothing', async () => {
    const { world, cli, json } = setUp(engine);
    const supervisor = world.supervisor();
    await supervisor.sandbox('key').exec('echo mine >note');
    await supervisor.close();
    const actionsOf = async (...flags) => (await json('reap', ...flags)).actions.map(({ action }) => action);
    const before = [world.containers(), filesIn(world.stateDir)];

    for (const args of [['ls', '--remove-after', '0s'], ['doctor']]) expect((await cli(...args)).code).toBe(0);
    expect((await cli('reap', '--dry-run', '--remove-after', '0s')).stdout).toMatch(
      /^key +remove-container +unused for 0ms \(removeMs\)\nThis was a dry run/m,
    );
    expect([world.containers(), filesIn(world.stateDir)]).toEqual(before);

    expect(await cli('reap')).toMatchObject({ code: 0, stdout: 'Nothing is due.\n' });
    expect(await actionsOf('--remove-after', '0s')).toEqual(['remove-container']);
    expect([world.containers(), world.stored('data').length]).toEqual([[], 1]);
    expect(await actionsOf('--trash-after', '0s', '--delete-after', 'never')).toContain('trash-data');
    expect([world.stored('data'), world.stored('trash').length]).toEqual([[], 1]);
    expect(await actionsOf('--delete-after', '0s')).toEqual(['delete-trash']);
    expect(world.stored('trash')).toEqual([]);
  });
});
