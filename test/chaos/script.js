// Every choice of a chaos run follows from its seed, and is made before anything runs.
import { createHash } from 'node:crypto';
import { DISCARDING, KEYS, PHASES } from './plan.js';

const CALLS = Object.values(PHASES)
  .flat()
  .filter((call) => !PHASES.create.includes(call));
const MIX = [...CALLS, 'exec', 'exec', 'writeFile', 'writeFile'];
const NEEDS = { fetch: 'rules', knock: 'walls', apply: 'project', swarm: 'limits', hog: 'limits' };

/** The calls that lead to each phase in which a host is killed. */
const TOWARDS = { ...PHASES, create: ['exec'], teardown: ['stop'], reset: ['reset'], sweep: ['reap'] };
const AIMS = ['create', 'teardown', 'reset', 'sweep', 'command', 'stream', 'snapshot', 'project', 'server'];

// These go by the host's number, so that a short run has them all. The lengths share no factor.
const TROUBLES = { every: 11, 1: 'suspend', 4: 'descriptors', 7: 'clock' };
const ENDINGS = { every: 29, 3: 'SIGTERM', 9: 'exit', 16: 'throw' };
const POOL_EVERY = 7;

/** How many rounds of calls a host makes before it is aimed at. Short lives make kills cheap; long ones do the work. */
const ROUNDS = [...Array(11).fill(0), ...Array(6).fill(1), 2, 2, 6];
const DAY_MS = 86_400_000;

/** Numbers in [0, 1) that follow from the seed alone. */
export function seeded(seed) {
  let drawn = 0;
  const random = () => createHash('sha256').update(`${seed}/${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  random.pick = (items) => items[Math.floor(random() * items.length)];
  return random;
}

/** A step of a script, on `wanted` if the call suits that key. `share` is for the call's own choices. */
function stepOf(call, wanted, random) {
  const suits = ({ has, isNeverReset }) => (NEEDS[call] ?? has) === has && !(DISCARDING.includes(call) && isNeverReset);
  return { call, sandbox: suits(wanted) ? wanted : random.pick(KEYS.filter(suits)), share: random() };
}

function troubleOf(name, random) {
  if (name === 'descriptors') return { name, afterMs: random() * 400, leave: random.pick([0, 0, 2, 8, 30]) };
  if (name === 'clock') return { name, afterMs: random() * 400, byMs: random.pick([-400, -1, 1, 400]) * DAY_MS };
}

/** Rounds of calls without end, each round's made at once. `lacking` are the calls to leave out. */
export function* roundsOf(random, lacking, first = random.pick(KEYS)) {
  const mix = MIX.filter((call) => !lacking.includes(call));
  for (let sandbox = first; ; sandbox = random() < 0.3 ? random.pick(KEYS) : sandbox) {
    const calls = ['exec', ...Array.from({ length: random.pick([0, 1, 2]) }, () => random.pick(mix))];
    yield calls.map((call) => stepOf(call, sandbox, random));
  }
}

/** One host's life: its `rounds`, then its `last` steps over and over, until `share` of the way through one in `aim`. */
export function scriptOf(seed, number, lackedByBackend) {
  const random = seeded(`${seed}/${number}`);
  const name = `h${number}`;
  const profile = random.pick(['keeping', 'keeping', 'fleeting']);
  const lacking = [...lackedByBackend, ...(profile === 'keeping' ? ['destroy'] : ['apply', 'serve'])];
  const towards = (phase) => TOWARDS[phase].filter((call) => !lacking.includes(call));
  const turn = AIMS[number % AIMS.length];
  const aim = towards(turn).length > 0 ? turn : 'command';
  const trouble = TROUBLES[number % TROUBLES.every];
  const ending = ENDINGS[number % ENDINGS.every] ?? 'SIGKILL';
  const hasPool = number % POOL_EVERY === 2 && !lacking.includes('warm');

  // Only a key with no data can take a spare.
  const first = hasPool ? { key: `new-${name}`, lifetime: 'persistent' } : random.pick(KEYS);
  const source = roundsOf(random, lacking, first);
  const length = Math.max(random.pick(ROUNDS), Number(hasPool || ending !== 'SIGKILL' || trouble !== undefined));
  const rounds = Array.from({ length }, () => ({ steps: source.next().value, trouble: troubleOf(trouble, random) }));
  if (hasPool) rounds.unshift({ steps: [stepOf('warm', first, random)] });
  const last = [rounds.at(-1)?.steps[0].sandbox ?? first, ...KEYS].map((sandbox) =>
    stepOf(random.pick(towards(aim)), sandbox, random),
  );
  // A key of its own is sure to need a container.
  if (aim === 'create') last.splice(1, 0, stepOf('exec', KEYS.at(-1), random), stepOf('endTurn', KEYS.at(-1), random));

  const options = { reaper: random() < 0.1 && { intervalMs: 2000 }, pool: { size: Number(hasPool) } };
  const flavour = random() < 0.2 ? 'other' : 'usual';
  const suspendMs = trouble === 'suspend' ? random.pick([500, 1500, 4000]) : 0;
  return { name, profile, options, flavour, rounds, last, aim, share: random(), suspendMs, ending };
}

/** A first host that makes every call once, undisturbed, so that the shortest run has something of each to judge. */
export function tourOf(seed, lacking) {
  const random = seeded(`${seed}/tour`);
  const unseen = CALLS.filter((call) => ![...PHASES.teardown, ...PHASES.reset, 'destroy'].includes(call));
  const shared = ['exec', 'release', 'exec', ...unseen, 'reset', 'restore', 'reset', 'exec', 'stop'];
  const fresh = { key: 'new-tour', lifetime: 'persistent' };
  const steps = [
    ...['warm', 'exec'].map((call) => stepOf(call, fresh, random)),
    ...shared.map((call) => stepOf(call, KEYS[0], random)),
  ];
  const rounds = steps.filter(({ call }) => !lacking.includes(call)).map((step) => ({ steps: [step] }));
  const options = { pool: { size: Number(!lacking.includes('warm')) } };
  return { name: 'tour', profile: 'keeping', options, flavour: 'usual', rounds, last: [], ending: 'close' };
}

/** What is done to the engine, in turn. `share` chooses the victim or the length. */
export function* upsetsOf(seed, names) {
  const random = seeded(`${seed}/upsets`);
  for (;;) for (const name of names) yield { name, share: random() };
}
