import type { Container } from '../../contract/backend.js';
import { pickLimits, RESIZABLE } from '../../policy/limits.js';
import type { Verdict } from '../../policy/on-change.js';
import type { Acquisition } from '../acquire/acquisition.js';

const isLimit = (name: string): boolean => RESIZABLE.some((limit) => limit === name);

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
  const names = RESIZABLE.filter((name) => !heritage.leaves(name) && (changed.includes(name) || name in before));
  if (names.length === 0) return [];
  const limits = Object.fromEntries(names.map((name) => [name, spec[name]]));
  const outcome = (await context.backend.resize?.(container, limits, signal)) ?? 'unsupported';
  if (outcome === 'unsupported') return undefined;
  if (outcome === 'applied') return [];
  warn(`The sandbox keeps its present limits for now: ${outcome.later}`);
  return names.filter((name) => changed.includes(name) || before[name] !== spec[name]);
}

/** An engine may start a container again with the limits that it was created with, whoever it is that wakes it. */
export async function restoreLimits(
  { context, known, warn }: Acquisition,
  container: Container,
  signal: AbortSignal,
): Promise<void> {
  const outcome = await context.backend.resize?.(container, pickLimits(known?.settings ?? {}), signal);
  if (typeof outcome === 'object') warn(`The sandbox keeps its present limits for now: ${outcome.later}`);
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
