import { totalmem } from 'node:os';
import type { KeySettings, Remembered } from '../contract/settings.js';
import { MEBIBYTE } from '../util/sizes.js';
import { DEFAULT_SPEC } from './sandbox.js';

type Network = KeySettings['network'];

const LIMITS = ['cpus', 'memoryMb', 'diskMb', 'pids', 'shmMb', 'tmpMb'] as const;
/** Left unsaid, each of these may be laxer than what was said. */
const KEPT_UNLESS_SAID = ['image', 'user', 'egress'] as const;
/** What Docker, Podman and containerd give a container that asks for no size. */
const ENGINE_SHM_MB = 64;

type Limit = (typeof LIMITS)[number];

function ceilingOf(settings: KeySettings, name: Limit): number {
  const said = settings[name];
  // The engine is not asked here, and most often has this machine's memory.
  if (said === 'auto' || (name === 'memoryMb' && said === undefined)) return totalmem() / 2 / MEBIBYTE;
  // The reserve alone is laxer than any cap, and stricter than Infinity, which is null in a record.
  if (name === 'diskMb' && (said === undefined || said === 0)) return Number.MAX_VALUE;
  return (said ?? DEFAULT_SPEC[name]) || (name === 'shmMb' ? ENGINE_SHM_MB : Infinity);
}

/** From closed, through rules and the public internet, to open. */
const opennessOf = (network: Network): number =>
  network === undefined || network === 'public' ? 2 : typeof network === 'object' ? 1 : Number(network) * 3;

function stricterNetwork(now: Network, then: Network): Network {
  if (typeof now !== 'object' || typeof then !== 'object') return opennessOf(then) < opennessOf(now) ? then : now;
  return {
    allow: now.allow.filter((rule) => then.allow.includes(rule)),
    deny: [...new Set([...now.deny, ...then.deny])],
    credentials: now.credentials.filter(({ host }) => then.credentials.some((earlier) => earlier.host === host)),
    ...((now.publicOnly || then.publicOnly) && { publicOnly: true }),
  };
}

/** The settings of a key whose files come back from the trash: those that it has now, with the restrictions that it had then. */
export function restoredSettings(now: Remembered | undefined, then: Remembered | undefined): Remembered | undefined {
  if (!now || !then) return now ?? then;
  const [current, earlier] = [now.settings, then.settings];
  const revived = [
    ...KEPT_UNLESS_SAID.filter((name) => current[name] === undefined && earlier[name] !== undefined),
    ...LIMITS.filter((name) => ceilingOf(earlier, name) < ceilingOf(current, name)),
  ];
  const network = stricterNetwork(current.network, earlier.network);
  const merged = {
    ...current,
    ...Object.fromEntries(revived.map((name) => [name, earlier[name]])),
    network,
    allowPrivate: current.allowPrivate?.filter(
      (entry) => earlier.network === true || earlier.allowPrivate?.includes(entry),
    ),
    // It needs a network, and none is stricter.
    ...(network === false && { egress: undefined }),
  };
  const settings = Object.fromEntries(Object.entries(merged).filter(([, value]) => value !== undefined));
  return { ...now, settings, ...(then.backend && { backend: { ...then.backend, ...now.backend } }) };
}
