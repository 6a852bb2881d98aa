import { describe, expect, test } from 'vitest';
import { failureOf } from '../../support/failure.js';
import { simulate } from '../../support/memory/simulation.js';

const NEW = { image: 'localhost/new', memoryMb: 64 };
const idsOf = (sim) => sim.engine.containersOf('key').map(({ id }) => id);
const outdatedIn = async (sim, supervisor) => (await sim.finish(supervisor.list())).map(({ outdated }) => outdated);
const conflict = (text) => ({ code: 'SPEC_CONFLICT', message: expect.stringContaining(text) });

/** Leaves a container that nobody holds. */
async function leave(sim, sandbox, call = 'exec') {
  const box = sim.box(sandbox);
  await sim.finish(Promise.all([box[call]('true'), box.release()]));
  return idsOf(sim);
}

describe('when-idle', () => {
  test.each(['a job', 'another process', 'this process'])(
    'lets a container in use by %s serve, and replaces it once unused',
    async (user) => {
      const sim = simulate();
      const supervisor = sim.supervisor();
      const old = user === 'this process' ? supervisor.sandbox('key') : sim.box();
      await sim.finish(user === 'a job' ? Promise.all([old.spawn('true'), old.release()]) : old.exec('true'));
      const ids = idsOf(sim);
      const box = supervisor.sandbox('key', { ...NEW, onChange: 'when-idle' });
      expect(await sim.finish(box.exec('hostname'))).toMatchObject({ stdout: `${ids}\n`, recreated: false });
      for (const lister of [supervisor, sim.supervisor()])
        expect(await outdatedIn(sim, lister)).toEqual([['image', 'memoryMb']]);

      for (const job of await sim.finish(box.jobs())) await sim.finish(job.kill());
      await sim.finish(Promise.all([old.release(), box.release()]));
      expect((await sim.finish(box.exec('true'))).recreated).toBe(true);
      expect(sim.engine.containersOf('key')).toMatchObject([{ spec: NEW }]);
      expect(await outdatedIn(sim, supervisor)).toEqual([[]]);
    },
  );

  test.each([{ network: false }, { mounts: ['volume:/data'] }, { user: '1:1' }, { env: { A: 'b' } }])(
    'still refuses %o for a container in use, and names it alone',
    async (change) => {
      const sim = simulate();
      await leave(sim, {}, 'spawn');
      const error = await sim.finish(failureOf(sim.box({ ...NEW, ...change, onChange: 'when-idle' }).exec('true')));
      expect(error).toMatchObject(conflict(`(${Object.keys(change)})`));
    },
  );

  test("still refuses a change of the backend's own settings", async () => {
    const sim = simulate();
    await leave(sim, {}, 'spawn');
    const backend = { ...sim.engine.backend(), settings: { extraArgs: ['--privileged'] } };
    const box = sim.box({ onChange: 'when-idle' }, { backend });
    expect(await sim.finish(failureOf(box.exec('true')))).toMatchObject(conflict('(extraArgs)'));
  });
});

test('refuse never replaces, awake or asleep, until stop()', async () => {
  const sim = simulate();
  const ids = await leave(sim, { network: false });
  const box = sim.box({ onChange: 'refuse', network: true });
  for (const state of ['running', 'stopped']) {
    expect(sim.engine.containersOf('key')).toMatchObject([{ state }]);
    expect(await sim.finish(failureOf(box.exec('true')))).toMatchObject(conflict('(network) and may not be replaced'));
    await sim.pass(7_200_000);
  }
  expect(idsOf(sim)).toEqual(ids);
  expect(await sim.finish(Promise.all([box.stop(), box.exec('true')]))).toMatchObject([{}, { exitCode: 0 }]);
});

test.each(['replace', 'when-idle'])(
  'under %s, a key that is replaced back and forth gives a warning',
  async (onChange) => {
    const sim = simulate();
    for (const memoryMb of [64, 128, 256]) await leave(sim, { memoryMb, onChange });
    expect(sim.reasonsOf('warning')).toEqual([]);
    await leave(sim, { memoryMb: 128, onChange });
    expect(sim.reasonsOf('warning')).toEqual([expect.stringMatching(/back and forth.*memoryMb/)]);
  },
);

describe('attach()', () => {
  test('creates nothing: every use of a key with no container is NOT_FOUND', async () => {
    const sim = simulate();
    const box = sim.supervisor().attach('key');
    const uses = [box.exec('true'), box.spawn('true'), box.jobs(), box.readFile('a'), box.writeFile('a', '')];
    for (const error of await sim.finish(Promise.all(uses.map(failureOf)))) expect(error.code).toBe('NOT_FOUND');
    expect((await sim.finish(box.stop())).container).toBe('absent');
    expect([idsOf(sim), sim.engine.shared.data.size, sim.engine.shared.records.size]).toEqual([[], 0, 0]);
  });

  test("finds this supervisor's session container, and no other's", async () => {
    const sim = simulate();
    const supervisor = sim.supervisor();
    await sim.finish(supervisor.sandbox('key', { lifetime: 'session' }).exec('true'));
    expect((await sim.finish(supervisor.attach('key').exec('hostname'))).stdout).toBe(`${idsOf(sim)}\n`);
    expect((await sim.finish(failureOf(sim.supervisor().attach('key').exec('true')))).code).toBe('NOT_FOUND');
  });

  test('is not disturbed by a handle whose settings have yet to be checked', async () => {
    const sim = simulate();
    const ids = await leave(sim, { network: false });
    const supervisor = sim.supervisor();
    const running = supervisor.attach('key').exec('sleep 10');
    expect(await sim.finish(failureOf(supervisor.sandbox('key', { network: true }).exec('true')))).toMatchObject(
      conflict('this process'),
    );
    expect((await sim.finish(supervisor.sandbox('key', { network: false }).exec('true'))).exitCode).toBe(0);
    expect([(await sim.finish(running)).outcome, idsOf(sim)]).toEqual(['exited', ids]);
  });
});
