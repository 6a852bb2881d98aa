// The soak's one host. After each spell of load it comes to the same rest, and prints what it then holds.
import './gauges.js';
import { setTimeout as sleep } from 'node:timers/promises';
import { SandboxError } from '../../../dist/index.js';
import { KEYS, STOPPING } from '../plan.js';
import { roundsOf, seeded } from '../script.js';
import { callsOf } from './calls.js';
import { readGauges } from './gauges.js';
import { boxOf, newSupervisor, orders } from './orders.js';

const { seed, spells, spellMs, places } = orders;
const random = seeded(seed);
const supervisor = newSupervisor();
const neighbour = newSupervisor({ profile: 'neighbour', reaper: false, pool: { size: 0 } });
const totals = { calls: 0, errors: 0 };

/** Held from start to end, so that whatever its link gathers stays to be seen. */
const RESIDENT = { ...KEYS[0], key: 'resident' };
const ENDING = [...STOPPING, 'release', 'restore'];
const NEEDING_LIMITS = ['swarm', 'hog'];
/** What these leave is meant to stay, so it would grow. */
const PILING_UP = ['apply', 'serve'];

async function play(steps, sandboxOf) {
  const closers = [];
  const calls = callsOf({ supervisor, neighbour, places, leave: (close) => closers.push(close) });
  const count = (error) => {
    if (!(error instanceof SandboxError)) throw error;
    totals.errors++;
    console.error(`${error.code}: ${error.message}`);
  };
  const make = ({ call, sandbox, share }) =>
    calls[call](boxOf(supervisor, sandboxOf(sandbox)), `soak-${++totals.calls}`, share);
  await Promise.all(steps.map((step) => make(step).catch(count)));
  for (const close of closers) await close().catch(count);
}

async function keepBusy(until, lacking, sandboxOf) {
  for (const steps of roundsOf(random, [...lacking, ...PILING_UP])) {
    if (performance.now() > until) return;
    await play(steps, sandboxOf);
  }
}

/** Each round has a key that is never seen again, as a gateway's chats are. */
async function keepArriving(until) {
  for (const steps of roundsOf(random, [...NEEDING_LIMITS, ...PILING_UP, 'fetch'])) {
    if (performance.now() > until) return;
    const sandbox = { key: `chat-${totals.calls}`, lifetime: random.pick(['persistent', 'persistent', 'session']) };
    await play(steps, () => sandbox);
    await boxOf(supervisor, sandbox).destroy();
  }
}

async function comeToRest() {
  for (const sandbox of KEYS) await boxOf(supervisor, sandbox).destroy();
  await supervisor.warm();
  await boxOf(supervisor, RESIDENT).exec('rm -f /workspace/soak-* /tmp/soak-*');
  await sleep(orders.restMs);
}

for (let spell = 0; spell < spells; spell++) {
  const until = performance.now() + spellMs;
  await Promise.all([
    keepBusy(until, [...ENDING, ...NEEDING_LIMITS], () => RESIDENT),
    keepBusy(until, [], (sandbox) => sandbox),
    keepArriving(until),
  ]);
  await comeToRest();
  console.log(JSON.stringify({ ...totals, ...(await readGauges()) }));
}
await Promise.all([supervisor.close(), neighbour.close()]);
