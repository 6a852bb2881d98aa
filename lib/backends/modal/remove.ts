import { workspaceOf } from '../../policy/identity.js';
import { NEVER, unlessAborted } from '../../util/abort.js';
import { SharedCalls } from '../../util/shared-calls.js';
import { pause } from '../../util/timing.js';
import { inTime, pollDelay } from '../hosted/sdk.js';
import { type Api, Refusal } from './api.js';
import { accessTo } from './exec.js';
import { endProgram } from './programs.js';
import { discard, get } from './sandboxes.js';

const SAVING_MS = 600_000;
const MOST_UNSOUND_ANSWERS = 3;

const removals = new SharedCalls<void, string>();

async function ask(api: Api, id: string, retries: boolean, signal: AbortSignal): Promise<string> {
  const access = accessTo(api, await api.call(signal, () => api.client.sandboxes.fromId(id)));
  const said = await access.run(endProgram(retries), signal).finally(access.release);
  return said.replace(/\p{Cc}+/gu, ' ').trim();
}

/** Waits while the sandbox saves the folders that commands have made in the place of its links. */
async function save(api: Api, id: string, signal: AbortSignal): Promise<void> {
  for (let round = 1, unsound = 0, isSaving = false; ; round++) {
    const container = await get(api, id, signal);
    if (!container || workspaceOf(container) !== 'disk') return;
    // The question itself is killed if it meets the end of the sandbox's processes.
    const said: string | undefined = await ask(api, id, !isSaving, signal).catch((error) =>
      error instanceof Refusal ? '' : undefined,
    );
    if (said?.startsWith('unsaved')) {
      throw new Error(
        `a folder that was made in the place of a link could not be saved (${said.slice('unsaved'.length).trim()}), so the sandbox is left running. To give that folder up, terminate ${container.name} in Modal's dashboard`,
      );
    }
    isSaving ||= said === 'saving';
    // One that can't run a script must not be paid for all day. An outage says nothing of the sandbox.
    if (said === 'safe' || (!isSaving && said !== undefined && ++unsound >= MOST_UNSOUND_ANSWERS)) return;
    await pause(pollDelay(round), signal);
  }
}

/** Large files take longer to save than a caller may wait, so the work goes on without it. Its retry joins that. */
export function remove(api: Api, id: string, signal: AbortSignal): Promise<void> {
  const start = (): Promise<void> =>
    inTime('Modal', SAVING_MS, NEVER, (either) => save(api, id, either)).then(() => discard(api, id, NEVER));
  return unlessAborted(removals.join(NEVER, start, id), signal);
}
