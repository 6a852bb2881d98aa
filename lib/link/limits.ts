import type { ExecResult } from '../contract/results.js';
import { listIn, type Reply, textIn } from './wire/reply.js';

export interface LimitHit {
  limit: NonNullable<ExecResult['limit']>;
  warning: string;
}

export const PIDS_HIT: LimitHit = {
  limit: 'pids',
  warning:
    'The sandbox reached its limit of processes and threads, so one was refused or killed. Raise pids, or end some.',
};

const MEMORY_HIT: LimitHit = {
  limit: 'memory',
  warning: 'The sandbox ran out of memory, and a process was killed. Raise memoryMb.',
};

/** By the agent's names for them, the gravest first. */
const HITS: Readonly<Record<string, LimitHit>> = {
  memory: MEMORY_HIT,
  pids: PIDS_HIT,
  quota: {
    limit: 'disk',
    warning:
      "The sandbox's files take more than diskMb, so what was writing them was killed. Delete files, or raise diskMb.",
  },
  reserve: {
    limit: 'disk',
    warning:
      'The sandbox was taking the last free space of a disk, so what was writing was killed. Free some space, or allow that with diskMb: Infinity.',
  },
};

function namedIn({ limits }: Reply): LimitHit[] {
  const named = listIn(limits, 4);
  return Object.entries(HITS).flatMap(([name, hit]) => (named.includes(name) ? [hit] : []));
}

/** For the status of a job or a live process. */
export function limitIn(reply: Reply): { limit?: LimitHit['limit'] } {
  const [hit] = namedIn(reply);
  return hit ? { limit: hit.limit } : {};
}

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
    return [...namedIn(ending), ...this.#fullBefore.filter((folder) => !known.includes(folder)).map(diskHit)];
  }
}
