import { setImmediate } from 'node:timers/promises';
import { lazyImport } from '../../host/lazy-import.js';
import { onAbort } from '../../util/abort.js';
import type { Sink, Source } from './exchange.js';
import type { Attempt } from './failures.js';
import { MAX_DEPTH, MAX_ENTRIES, MAX_PATH_BYTES } from './limits.js';

const SLICE_MS = 4;

// By `default`: the bundle keeps no other export of a CommonJS package that is loaded late.
export const loadTar = lazyImport('tar-stream', async () => (await import('tar-stream')).default);

/** One upload or download. */
export interface Copy {
  /** Absolute, and a byte string. */
  located: string;
  /** Absolute. */
  hostPath: string;
  attempt: Attempt;
  signal: AbortSignal;
  /** Told of each piece of a file's contents. */
  onMoved(bytes: number): void;
}

export async function using<E extends Source | Sink, T>(
  exchange: E,
  signal: AbortSignal,
  task: (exchange: E) => Promise<T>,
): Promise<T> {
  const stopListening = onAbort(signal, () => exchange.close(signal.reason));
  try {
    return await task(exchange);
  } finally {
    stopListening();
    await exchange.close();
  }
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

/** Returns the function to call with each entry of a tree, which throws past a limit. It takes byte strings. */
export function treeLimits(attempt: Attempt): (path: string, linkTarget: string) => void {
  let entries = 0;
  return (path, linkTarget) => {
    if (++entries > MAX_ENTRIES) throw attempt.tooLarge(`over ${MAX_ENTRIES} entries`);
    if (path.length + linkTarget.length > MAX_PATH_BYTES)
      throw attempt.tooLarge(`a path of over ${MAX_PATH_BYTES} bytes`);
    if (path.split('/').length > MAX_DEPTH) throw attempt.tooLarge(`over ${MAX_DEPTH} levels of folders`);
  };
}
