import { SandboxError } from '../../contract/errors.js';
import { pause } from '../../util/timing.js';
import { inTime, pollDelay } from '../hosted/sdk.js';
import { type Api, isDeleted } from './api.js';
import { isClosed } from './look.js';
import { awaitStarted, isBroken } from './power.js';
import { ask, isOver } from './programs.js';
import type { Sandbox } from './sdk.js';

/** An archived sandbox comes back from object storage. */
const RESUME_MS = 600_000;
const MOST_UNSOUND_ANSWERS = 5;

/** Gives the sandbox once its keeper runs, or as it is if it can't run. */
export async function bringUp(api: Api, id: string, signal: AbortSignal): Promise<Sandbox | undefined> {
  for (let round = 1, hasBegun = false, unsound = 0; ; round++) {
    const sandbox = await awaitStarted(api, id, signal);
    if (!sandbox || isDeleted(sandbox) || isBroken(sandbox)) return sandbox;
    let progress = await ask(api, sandbox, 'look', signal);
    if (progress.phase === 'new') {
      // A low tier may take the setting at creation and keep its own rules, but it refuses this call.
      if (isClosed(sandbox)) await api.call(signal, () => sandbox.updateNetworkSettings({ networkBlockAll: true }));
      [progress, hasBegun] = [await ask(api, sandbox, 'begin', signal), true];
    }
    if (progress.phase === 'running') return sandbox;
    if ((hasBegun && isOver(progress)) || (!progress.phase && ++unsound > MOST_UNSOUND_ANSWERS)) {
      throw new SandboxError(
        'CREATE_FAILED',
        `The sandbox did not come up on Daytona: ${progress.detail || 'its main process ended'}. Its image needs /bin/sh, tar and the usual tools, and its disk needs room for the key's files.`,
      );
    }
    if (isOver(progress)) await api.nudge(signal, () => sandbox.stop(60, true));
    await pause(pollDelay(round), signal);
  }
}

export async function resume(api: Api, id: string, signal: AbortSignal): Promise<boolean> {
  const sandbox = await inTime('Daytona', RESUME_MS, signal, (either) => bringUp(api, id, either));
  return sandbox?.state === 'started' && !isDeleted(sandbox);
}
