import { setImmediate } from 'node:timers/promises';
import type { Entry } from './entry.js';
import type { Attempt } from './failures.js';
import { MAX_DEPTH, MAX_ENTRIES, MAX_PATH_BYTES } from './limits.js';

const SLICE_MS = 4;

/** One upload or download. */
export interface Copy {
  /** Absolute. */
  hostPath: string;
  attempt: Attempt;
  signal: AbortSignal;
  /** Later commands can no longer change which path in the sandbox is meant. */
  onBegun(): void;
  /** Told of each piece of a file's contents. */
  onMoved(bytes: number): void;
}

/**
 * Small files are handled with synchronous calls, which cost a fraction of the others.
 * Awaiting the function that this returns between them lets the host's own work go on.
 */
export function pacer(): () => Promise<void> {
  let since = performance.now();
  return async () => {
    if (performance.now() - since < SLICE_MS) return;
    await setImmediate();
    since = performance.now();
  };
}

/** Returns the function to call with each entry of a tree, which throws past a limit. */
export function treeLimits(attempt: Attempt): (entry: Entry) => void {
  let entries = 0;
  return ({ path, link }) => {
    if (++entries > MAX_ENTRIES) throw attempt.tooLarge(`over ${MAX_ENTRIES} entries`);
    if (path.length - 1 + link.length > MAX_PATH_BYTES)
      throw attempt.tooLarge(`a path of over ${MAX_PATH_BYTES} bytes`);
    if (path.split('/').length - 1 > MAX_DEPTH) throw attempt.tooLarge(`over ${MAX_DEPTH} levels of folders`);
  };
}
