import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { holdingHost, killHost } from '../../support/retention.js';
import { failureOf, mainEngine, running, World } from '../../support/world.js';

// What each call does to the container, for turn, session and persistent.
const TABLE = {
  interrupt: ['kept', 'kept', 'kept'],
  endTurn: ['removed', 'kept', 'kept'],
  release: ['removed', 'removed', 'kept'],
  close: ['removed', 'removed', 'kept'],
  stop: ['removed', 'removed', 'removed'],
  reset: ['removed', 'removed', 'removed'],
};
const CELLS = Object.entries(TABLE).flatMap(([call, row]) =>
  ['turn', 'session', 'persistent'].map((lifetime, column) => ({ call, lifetime, container: row[column] })),
);

describe.each([mainEngine])('on $name', (engine) => {
  test.each(CELLS)('$call() on $lifetime: the container is $container', async ({ call, lifetime, container }) => {
    const world = new World(engine);
    const supervisor = world.supervisor({ sandbox: { lifetime } });
    const box = supervisor.sandbox('key');
    const waits = call === 'endTurn' || call === 'release';
    await box.exec('echo data >file; export MOOD=calm');
    await box.spawn('sleep 900');
    const { result } = await running(box, 'until [ -e finish ]; do sleep 0.05; done');
    const [before] = world.containers();
    const workspace = join(world.stored('data')[0], 'workspace');

    const reported = call === 'close' ? supervisor.close() : box[call]();
    if (waits) world.cli('exec', before.id, 'touch', '/workspace/finish');
    const jobsKilled = container === 'removed' ? 1 : 0;
    const data = call === 'reset' ? 'trashed' : 'kept';
    expect(await reported).toEqual(
      call === 'close' ? { unfinished: [] } : { commandsKilled: waits ? 0 : 1, jobsKilled, container, data },
    );

    expect(world.containers()).toEqual(container === 'kept' ? [before] : []);
    expect((await result).outcome).toBe(waits ? 'exited' : 'interrupted');
    if (container === 'kept') expect(world.processes()).toContain('sleep 900');
    const folder = call === 'reset' ? join(world.stored('trash')[0], 'workspace') : workspace;
    expect([readFileSync(join(folder, 'file'), 'utf8'), existsSync(workspace)]).toEqual(['data\n', call !== 'reset']);

    if (call === 'close') return expect(await failureOf(box.exec('true'))).toMatchObject({ code: 'CLOSED' });
    const stdout = (container === 'kept' ? 'calm\n' : '\n') + (call === 'reset' ? '' : 'data\n');
    expect(await box.exec('echo $MOOD; cat file')).toMatchObject({ stdout, recreated: false });
  });

  test('every call on a key that has nothing says so, and creates nothing', async () => {
    const world = new World(engine);
    const box = world.box();
    for (const call of ['interrupt', 'endTurn', 'release', 'stop', 'reset']) {
      expect(await box[call]()).toEqual({ commandsKilled: 0, jobsKilled: 0, container: 'absent', data: 'none' });
    }
    expect([world.containers(), world.stored('data'), world.events]).toEqual([[], [], []]);
  });

  test('stop() works by key after release(), and over the session containers of other supervisors', async () => {
    const world = new World(engine);
    const box = world.box();
    await box.spawn('sleep 900');
    await box.release();
    expect(await box.stop()).toMatchObject({ jobsKilled: 1, container: 'removed' });

    const sessions = [world.box({ lifetime: 'session' }), world.box({ lifetime: 'session' })];
    const begun = await Promise.all(sessions.map((session) => running(session, 'sleep 900')));
    expect(world.states()).toEqual(['running', 'running']);
    expect(await sessions[0].stop()).toMatchObject({ commandsKilled: 2, container: 'removed' });
    expect(world.containers()).toEqual([]);
    expect((await Promise.all(begun.map(({ result }) => result))).map(({ outcome }) => outcome)).toEqual([
      'interrupted',
      'lost',
    ]);
  });

  test.skipIf(engine.cannotPause)(
    "stop() of a session that is held takes a dead owner's container of the key too",
    async () => {
      const world = new World(engine);
      const host = await holdingHost(world, { sandbox: { lifetime: 'session' } });
      // Paused, it can't end by itself.
      world.cli('pause', world.containers()[0].id);
      await killHost(host);
      const box = world.box({ lifetime: 'session' });
      await box.exec('true');
      expect(world.states().sort()).toEqual(['paused', 'running']);
      await box.stop();
      expect(world.containers()).toEqual([]);
    },
  );

  test("stopAll() stops every key of the profile, other processes' too, and nothing of another profile", async () => {
    const [world, neighbour] = [new World(engine), new World(engine)];
    const supervisor = world.supervisor();
    await Promise.all([
      world.supervisor().sandbox('a:1').exec('true'),
      neighbour.box({}, { stateDir: world.stateDir }).exec('true'),
    ]);
    const { result } = await running(supervisor.sandbox('b', { lifetime: 'session' }), 'sleep 900');
    const reports = await supervisor.stopAll();
    expect(reports.map(({ key, container }) => `${key} ${container}`).sort()).toEqual(['a:1 removed', 'b removed']);
    expect([(await result).outcome, world.states(), neighbour.states()]).toEqual(['interrupted', [], ['running']]);
  });

  test('an idle sandbox is released, but not while a command or a session job runs', async () => {
    const world = new World(engine);
    const supervisor = world.supervisor({ retention: { idleMs: 300 } });
    const session = supervisor.sandbox('session', { lifetime: 'session' });
    const keys = () =>
      world
        .containers()
        .map(({ key }) => key)
        .sort();
    await session.spawn('until [ -e finish ]; do sleep 0.1; done');
    await supervisor.sandbox('persistent').spawn('sleep 900');
    expect((await supervisor.sandbox('turn', { lifetime: 'turn' }).exec('sleep 1.5')).exitCode).toBe(0);
    await expect.poll(keys).toEqual(['persistent', 'session']);
    expect(world.eventsOf('released').map(({ key }) => key)).toEqual(['persistent']);

    await session.exec('touch finish');
    await expect.poll(keys).toEqual(['persistent']);
    expect(world.processes()).toContain('sleep 900');
    expect((await session.exec('true')).recreated).toBe(true);
  });
});
