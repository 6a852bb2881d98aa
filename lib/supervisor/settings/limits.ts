import type { Container } from '../../contract/backend.js';
import { fromKeySettings } from '../../options/key-settings.js';
import { DEFAULT_SPEC, withPlainLimits } from '../../options/sandbox.js';
import { settingsInUse } from '../../policy/guesses.js';
import { pickLimits, RESIZABLE, type Watched } from '../../policy/limits.js';
import type { Acquisition } from './acquisition.js';

/**
 * Gives a running container the caller's limits, and resolves to those that have to wait. `fixed` if it can't have
 * any others than it was created with. Its labels never change, so they don't tell what it has now.
 */
export async function applyLimits(
  { context, want, warn, known }: Acquisition,
  container: Container,
  changed: readonly string[],
  signal: AbortSignal,
): Promise<string[] | 'fixed'> {
  const { spec, given, heritage } = want.config;
  const before = known?.settings ?? {};
  const mayDiffer = (name: string): boolean => changed.includes(name) || name in before || name in given;
  const names = RESIZABLE.filter((name) => !heritage.leaves(name) && mayDiffer(name));
  // An older release's default was no limit. Where that can't be changed, the agent keeps the new one.
  const isUnlimited = spec.hasAutoMemory && !settingsInUse(container).includes('memoryMb');
  if (names.length === 0 && !isUnlimited) return [];
  const limits = Object.fromEntries(names.map((name) => [name, spec[name]]));
  if (isUnlimited || (spec.hasAutoMemory && names.includes('memoryMb')))
    limits.memoryMb = (await context.backend.autoMemoryMb?.(container, signal)) ?? 0;
  const outcome = (await context.backend.resize?.(container, limits, signal)) ?? 'unsupported';
  if (outcome === 'unsupported') return 'fixed';
  if (outcome === 'applied') return [];
  warn(`The sandbox keeps its present limits for now: ${outcome.later}`);
  return names.filter((name) => changed.includes(name) || (before[name] === 'auto' ? 0 : before[name]) !== spec[name]);
}

/** An engine may start a container again with the limits that it was created with, whoever it is that wakes it. */
export async function restoreLimits(
  { context, known, warn }: Acquisition,
  container: Container,
  signal: AbortSignal,
): Promise<void> {
  const { memoryMb, ...others } = known?.settings ?? {};
  const limits = pickLimits({ ...others, ...(typeof memoryMb === 'number' && { memoryMb }) });
  const outcome = await context.backend.resize?.(container, limits, signal);
  if (typeof outcome === 'object') warn(`The sandbox keeps its present limits for now: ${outcome.later}`);
}

const WATCHED = ['memoryMb', 'pids', 'diskMb', 'mounts'];

/** A caller that takes the container as it is must not bring limits of its own, so it passes the key's on. */
export function watchedFor({ want, known }: Acquisition): Watched {
  if (want.settings === 'compare' || !known) return want.config.spec;
  const stored = Object.entries(known.settings).filter(([name]) => WATCHED.includes(name));
  return { ...DEFAULT_SPEC, ...withPlainLimits(fromKeySettings(Object.fromEntries(stored)).given) };
}
