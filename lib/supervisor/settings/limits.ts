import type { Container } from '../../contract/backend.js';
import type { Verdict } from '../../policy/on-change.js';
import type { Acquisition } from '../acquire/acquisition.js';

const LIMITS = ['cpus', 'memoryMb', 'pids'] as const;

const isLimit = (name: string): boolean => LIMITS.some((limit) => limit === name);

/**
 * Gives a running container the caller's limits, and resolves to those that have to wait. Undefined if it can't have
 * any others than it was created with. Its labels never change, so they don't tell what it has now.
 */
export async function applyLimits(
  { context, want, warn, known }: Acquisition,
  container: Container,
  changed: readonly string[],
  signal: AbortSignal,
): Promise<string[] | undefined> {
  const { spec, heritage } = want.config;
  const before = known?.settings ?? {};
  const names = LIMITS.filter((name) => !heritage.leaves(name) && (changed.includes(name) || name in before));
  if (names.length === 0) return [];
  const limits = Object.fromEntries(names.map((name) => [name, spec[name]]));
  const outcome = (await context.backend.resize?.(container, limits, signal)) ?? 'unsupported';
  if (outcome === 'unsupported') return undefined;
  if (outcome === 'applied') return [];
  warn(`The sandbox keeps its present limits for now: ${outcome.later}`);
  return names.filter((name) => changed.includes(name) || before[name] !== spec[name]);
}

/** A change of limits counts against a container only if it can't be resized. One that won't be kept is left as it is. */
export async function judgeAndResize(
  changed: readonly string[],
  judge: (names: readonly string[]) => Promise<Verdict>,
  resize: () => Promise<string[] | undefined>,
): Promise<Verdict> {
  const verdict = await judge(changed.filter((name) => !isLimit(name)));
  if (verdict.action !== 'keep') return verdict;
  const waiting = await resize();
  if (waiting) return { ...verdict, outdated: [...verdict.outdated, ...waiting] };
  return changed.some(isLimit) ? judge(changed) : verdict;
}
