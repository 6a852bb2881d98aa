import type { Container, ResizableLimits } from '../contract/backend.js';
import type { Spec } from '../contract/spec.js';
import { LABEL, unenforcedOf } from './identity.js';

export const RESIZABLE = ['cpus', 'memoryMb', 'pids'] as const;

export type LimitName = (typeof RESIZABLE)[number];

export const namesIn = (limits: Partial<ResizableLimits>): LimitName[] =>
  RESIZABLE.filter((name) => limits[name] !== undefined);

export function pickLimits(
  limits: Partial<ResizableLimits>,
  keep: (name: LimitName) => boolean = () => true,
): Partial<ResizableLimits> {
  return Object.fromEntries(
    namesIn(limits)
      .filter(keep)
      .map((name) => [name, limits[name]]),
  );
}

/** Less those that the container reports as unenforced: a new one would be no different for another value of them. */
export function enforcedOn(container: Container, limits: Partial<ResizableLimits>): Partial<ResizableLimits> {
  return pickLimits(limits, (name) => !unenforcedOf(container).includes(name));
}

/** Those that the user is told of. The agent's watch is the usual way to keep `diskMb`, and no news. */
export const reportedAsUnenforced = (container: Container): string[] =>
  unenforcedOf(container).filter((name) => name !== 'diskMb');

export function unenforcedWarning(name: string): string {
  const instead =
    name === 'cpus' ? 'the sandbox runs without it' : 'sandkeeper watches it, and a quick process can overshoot it';
  return `The engine can't enforce ${name}, so ${instead}. \`sandkeeper doctor\` says why.`;
}

export type Watched = Pick<Spec, 'memoryMb' | 'hasAutoMemory' | 'pids' | 'diskMb' | 'keepsDiskReserve' | 'mounts'>;

/** The limits that the agent has to keep in a container, as lib/agent/guard takes them. */
export function guardOf(spec: Watched, container: Container): object {
  const left = (name: 'memoryMb' | 'pids'): number => (unenforcedOf(container).includes(name) ? spec[name] : 0);
  return {
    memoryMb: left('memoryMb'),
    halfOfMemory: spec.hasAutoMemory && !(LABEL.autoMemory in container.labels),
    pids: left('pids'),
    diskMb: spec.diskMb,
    keepsReserve: spec.keepsDiskReserve,
    mounted: spec.mounts.map(({ target }) => target),
  };
}
