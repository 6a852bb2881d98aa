import { expect, test } from 'vitest';
import { createSupervisor, local } from '../../../dist/index.js';
import { simulate } from '../../support/memory/simulation.js';

test('prewarm() creates or wakes, so that the next command waits for nothing', async () => {
  const sim = simulate((operation) => operation !== 'exec' && { delayMs: 500 });
  const box = sim.box();
  for (const event of ['created', 'resumed']) {
    await sim.finish(box.prewarm());
    expect(sim.reasonsOf(event)).toHaveLength(1);
    expect((await sim.finish(box.exec('true'), 0)).queuedMs).toBe(0);
    await sim.pass(7_200_000);
  }
});

test('stop() cancels a prewarm() that hangs, and counts no command', async () => {
  const sim = simulate((operation) => operation === 'create' && { delayMs: 100_000 });
  const box = sim.box();
  const warming = box.prewarm();
  await sim.pass(3000);
  expect(await sim.finish(Promise.all([box.stop(), warming]), 0)).toMatchObject([
    { commandsKilled: 0, container: 'absent' },
    undefined,
  ]);
});

test('a pool is refused by a backend that cannot keep one, and a bad size by any', async () => {
  expect(() => createSupervisor({ backend: local(), pool: { size: 1 } })).toThrow(
    expect.objectContaining({ code: 'UNSUPPORTED' }),
  );
  for (const pool of [{}, { size: -1 }, { size: 1.5 }, { size: 257 }])
    expect(() => createSupervisor({ pool })).toThrow(/options\.pool\.size/);
  const supervisor = createSupervisor({ backend: local() });
  expect([await supervisor.warm(), await supervisor.close()]).toEqual([undefined, { unfinished: [] }]);
});
