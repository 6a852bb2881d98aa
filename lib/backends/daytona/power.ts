import { pause } from '../../util/timing.js';
import { pollDelay } from '../hosted/sdk.js';
import { type Api, isDeleted } from './api.js';
import { statusOf } from './failures.js';
import type { CreateParams, Sandbox } from './sdk.js';

/** After this the SDK's own wait gives way to ours, which a signal can end. */
const SDK_WAIT_SECONDS = 20;

export const isBroken = ({ state }: Sandbox): boolean => state === 'error' || state === 'build_failed';

/** Starts the sandbox if it is down. Gives it once it is started, deleted or broken. */
export async function awaitStarted(api: Api, id: string, signal: AbortSignal): Promise<Sandbox | undefined> {
  for (let round = 1, mayRecover = true; ; round++) {
    const sandbox = await api.get(id, signal);
    if (!sandbox || isDeleted(sandbox)) return sandbox;
    if (isBroken(sandbox)) {
      if (!sandbox.recoverable || !mayRecover) return sandbox;
      mayRecover = false;
      await api.nudge(signal, () => sandbox.recover(SDK_WAIT_SECONDS)).catch(() => {});
    } else if (sandbox.state === 'started' && sandbox.desiredState !== 'stopped') return sandbox;
    else if (['stopped', 'archiving', 'archived', 'paused'].includes(sandbox.state ?? ''))
      await api.nudge(signal, () => sandbox.start(SDK_WAIT_SECONDS));
    await pause(pollDelay(round), signal);
  }
}

/**
 * Gives the sandbox that has the name, in any state. A create whose answer was lost may have been carried out, and
 * Daytona's refusal of the name to a second is what makes it safe to repeat.
 */
export function createOrFind(api: Api, params: CreateParams, signal: AbortSignal): Promise<Sandbox | undefined> {
  const attempt = async (): Promise<Sandbox | undefined> => {
    try {
      return await api.client.create({ ...params, labels: { ...params.labels } }, { timeout: SDK_WAIT_SECONDS });
    } catch (error) {
      const found = await api.get(params.name, signal);
      if (found || statusOf(error) === 409) return found;
      throw error;
    }
  };
  return api.call(signal, attempt, 'CREATE_FAILED');
}

/** Whatever it holds. */
export async function discard(api: Api, nameOrId: string, signal: AbortSignal): Promise<void> {
  for (let round = 1, id = nameOrId; ; round++) {
    const sandbox = await api.get(id, signal);
    if (!sandbox || sandbox.state === 'destroyed') return;
    // Deleting changes its name.
    id = sandbox.id;
    if (!isDeleted(sandbox)) await api.nudge(signal, () => sandbox.delete());
    await pause(pollDelay(round), signal);
  }
}
