import { unlessAborted, withSignals } from '../../util/abort.js';
import { within } from '../../util/timing.js';
import type { Transport } from '../wire/wire.js';
import { ring } from './through-door.js';
import { type Exec, throughExec } from './through-exec.js';

/** An agent that hears the bell answers in about a millisecond. After this, an exec is tried as well. */
const ANSWER_MS = 50;

/** How to get into one container. */
export interface Way {
  exec: Exec;
  door?: string | undefined;
  /** It has only just been started, so its agent may be about to hear the bell. */
  isStarting?: boolean;
}

/** Through the door where that works, and otherwise through an exec. Throws Unreachable if neither does. */
export async function reach({ exec, door, isStarting }: Way, signal: AbortSignal): Promise<Transport> {
  const ringing = door === undefined ? undefined : ring(door);
  if (!ringing) return throughExec(exec, signal);
  let taken: Transport | undefined;
  try {
    if (ringing.wasHeard || isStarting) taken = await unlessAborted(within(ANSWER_MS, ringing.answer), signal);
    taken ??= await withSignals([signal], async (either, abort) => {
      const joining = throughExec(exec, either);
      // The exec may have started the agent, which then answers the bell at about the same time.
      const late = joining.then(async (joined) => (await within(ANSWER_MS / 5, ringing.answer)) ?? joined);
      const first = await Promise.race([ringing.answer, late]);
      joining.then((joined) => joined !== first && joined.kill()).catch(() => {});
      abort();
      return first;
    });
    return taken;
  } finally {
    ringing.end(taken);
  }
}
