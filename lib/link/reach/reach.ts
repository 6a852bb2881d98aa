import { unlessAborted, withSignals } from '../../util/abort.js';
import { within } from '../../util/timing.js';
import type { Transport } from '../wire/wire.js';
import { invite } from './through-door.js';
import { type Exec, throughExec } from './through-exec.js';

/** An agent that watches its door answers in about a millisecond. After this, an exec is tried as well. */
const ANSWER_MS = 10;
const STARTING_MS = 100;

/** How to get into one container. */
export interface Way {
  exec: Exec;
  /** The script for that, if not the usual one. */
  join?: string | undefined;
  door?: string | undefined;
  /** It has only just been started, so its agent may not be up yet. */
  isStarting?: boolean;
}

/** Through the door where that works, and otherwise through an exec. Throws Unreachable if neither does. */
export async function reach({ exec, join, door, isStarting }: Way, signal: AbortSignal): Promise<Transport> {
  const invitation = door === undefined ? undefined : invite(door);
  if (!invitation) return throughExec(exec, signal, join);
  let taken: Transport | undefined;
  try {
    taken = await unlessAborted(within(isStarting ? STARTING_MS : ANSWER_MS, invitation.answer), signal);
    taken ??= await withSignals([signal], async (either, abort) => {
      const joining = throughExec(exec, either, join);
      // The exec may have started the agent, which then comes to the door at about the same time.
      const late = joining.then(async (joined) => (await within(ANSWER_MS, invitation.answer)) ?? joined);
      const first = await Promise.race([invitation.answer, late]);
      joining.then((joined) => joined !== first && joined.kill()).catch(() => {});
      abort();
      return first;
    });
    return taken;
  } finally {
    invitation.end(taken);
  }
}
