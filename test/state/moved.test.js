import { cpSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { flagsFor, sandkeeper } from '../support/installed.js';
import { actionsOf, leaveSandbox } from '../support/retention.js';
import { engines, mainEngine, World } from '../support/world.js';

function move(world, how = renameSync) {
  const from = world.stateDir;
  world.stateDir = `${from}-moved`;
  how(from, world.stateDir);
}

test.each(engines)('a state directory that was moved keeps its containers on $name', async (engine) => {
  const world = new World(engine);
  const command = 'echo kept >file; echo installed >/usr/bin/tool';
  await leaveSandbox(world, { command });
  world.cli('kill', (await leaveSandbox(world, { key: 'asleep', command })).id);
  await expect.poll(() => world.states()).toContain('exited');
  move(world);

  const supervisor = world.supervisor({ retention: { removeMs: 0 } });
  const rows = await supervisor.list();
  expect(rows).toMatchObject([{ state: 'sleeping' }, { state: 'running' }]);
  const due = actionsOf(await supervisor.reap({ dryRun: true }));
  expect(due).toEqual(['asleep remove-container', 'key remove-container']);
  expect(await supervisor.sandbox('key').exec('cat file /usr/bin/tool; echo new >file')).toMatchObject({
    stdout: 'kept\ninstalled\n',
    recreated: false,
  });
  expect(readFileSync(join(rows[1].data, 'workspace', 'file'), 'utf8')).toBe('new\n');

  // An engine looks for a stopped container's folders at the path that it was given.
  const asleep = supervisor.sandbox('asleep');
  expect(await asleep.exec('cat file')).toMatchObject({ stdout: 'kept\n', recreated: true });
  await asleep.release();
  world.cli('kill', world.containers().find(({ key }) => key === 'asleep').id);
  await expect.poll(() => world.states()).toContain('exited');
  expect(await asleep.exec('cat file')).toMatchObject({ stdout: 'kept\n', recreated: false });
  expect(world.containers()).toHaveLength(2);
});

test('ls and doctor name the containers that a move to another disk has left behind', async () => {
  const world = new World(mainEngine);
  const { name } = await leaveSandbox(world);
  move(world, (from, to) => {
    cpSync(from, to, { recursive: true });
    rmSync(from, { recursive: true });
  });
  const [ls, doctor] = await Promise.all(['ls', 'doctor'].map((verb) => sandkeeper([...flagsFor(world), verb])));
  for (const text of [ls.stderr, doctor.stdout]) expect(text).toContain(`1 container: ${name}.`);
});
