import type { ExecResult } from '../contract/results.js';
import { listIn, type Reply, textIn } from './wire/reply.js';

export interface LimitHit {
  limit: NonNullable<ExecResult['limit']>;
  warning: string;
}

export const PIDS_HIT: LimitHit = {
  limit: 'pids',
  warning:
    'The sandbox reached its limit of processes and threads, so one could not be started. Raise pids, or end some.',
};

const MEMORY_HIT: LimitHit = {
  limit: 'memory',
  warning: 'The sandbox ran out of memory, and the kernel killed a process. Raise memoryMb.',
};

function diskHit(folder: string): LimitHit {
  if (folder === '/') return { limit: 'disk', warning: "The sandbox's disk is full. Delete files, or raise diskMb." };
  const fix = folder === '/tmp' || folder === '/var/tmp' ? 'raise tmpMb' : 'set workspace to "disk"';
  return { limit: 'disk', warning: `${folder} is full in the sandbox. Delete files there, or ${fix}.` };
}

/** Tells which limits each command of one sandbox has hit. */
export class LimitWatch {
  #fullBefore: string[] = [];

  /** The gravest comes first. A filesystem that was full already is no news to a command that succeeded. */
  hitsIn(ending: Reply, hasSucceeded: boolean): LimitHit[] {
    const known = hasSucceeded ? this.#fullBefore : [];
    this.#fullBefore = listIn(ending.full, 8)
      .map((folder) => textIn(folder))
      .filter((folder) => /^\/[\w./-]{0,99}$/.test(folder));
    return [
      ...[MEMORY_HIT, PIDS_HIT].filter(({ limit }) => listIn(ending.limits, 2).includes(limit)),
      ...this.#fullBefore.filter((folder) => !known.includes(folder)).map(diskHit),
    ];
  }
}
