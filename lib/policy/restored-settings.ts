import type { KeySettings, Remembered } from '../contract/settings.js';

type Network = KeySettings['network'];

const LIMITS = ['cpus', 'memoryMb', 'diskMb', 'pids', 'shmMb', 'tmpMb'] as const;
/** Left unsaid, each of these may be laxer than what was said. */
const KEPT_UNLESS_SAID = ['image', 'user', 'egress'] as const;

/** From closed, through rules and the default, to open. */
const opennessOf = (network: Network): number =>
  network === undefined ? 2 : typeof network === 'object' ? 1 : Number(network) * 3;

function stricterNetwork(now: Network, then: Network): Network {
  if (typeof now !== 'object' || typeof then !== 'object') return opennessOf(then) < opennessOf(now) ? then : now;
  return {
    allow: now.allow.filter((rule) => then.allow.includes(rule)),
    deny: [...new Set([...now.deny, ...then.deny])],
    credentials: now.credentials.filter(({ host }) => then.credentials.some((earlier) => earlier.host === host)),
  };
}

/** The settings of a key whose files come back from the trash: those that it has now, with the restrictions that it had then. */
export function restoredSettings(now: Remembered | undefined, then: Remembered | undefined): Remembered | undefined {
  if (!now || !then) return now ?? then;
  const [current, earlier] = [now.settings, then.settings];
  const revived = [
    ...KEPT_UNLESS_SAID.filter((name) => current[name] === undefined && earlier[name] !== undefined),
    // 0 is no limit.
    ...LIMITS.filter((name) => (earlier[name] || Infinity) < (current[name] || Infinity)),
  ];
  const { network: _, ...others } = current;
  const network = stricterNetwork(current.network, earlier.network);
  const settings = {
    ...others,
    ...Object.fromEntries(revived.map((name) => [name, earlier[name]])),
    ...(network !== undefined && { network }),
  };
  return { ...now, settings, ...(then.backend && { backend: { ...then.backend, ...now.backend } }) };
}
