import type { Container, Limits } from '../contract/backend.js';
import { unenforcedOf } from './identity.js';

export const RESIZABLE = ['cpus', 'memoryMb', 'pids'] as const;

export type LimitName = (typeof RESIZABLE)[number];

export const namesIn = (limits: Partial<Limits>): LimitName[] => RESIZABLE.filter((name) => limits[name] !== undefined);

export function pickLimits(limits: Partial<Limits>, keep: (name: LimitName) => boolean = () => true): Partial<Limits> {
  return Object.fromEntries(
    namesIn(limits)
      .filter(keep)
      .map((name) => [name, limits[name]]),
  );
}

/** Less those that the container reports as unenforced: a new one would be no different for another value of them. */
export function enforcedOn(container: Container, limits: Partial<Limits>): Partial<Limits> {
  return pickLimits(limits, (name) => !unenforcedOf(container).includes(name));
}
