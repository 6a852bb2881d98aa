import { readFileSync } from 'node:fs';
import { uptime } from 'node:os';

/** A moment by two clocks. Within one boot the uptime decides: it runs on through sleep, and nobody can set it. */
export interface Stamp {
  wall: number;
  uptime: number;
  boot: string | null;
}

function readBootId(): string | null {
  try {
    return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  } catch {
    return null;
  }
}

/** Read at once: later, this process may be out of descriptors. */
const BOOT_ID = readBootId();

export function stamp(agoMs = 0): Stamp {
  return { wall: Math.round(Date.now() - agoMs), uptime: Math.round(uptime() * 1000 - agoMs), boot: BOOT_ID };
}

/** Undefined for anything but a stamp, and for one from the future, which only a clock that jumped can have made. */
export function ageOf(stored: unknown, now: Stamp = stamp()): number | undefined {
  const then = (stored ?? {}) as Partial<Record<keyof Stamp, unknown>>;
  if (typeof then.wall !== 'number' || typeof then.uptime !== 'number') return undefined;
  const age = now.boot !== null && then.boot === now.boot ? now.uptime - then.uptime : now.wall - then.wall;
  return age >= 0 ? age : undefined;
}
