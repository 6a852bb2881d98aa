import { workspaceOf } from '../../policy/identity.js';
import { NEVER, unlessAborted } from '../../util/abort.js';
import { SharedCalls } from '../../util/shared-calls.js';
import { pause } from '../../util/timing.js';
import { inTime, pollDelay } from '../hosted/sdk.js';
import { type Api, isDeleted } from './api.js';
import { awaitStarted, discard, isBroken } from './power.js';
import { ask } from './programs.js';
import type { Sandbox } from './sdk.js';

const REMOVAL_MS = 600_000;
const MOST_UNSOUND_ANSWERS = 5;
const NEVER_RAN = ['pending_build', 'build_failed'];

const removals = new SharedCalls<void, string>();

export const isBeingRemoved = (id: string): boolean => removals.has(id);

const unsaved = ({ name }: Sandbox, why: string): Error =>
  new Error(
    `its files could not be saved (${why}), so it is stopped and kept. To give up what has changed since they were last saved, delete ${name} in Daytona's dashboard`,
  );

/** It deletes only straight after it has seen the files saved, since someone else may start the sandbox again. */
async function saveAndDelete(api: Api, id: string, signal: AbortSignal): Promise<void> {
  for (let round = 1, unsound = 0; ; round++) {
    const sandbox = await awaitStarted(api, id, signal);
    if (!sandbox || isDeleted(sandbox) || sandbox.state === 'build_failed') return;
    if (isBroken(sandbox)) throw unsaved(sandbox, sandbox.errorReason ?? 'it is in error');
    // The question itself is killed if it meets the end of the sandbox's processes.
    const { phase, detail } = await ask(api, sandbox, 'end', signal);
    if (phase === 'unsaved' || (!phase && ++unsound > MOST_UNSOUND_ANSWERS)) throw unsaved(sandbox, detail);
    if (phase === 'saved' || phase === 'failed') await api.nudge(signal, () => sandbox.delete());
    else await pause(pollDelay(round), signal);
  }
}

async function removeNow(api: Api, id: string): Promise<void> {
  const sandbox = await api.get(id, NEVER);
  if (!sandbox) return;
  try {
    await inTime('Daytona', REMOVAL_MS, NEVER, async (signal) => {
      if (workspaceOf(sandbox) === 'disk' && !NEVER_RAN.includes(sandbox.state ?? ''))
        await saveAndDelete(api, id, signal);
      await discard(api, id, signal);
    });
  } catch (error) {
    await api.call(NEVER, () => sandbox.stop(60, true)).catch(() => {});
    throw error;
  }
}

/** Large files take longer to save than a caller may wait, so the work goes on without it. Its retry joins that. */
export function remove(api: Api, id: string, signal: AbortSignal): Promise<void> {
  const removal = removals.join(NEVER, () => removeNow(api, id), id);
  return unlessAborted(removal, signal);
}
