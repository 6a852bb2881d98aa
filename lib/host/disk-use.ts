import { closeSync, constants, existsSync, fstatSync, lstatSync, opendirSync, openSync, type Stats } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { codeOf } from '../contract/errors.js';
import { formatBytes } from '../util/sizes.js';

const BLOCK_BYTES = 512;
/** Each level keeps two descriptors open. */
const MAX_DEPTH = 64;
const MAX_REMEMBERED_LINKS = 100_000;
const ENTRIES_BETWEEN_PAUSES = 1000;
const DEFAULT_BUDGET_MS = 2000;
const LEAST_BUDGET_MS = 20;

export interface DiskUse {
  bytes: number;
  /** Folders and links count too. */
  files: number;
  /** The latest modification of anything that was seen, in milliseconds since the epoch. */
  modifiedAt: number;
  /** False if the time ran out, or a folder was too deep or closed to us: the figures are then lower bounds. */
  complete: boolean;
  timedOut: boolean;
}

/** Gives each folder its budget: half of the time that is left, so that one huge folder does not starve the rest. */
export function shareOfTime(totalMs: number): () => number {
  const deadline = performance.now() + totalMs;
  return () => Math.max((deadline - performance.now()) / 2, LEAST_BUDGET_MS);
}

/**
 * The blocks that a folder takes, as `du -x` counts them. A sandbox may be filling it meanwhile, so no link is followed,
 * no folder is read whole, and the count ends when the time is up. `except` is a name in `root` to leave out.
 */
export async function measureDiskUse(root: string, budgetMs = DEFAULT_BUDGET_MS, except?: string): Promise<DiskUse> {
  const use: DiskUse = { bytes: 0, files: 0, modifiedAt: 0, complete: true, timedOut: false };
  const deadline = performance.now() + budgetMs;
  const linked = new Set<number>();
  const hasProc = process.platform === 'linux' && existsSync('/proc/self/fd');
  let device: number | undefined;
  let entries = 0;

  const count = (stats: Stats): void => {
    use.modifiedAt = Math.max(use.modifiedAt, stats.mtimeMs);
    if (linked.has(stats.ino)) return;
    if (stats.nlink > 1 && !stats.isDirectory() && linked.size < MAX_REMEMBERED_LINKS) linked.add(stats.ino);
    use.files++;
    use.bytes += stats.blocks * BLOCK_BYTES;
  };

  const visit = async (path: Buffer, depth: number): Promise<void> => {
    try {
      const stats = lstatSync(path);
      device ??= stats.dev;
      if (stats.dev !== device) return;
      count(stats);
      if (!stats.isDirectory()) return;
      if (depth === MAX_DEPTH) use.complete = false;
      else await enter(path, stats, depth);
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') use.complete = false;
    }
  };

  const enter = async (path: Buffer, seen: Stats, depth: number): Promise<void> => {
    const descriptor = openSync(path, constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW);
    try {
      if (fstatSync(descriptor).ino !== seen.ino) return;
      // Through its descriptor, a folder stays the same one even if a link takes its place or a parent's.
      const base = hasProc ? Buffer.from(`/proc/self/fd/${descriptor}`) : path;
      // latin1 keeps the bytes of a name that is not UTF-8.
      const folder = opendirSync(base, { encoding: 'latin1' });
      try {
        for (let entry = folder.readSync(); entry; entry = folder.readSync()) {
          if (++entries % ENTRIES_BETWEEN_PAUSES === 0) await setImmediate();
          if (performance.now() >= deadline) {
            Object.assign(use, { complete: false, timedOut: true });
            return;
          }
          if (depth === 0 && entry.name === except) continue;
          await visit(Buffer.concat([base, Buffer.from(`/${entry.name}`, 'latin1')]), depth + 1);
        }
      } finally {
        folder.closeSync();
      }
    } finally {
      closeSync(descriptor);
    }
  };

  await visit(Buffer.from(root), 0);
  return use;
}

export function formatDiskUse({ bytes, complete }: Pick<DiskUse, 'bytes' | 'complete'>): string {
  return `${complete ? '' : '>'}${formatBytes(bytes)}`;
}
