import { SandboxError } from '../../contract/errors.js';
import { LABEL } from '../../policy/identity.js';
import { variablesOf } from '../hosted/programs.js';
import type { Created, Order } from '../hosted/provider.js';
import { sentence } from '../hosted/sdk.js';
import { type Api, isDeleted } from './api.js';
import { containerOf } from './look.js';
import { createOrFind, discard } from './power.js';
import { LAYER, mainOf } from './programs.js';
import type { CreateParams, Sandbox } from './sdk.js';
import { bringUp } from './start.js';
import { mountOf } from './volume.js';

/** Long enough for an owner to come back, and for most files to be saved. What is not saved stays on the disk. */
const OWNED_STOP_MINUTES = 5;
/** An archived sandbox costs next to nothing while it waits for a sweep. */
const OWNED_ARCHIVE_MINUTES = 60;

function paramsOf({ sdk, settings }: Api, order: Order, volumes: CreateParams['volumes']): CreateParams {
  const { name, image, cpus, memoryMb, removeOnExit, storage } = order;
  // Daytona counts in whole GiB, so the agent keeps the rest.
  const unenforced = [order.labels[LABEL.unenforced], memoryMb % 1024 !== 0 && 'memoryMb'].filter(Boolean).join(',');
  const stopMinutes = settings.autoStopMs === Infinity ? 0 : Math.ceil(settings.autoStopMs / 60_000);
  return {
    ...{ name, volumes, user: 'root', image: sdk.Image.base(image).dockerfileCommands(LAYER) },
    labels: { ...order.labels, ...(unenforced && { [LABEL.unenforced]: unenforced }) },
    envVars: variablesOf(order, mainOf(order)),
    resources: { cpu: cpus || undefined, memory: Math.ceil(memoryMb / 1024) || undefined, disk: settings.diskGb },
    ...(order.network !== true && { networkBlockAll: true }),
    autoStopInterval: removeOnExit ? OWNED_STOP_MINUTES : stopMinutes,
    ...(removeOnExit && storage && { autoArchiveInterval: OWNED_ARCHIVE_MINUTES }),
    // Daytona must never delete a sandbox that may have the only copy of some files, as a persistent one with no storage has.
    autoDeleteInterval: removeOnExit && !storage ? 0 : -1,
  };
}

function failureOf({ image }: Order, sandbox: Sandbox | undefined): SandboxError {
  const said = sentence(sandbox?.errorReason ?? 'it was deleted');
  return sandbox?.state === 'build_failed'
    ? new SandboxError(
        'IMAGE_UNAVAILABLE',
        `Daytona could not build on the image ${image}: ${said} Check its name, and that Daytona may pull it.`,
      )
    : new SandboxError('CREATE_FAILED', `Daytona could not start the sandbox: ${said} Try again.`);
}

export async function create(api: Api, order: Order, signal: AbortSignal): Promise<Created | 'conflict'> {
  const volumes = order.storage ? [await mountOf(api, order.storage, signal)] : [];
  const isOurs = (sandbox: Sandbox | undefined): sandbox is Sandbox =>
    sandbox?.labels[LABEL.creation] === order.labels[LABEL.creation];
  try {
    const made = await createOrFind(api, paramsOf(api, order, volumes), signal);
    if (!isOurs(made)) return 'conflict';
    const sandbox = await bringUp(api, made.id, signal);
    if (sandbox?.state !== 'started' || isDeleted(sandbox)) throw failureOf(order, sandbox);
    return { container: containerOf(sandbox, 'running'), volumeId: volumes[0]?.volumeId };
  } catch (error) {
    // No command has run in it, so it has nothing to save.
    const undo = async (left: Sandbox | undefined): Promise<unknown> => isOurs(left) && discard(api, left.id, signal);
    await api
      .get(order.name, signal)
      .then(undo)
      .catch(() => {});
    throw error;
  }
}
