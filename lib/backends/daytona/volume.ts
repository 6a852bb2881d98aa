import { randomBytes } from 'node:crypto';
import { SandboxError } from '../../contract/errors.js';
import { NEVER } from '../../util/abort.js';
import { pause } from '../../util/timing.js';
import { STORE } from '../hosted/programs.js';
import type { Storage } from '../hosted/provider.js';
import { inTime, pollDelay } from '../hosted/sdk.js';
import { type Api, unlessNotFound } from './api.js';
import { statusOf } from './failures.js';
import { awaitStarted, createOrFind, discard } from './power.js';
import type { CreateParams, Volume } from './sdk.js';

/** An organization may have only a hundred, so all keys share one. Each sandbox sees its own folder and no other. */
const VOLUME = 'sandkeeper';
const ERASE_MS = 180_000;

const existing = (api: Api, signal: AbortSignal): Promise<Volume | undefined> =>
  api.call(signal, () => api.client.volume.get(VOLUME, false).catch(unlessNotFound));

/** Someone else may be making it too. */
function make(api: Api, signal: AbortSignal): Promise<Volume | undefined> {
  const unlessMade = async (error: unknown): Promise<Volume | undefined> => {
    const volume = statusOf(error) === 400 || statusOf(error) === 409 ? await existing(api, signal) : undefined;
    return volume ?? Promise.reject(error);
  };
  return api.call(signal, () => api.client.volume.get(VOLUME, true).catch(unlessMade), 'CREATE_FAILED');
}

export async function mountOf(api: Api, storage: Storage, signal: AbortSignal): Promise<CreateParams['volumes'][0]> {
  for (let round = 1; ; round++) {
    const volume = await (storage.volumeId ? existing(api, signal) : make(api, signal));
    if (!volume || (storage.volumeId && volume.id !== storage.volumeId)) {
      throw new SandboxError(
        'CREATE_FAILED',
        `The key's files are in the Daytona volume ${storage.volumeId}, which this organization does not have. Use the key of the one that has it, or reset() the sandbox to begin again.`,
      );
    }
    if (volume.state === 'ready') return { volumeId: volume.id, mountPath: STORE, subpath: storage.name };
    if (!['creating', 'pending_create'].includes(volume.state))
      throw new SandboxError(
        'CREATE_FAILED',
        `The Daytona volume ${VOLUME} is in the state ${volume.state}. Mend it in the dashboard.`,
      );
    await pause(pollDelay(round), signal);
  }
}

/** Only a sandbox can delete a volume's files. This one is of Daytona's default image, and deletes itself if we die. */
export async function erase(api: Api, storage: Storage, signal: AbortSignal): Promise<void> {
  const volume = await existing(api, signal);
  if (!volume || (storage.volumeId && volume.id !== storage.volumeId)) return;
  const name = `sandkeeper-helper-${randomBytes(8).toString('hex')}`;
  const volumes = [{ volumeId: volume.id, mountPath: STORE, subpath: storage.name }];
  const params = { name, volumes, labels: { 'sandkeeper.helper': '1' }, autoStopInterval: 1, autoDeleteInterval: 0 };
  try {
    await inTime('Daytona', ERASE_MS, signal, async (either) => {
      await createOrFind(api, params, either);
      const helper = await awaitStarted(api, name, either);
      const script = `cd ${STORE} && grep -q ' ${STORE} ' /proc/self/mountinfo && rm -rf ./* ./.[!.]* ./..?* && echo erased`;
      const said = helper?.state === 'started' ? await api.run(helper, script, either) : 'its helper did not start';
      if (said.trim() !== 'erased')
        throw new Error(`Could not empty ${storage.name} in the Daytona volume ${VOLUME}: ${said}.`);
    });
  } finally {
    await inTime('Daytona', ERASE_MS, NEVER, (either) => discard(api, name, either)).catch(() => {});
  }
}
