import { SandboxError } from '../../contract/errors.js';
import { formatDuration } from '../../util/durations.js';
import { formatBytes } from '../../util/sizes.js';
import { withDeadline } from '../../util/timing.js';
import type { Context } from '../shared/context.js';

const EVERY_MS = 1000;
const COPY_MS = 2 * 60 * 60_000;

/** Gives the function that counts the bytes of a long piece of work. Short work gives no event. */
export function progressOf({ emit }: Context, key: string, verb: string): (bytes: number) => void {
  let [total, toldAt] = [0, performance.now()];
  return (bytes) => {
    total += bytes;
    if (performance.now() - toldAt < EVERY_MS) return;
    toldAt = performance.now();
    emit({ type: 'progress', key, reason: `${verb}: ${formatBytes(total)} so far` });
  };
}

/** For a copy to or from a sandbox, whose agent may never answer. */
export function inTime<T>(signal: AbortSignal, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const message = `The sandbox's files were not copied in ${formatDuration(COPY_MS)}. Check its load, or delete some.`;
  return withDeadline(COPY_MS, () => new SandboxError('SNAPSHOT_FAILED', message), signal, task);
}
