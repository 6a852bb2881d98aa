import { expect, test } from 'vitest';
import { createSupervisor, docker, kubernetes, local } from '../../../dist/index.js';
import { failureOf } from '../../support/failure.js';
import { simulate } from '../../support/memory/simulation.js';

const namesOf = async (box) => (await box.snapshots()).map(({ name }) => name);

test('a key keeps its named snapshots and the 20 latest others', async () => {
  const box = simulate().box();
  await box.snapshot({ name: 'first' });
  const ids = [];
  while (ids.length < 25) ids.push((await box.snapshot()).id);
  const [first, ...others] = await box.snapshots();
  expect([first.name, others.map(({ id }) => id)]).toEqual(['first', ids.slice(5)]);
});

test('a name moves to the later snapshot, and the earlier one stays', async () => {
  const box = simulate().box();
  for (const text of ['old', 'new']) {
    await box.writeFile('file', text);
    await box.snapshot({ name: 'good' });
  }
  expect(await namesOf(box)).toEqual([null, 'good']);
  await box.rollback('good');
  expect(String(await box.readFile('file'))).toBe('new');
  await box.deleteSnapshot('good');
  expect(await namesOf(box)).toEqual([null]);
});

test('a mistaken id kills and removes nothing', async () => {
  const simulation = simulate();
  const box = simulation.box();
  const command = box.exec('sleep 5');
  for (const call of [box.rollback('typo'), box.deleteSnapshot('typo'), box.fork('other', { from: 'typo' })].map(
    failureOf,
  ))
    expect(await call).toMatchObject({ code: 'NOT_FOUND', message: /no snapshot "typo"/ });
  expect(await simulation.finish(command)).toMatchObject({ outcome: 'exited' });
  expect(simulation.reasonsOf('removed')).toEqual([]);
});

test('a rollback kills the command that a release() ahead of it waits for', async () => {
  const simulation = simulate();
  const box = simulation.box();
  const { id } = await box.snapshot();
  const [command] = [box.exec('sleep 600'), box.release()];
  expect(await simulation.finish(box.rollback(id), 1000)).toMatchObject({ commandsKilled: 1, data: 'trashed' });
  expect(await command).toMatchObject({ outcome: 'interrupted' });
});

test("a rollback does not say that a memory workspace's files are in the trash if they could not be saved", async () => {
  let isFailing = false;
  const simulation = simulate((operation) => isFailing && operation === 'copy' && { fails: true });
  const { id } = await simulation.box({ workspace: 'memory' }).snapshot();
  isFailing = true;
  expect(await simulation.finish(simulation.supervisor().attach('key').rollback(id))).toMatchObject({ data: 'none' });
  expect(simulation.reasonsOf('trashed')).toEqual([]);
});

test('a destroy() whose removal fails says to call it again, since the retry only resets', async () => {
  let isFailing = true;
  const simulation = simulate((operation) => isFailing && operation === 'remove' && { fails: true });
  const box = simulation.box();
  await box.writeFile('file', 'private');
  expect(await simulation.finish(failureOf(box.destroy()))).toMatchObject({
    code: 'TEARDOWN_FAILED',
    message: /call destroy\(\) again/,
  });
  isFailing = false;
  expect(await simulation.finish(box.destroy())).toMatchObject({ data: 'deleted' });
});

test('stop() does not wait for a copy that hangs', async () => {
  const simulation = simulate((operation) => operation === 'copy' && { delayMs: 600_000 });
  const box = simulation.box();
  const taking = failureOf(box.snapshot());
  await simulation.pass(100);
  expect(await simulation.finish(box.stop(), 9000)).toMatchObject({ container: 'removed' });
  expect(await taking).toMatchObject({ message: /after stop\(\) was called/ });
  expect(await box.snapshots()).toEqual([]);
});

test('forks that cross do not wait for each other, and neither overwrites', async () => {
  const simulation = simulate();
  const supervisor = simulation.supervisor();
  const [a, b] = ['a', 'b'].map((key) => supervisor.sandbox(key));
  await Promise.all([a.writeFile('file', 'a'), b.writeFile('file', 'b')]);
  const failures = await simulation.finish(Promise.all([a.fork('b'), b.fork('a')].map(failureOf)), 1000);
  expect(failures).toMatchObject(Array(2).fill({ code: 'SNAPSHOT_FAILED', message: /never overwrites/ }));
  expect([await a.readFile('file'), await b.readFile('file')].join()).toBe('a,b');
});

test.each([
  [(box) => box.snapshot({ name: '' }), /options.name/],
  [(box) => box.snapshot({ name: '0123456789ab' }), /unlike an id/],
  [(box) => box.rollback(), /id or name/],
  [(box) => box.fork(''), /key must be/],
  [(box) => box.fork('key'), /its own key/],
])('bad input is named: %s', async (call, message) => {
  expect(await failureOf(call(simulate().box()))).toMatchObject({ code: 'INVALID_OPTION', message });
});

test.each([
  [local(), /local backend has no snapshots/],
  [kubernetes(), /need a folder that outlasts this host.*snapshotDir/],
  [docker({ extraArgs: ['--pid=host'] }), /--pid=host/],
])('what has no snapshots says so before any I/O', async (backend, message) => {
  const box = createSupervisor({ backend, stateDir: '/dev/null/none' }).sandbox('key');
  expect(await failureOf(box.snapshot())).toMatchObject({ code: 'UNSUPPORTED', message });
});
