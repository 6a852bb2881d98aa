import { expect, test } from 'vitest';
import { simulate } from '../../support/memory/simulation.js';

const HOUR = 3_600_000;

test.each([
  [{}, 1],
  [{ idleMs: 60_000 }, 0],
])('an idle session whose files are only in memory goes by a retention that was said (%j)', async (retention, left) => {
  const sim = simulate();
  const supervisor = sim.supervisor({ retention });
  await sim.finish(supervisor.sandbox('key', { lifetime: 'session', workspace: 'memory' }).exec('true'));
  await sim.pass(HOUR);
  expect(sim.engine.containersOf('key')).toHaveLength(left);
});
