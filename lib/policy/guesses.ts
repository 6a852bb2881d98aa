// For Backend.describe: an engine shows most settings as they were given, and leaves a few readings of the others open.
import type { Container, FingerprintCheck } from '../contract/backend.js';
import type { SandboxOptions } from '../contract/spec.js';
import { LABEL, lifetimeOf, unenforcedOf, workspaceOf } from './identity.js';

const MOST_TRIES = 4096;

/** The readings of each option, likeliest first. They are worked out only as far as they are tried. */
export type Guesses = { [Name in keyof SandboxOptions]?: Iterable<SandboxOptions[Name]> };

/** The names of the settings that were in use when the container was created, a backend's own included. */
export const settingsInUse = ({ labels }: Container): string[] => [...new URLSearchParams(labels[LABEL.spec]).keys()];

/** Every choice of items, the smallest first. */
export function* subsetsOf<T>(items: readonly T[]): Generator<T[]> {
  function* ofSize(size: number, from: number): Generator<T[]> {
    if (size === 0) return yield [];
    for (const [offset, item] of items.slice(from).entries())
      for (const rest of ofSize(size - 1, from + offset + 1)) yield [item, ...rest];
  }
  for (let size = 0; size <= items.length; size++) yield* ofSize(size, 0);
}

/** What a container has may be the user's, or be there anyway. `doubtful` is what could be either. */
export function* mapsWith(
  sure: readonly [string, string][],
  doubtful: readonly [string, string][],
): Generator<Record<string, string>> {
  for (const some of subsetsOf(doubtful)) yield Object.fromEntries([...sure, ...some]);
}

const multiples = (step: number, count: number): number[] => Array.from({ length: count }, (_, n) => (n + 1) * step);

/** An engine shows nothing of a limit that it does not enforce, and people choose round numbers. */
export const ROUND_CPUS = multiples(5, 2560).map((hundredths) => hundredths / 100);
const ROUND_COUNTS = [
  ...new Set([...multiples(16, 256), ...multiples(10, 500).slice(1), ...multiples(256, 1024), ...multiples(500, 1024)]),
];

function firstFitting(name: string, readings: Iterable<unknown>, fits: FingerprintCheck): SandboxOptions {
  let tries = 0;
  for (const value of readings) {
    if (value !== undefined && fits({ [name]: value })) return { [name]: value };
    if (++tries === MOST_TRIES) break;
  }
  return {};
}

/** The first reading that fits, for each setting that was in use. */
export function settle(container: Container, guesses: Guesses, fits: FingerprintCheck): SandboxOptions {
  const unseen = unenforcedOf(container).map((name) => [name, name === 'cpus' ? ROUND_CPUS : ROUND_COUNTS]);
  const all: Readonly<Record<string, Iterable<unknown> | undefined>> = {
    lifetime: [lifetimeOf(container)],
    workspace: [workspaceOf(container)],
    ...guesses,
    ...Object.fromEntries(unseen),
  };
  const chosen = settingsInUse(container).map((name) => firstFitting(name, all[name] ?? [], fits));
  return Object.assign({}, ...chosen);
}
