import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { flagsFor, installed, sandkeeper } from '../../support/installed.js';
import { Terminal } from '../../support/tmux.js';
import { mainEngine, World } from '../../support/world.js';

async function setUp(...keys) {
  const world = new World(mainEngine);
  const supervisor = world.supervisor();
  await Promise.all(keys.map((key) => supervisor.sandbox(key).exec('touch note')));
  const cli = (...args) => sandkeeper([...flagsFor(world), ...args]);
  return { world, supervisor, cli, json: async (...args) => JSON.parse((await cli(...args, '--json')).stdout) };
}

test('a prefix takes the keys that start with it, whatever is left of them, and no other', async () => {
  const { world, supervisor, cli, json } = await setUp('run.1', 'run.2', 'run.3', 'run-4');
  await supervisor.sandbox('run.3').reset();
  await supervisor.emptyTrash();
  expect(await json('stop', '--prefix', 'run.', '--dry-run')).toEqual([{ key: 'run.1' }, { key: 'run.2' }]);
  expect(await cli('destroy', '--prefix', 'run.', '--dry-run')).toMatchObject({ stdout: 'run.1\nrun.2\nrun.3\n' });
  expect(await cli('destroy', 'run.1', '')).toMatchObject({ code: 1, stdout: '', stderr: /non-empty/ });
  expect(await cli('reset', '--prefix', 'ran')).toMatchObject({ code: 0, stdout: '', stderr: /No key that starts/ });
  expect(world.containers()).toHaveLength(3);

  expect(await json('reset', 'run.2', 'run.2')).toMatchObject([{ key: 'run.2', data: 'trashed' }]);
  const { stdout } = await cli('destroy', '--prefix', 'run.', '--yes');
  expect(stdout.trimEnd().split('\n').sort()).toEqual([
    'run.1  Sandbox removed, files deleted.',
    'run.2  No sandbox was running, files deleted.',
    'run.3  No sandbox was running.',
  ]);
  expect([await supervisor.keys(), world.states(), world.stored('trash')]).toEqual([['run-4'], ['running'], []]);
});

test('a key that fails stops no other, and on a terminal destroy asks first and shows its progress', async () => {
  const { world, supervisor, cli } = await setUp('a/stuck', 'a/free');
  const { id } = world.containers().find(({ name }) => name.includes('stuck'));
  const stubborn = world.faultyBinary(`case "$*" in rm*${id}*) echo "it is stuck" >&2; exit 1 ;; esac`);
  const { code, stdout } = await cli('stop', 'a/stuck', 'a/free', '--json', '--binary', stubborn);
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    [
      { key: 'a/stuck', error: { code: 'TEARDOWN_FAILED', message: /it is stuck/ } },
      { key: 'a/free', container: 'removed' },
    ],
  ]);

  const slow = world.faultyBinary('[ "$1" != rm ] || until [ -e "$dir/go" ]; do sleep 0.1; done');
  const destroy = async (answer) => {
    const terminal = new Terminal([
      installed.binary,
      ...flagsFor(world),
      '--binary',
      slow,
      'destroy',
      '--prefix',
      'a/',
    ]);
    await terminal.shows(/2 keys for good: a\/free, a\/stuck\.\nGo on\?/);
    terminal.type(answer);
    return terminal;
  };
  await (await destroy('')).shows(/Nothing was changed\.\n<ended 1>/);
  expect(await supervisor.keys()).toHaveLength(2);
  const terminal = await destroy('y');
  await terminal.shows('Destroying 2 keys: 1 done');
  writeFileSync(join(world.dir, 'go'), '');
  await terminal.shows(/\na\/stuck {2}Sandbox removed, files deleted\.\n<ended 0>/);
  expect(await supervisor.keys()).toEqual([]);
});
