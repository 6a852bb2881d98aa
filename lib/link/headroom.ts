import type { ResizableLimits } from '../contract/backend.js';
import { formatBytes, MEBIBYTE } from '../util/sizes.js';
import { lookFromOutside, type Sight } from './looks.js';
import type { Exec } from './reach/through-exec.js';

/** Use may grow between the look and the change, and the next command needs room too. */
const SPARE_BYTES = 16 * MEBIBYTE;
const SPARE_PIDS = 8;

/** The limits that can be set now, and why any other can't. */
export interface Headroom {
  safe: Partial<ResizableLimits>;
  later: string | undefined;
}

function obstacle(name: string, limit: number, usage: Sight['usage'] | undefined): string | undefined {
  if (!usage) return `it did not say how much it uses, so ${name} was not lowered.`;
  if (name === 'pids')
    return usage.pids + SPARE_PIDS > limit
      ? `it runs ${usage.pids} processes and threads, too many for a pids of ${limit}.`
      : undefined;
  return usage.memoryBytes + SPARE_BYTES > limit * MEBIBYTE
    ? `it uses ${formatBytes(usage.memoryBytes)} of memory, too much for a memoryMb of ${limit}.`
    : undefined;
}

/** The kernel kills to meet a memory limit, and at a pid limit that is already used up no command could start. */
export async function headroomFor(
  wanted: Partial<ResizableLimits>,
  present: Partial<ResizableLimits>,
  exec: Exec,
  signal: AbortSignal,
): Promise<Headroom> {
  const lowered = (['memoryMb', 'pids'] as const).filter(
    (name) => (wanted[name] || Infinity) < (present[name] || Infinity),
  );
  const look = () => lookFromOutside({ exec, container: '' }, signal, (looks) => looks.inspect(signal));
  const usage = lowered.length > 0 ? (await look())?.usage : undefined;
  const safe = { ...wanted };
  let later: string | undefined;
  for (const name of lowered) {
    const reason = obstacle(name, wanted[name] ?? 0, usage);
    if (reason) delete safe[name];
    later ??= reason;
  }
  return { safe, later };
}
