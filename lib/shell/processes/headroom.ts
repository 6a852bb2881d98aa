import type { ExecStream, Limits } from '../../contract/backend.js';
import { unlessAborted } from '../../util/abort.js';
import { formatBytes, MEBIBYTE } from '../../util/sizes.js';
import { within } from '../../util/timing.js';
import { INSPECT, parseInspection, type Sight } from './inspection.js';

const LOOK_MS = 15_000;
const MOST_CHARACTERS = 16 * MEBIBYTE;
/** Use may grow between the look and the change, and the next command needs room too. */
const SPARE_BYTES = 16 * MEBIBYTE;
const SPARE_PIDS = 8;

type Exec = (script: string) => Promise<ExecStream>;

/** The limits that can be set now, and why any other can't. */
export interface Headroom {
  safe: Partial<Limits>;
  later: string | undefined;
}

async function usageIn(exec: Exec, signal: AbortSignal): Promise<Sight['usage'] | undefined> {
  // It stays until we hang up, since an engine may drop what an exec prints last.
  const stream = await exec(`${INSPECT}\nread -r _`);
  const read = async (): Promise<Sight['usage'] | undefined> => {
    stream.stderr.resume();
    let printed = '';
    for await (const chunk of stream.stdout) {
      printed += chunk;
      if (printed.includes('\ncommands\n')) return parseInspection(printed).usage;
      if (printed.length > MOST_CHARACTERS) break;
    }
    return undefined;
  };
  return within(LOOK_MS, unlessAborted(read(), signal)).finally(stream.kill);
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
  wanted: Partial<Limits>,
  present: Partial<Limits>,
  exec: Exec,
  signal: AbortSignal,
): Promise<Headroom> {
  const lowered = (['memoryMb', 'pids'] as const).filter(
    (name) => (wanted[name] || Infinity) < (present[name] || Infinity),
  );
  const usage = lowered.length > 0 ? await usageIn(exec, signal) : undefined;
  const safe = { ...wanted };
  let later: string | undefined;
  for (const name of lowered) {
    const reason = obstacle(name, wanted[name] ?? 0, usage);
    if (reason) delete safe[name];
    later ??= reason;
  }
  return { safe, later };
}
