// Several processes write one key's record.
import { expect, test } from 'vitest';
import { simulate } from '../../support/memory/simulation.js';
import { MemoryStore } from '../../support/memory/store.js';

const OPERATOR = { startFrom: 'record' };
const recordIn = (sim) => [...sim.engine.shared.records.values()][0].record;

/** Each write of this store takes a second to arrive, once `isSlow` is set. */
function slowWriter(sim) {
  const writer = { isSlow: false };
  class SlowStore extends MemoryStore {
    async write(...args) {
      if (writer.isSlow) await new Promise((resolve) => setTimeout(resolve, 1000));
      return super.write(...args);
    }
  }
  writer.backend = { ...sim.engine.backend(), createStore: (context) => new SlowStore(sim.engine.shared, context) };
  return writer;
}

test('a holder that notes its last use does not undo the settings that another process gives meanwhile', async () => {
  const sim = simulate();
  const writer = slowWriter(sim);
  const box = sim.box({}, { backend: writer.backend });
  await sim.finish(box.exec('true'));
  writer.isSlow = true;
  const released = box.release();
  await sim.pass(500);
  await sim.finish(Promise.all([released, sim.box({ timeoutMs: 5000 }, OPERATOR).exec('true')]));
  expect(recordIn(sim).remembered.settings).toEqual({ timeoutMs: 5000 });
});

test("a holder's new setting is added to what the key remembers now, and not to what it did when the hold began", async () => {
  const sim = simulate();
  const holder = sim.supervisor(OPERATOR);
  await sim.finish(holder.sandbox('key', { forwardEnv: ['TOKEN'] }).exec('true'));
  await sim.finish(sim.box({ forwardEnv: [] }, { ...OPERATOR, retention: { removeMs: Infinity } }).exec('true'));
  await sim.finish(holder.sandbox('key', { timeoutMs: 5000 }).exec('true'));
  expect(recordIn(sim).remembered.settings).toEqual({ forwardEnv: [], timeoutMs: 5000 });
  expect(recordIn(sim).retention).toEqual({ removeMs: Infinity });
});

test('a holder lets go, with no warning, while a process that hangs has the lock', async () => {
  const sim = simulate();
  const box = sim.box();
  await sim.finish(box.exec('true'));
  const { shared } = sim.engine;
  await new MemoryStore(shared, { owner: 'hung' }).tryLock([...shared.records.keys()][0]);
  await sim.finish(box.release(), 1000);
  expect([sim.reasonsOf('released').length, sim.reasonsOf('warning')]).toEqual([1, []]);
});

test("an operator's look at a key whose record was lost does not give it the default retention", async () => {
  const sim = simulate();
  await sim.finish(sim.box({}, { retention: { removeMs: Infinity } }).exec('true'));
  await sim.closeAll();
  sim.engine.shared.records.clear();
  await sim.finish(sim.box({}, OPERATOR).exec('true'));
  await sim.closeAll();
  await sim.pass(8 * 86_400_000);
  await sim.finish(sim.supervisor(OPERATOR).reap());
  expect(sim.engine.containersOf('key')).toHaveLength(1);
});

test.each(['persistent', 'session'])(
  'destroy() drops the settings of a key that another process holds (%s)',
  async (lifetime) => {
    const sim = simulate();
    await sim.finish(sim.box({ lifetime, network: true }).exec('true'));
    await sim.finish(sim.box({}, OPERATOR).destroy());
    await sim.pass(60_000);
    await sim.closeAll();
    expect([...sim.engine.shared.records.values()]).toEqual([]);
  },
);
