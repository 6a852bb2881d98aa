import type { Container } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import { LABEL } from '../../policy/identity.js';
import { COMMON_LAYER, RUN_MAIN, STORE, variablesOf } from '../hosted/programs.js';
import type { Created, Order, Storage } from '../hosted/provider.js';
import { type Api, isNamed, unlessNotFound } from './api.js';
import { accessTo } from './exec.js';
import { BORN, mainOf } from './programs.js';
import { discard, find } from './sandboxes.js';
import type { CreateParams, Volume } from './sdk.js';
import { pack } from './tags.js';

/** The longest that Modal allows. */
const LIFETIME_MS = 86_400_000;
/** With no exec for this long, Modal ends a `turn` or `session` sandbox whatever has become of its keeper. */
const OWNED_IDLE_MS = 300_000;
const AUTO_MEMORY_MB = 4096;
/** Modal bills for a reservation whether it is used or not, so these are its smallest. */
const RESERVED = { cpus: 0.125, memoryMb: 128 };
const LAYER = [...COMMON_LAYER, 'ENTRYPOINT []'];

function paramsOf({ settings }: Api, order: Order, volume: Volume | undefined): CreateParams {
  const { name, labels, cpus, removeOnExit } = order;
  const memoryMb = order.hasAutoMemory ? AUTO_MEMORY_MB : order.memoryMb;
  return {
    ...{ name, tags: pack({ name, labels, changedAt: Date.now() }), regions: settings.regions, workdir: '/' },
    command: ['/bin/sh', '-c', RUN_MAIN],
    env: variablesOf(order, mainOf(order), '/__modal'),
    volumes: volume ? { [STORE]: volume } : {},
    blockNetwork: order.network !== true,
    timeoutMs: LIFETIME_MS,
    ...(removeOnExit && { idleTimeoutMs: OWNED_IDLE_MS }),
    ...(cpus > 0 && { cpu: Math.min(RESERVED.cpus, cpus), cpuLimit: cpus }),
    ...(memoryMb > 0 && { memoryMiB: Math.min(RESERVED.memoryMb, memoryMb), memoryLimitMiB: memoryMb }),
  };
}

function volumeOf(api: Api, { name }: Storage, createIfMissing: boolean, signal: AbortSignal) {
  const look = () => api.client.volumes.fromName(name, { createIfMissing, version: 2 });
  return api.call(signal, () => (createIfMissing ? look() : look().catch(unlessNotFound)), 'CREATE_FAILED');
}

export async function create(api: Api, order: Order, signal: AbortSignal): Promise<Created | 'conflict'> {
  const { client, settings } = api;
  const { name, labels, storage } = order;
  const app = await api.call(
    signal,
    () => client.apps.fromName(settings.app, { createIfMissing: true }),
    'CREATE_FAILED',
  );
  const build = () => client.images.fromRegistry(order.image).dockerfileCommands(LAYER).build(app);
  const image = await api.call(signal, build, 'IMAGE_UNAVAILABLE', Infinity);
  const earlier = storage && (await volumeOf(api, storage, false, signal));
  if (storage?.volumeId && !earlier) {
    throw new SandboxError(
      'CREATE_FAILED',
      `The key's files are in the Modal volume ${storage.name}, which this environment does not have. Use the one that has it, or reset() the sandbox to begin again.`,
    );
  }
  const ours = async (): Promise<Container | undefined> => {
    const found = await find(api, name, signal);
    return found?.labels[LABEL.creation] === labels[LABEL.creation] ? found : undefined;
  };
  // A create whose answer was lost may have been carried out, and Modal then refuses the name to its repeat.
  const start = async (params: CreateParams): Promise<Container | undefined> => {
    try {
      const sandbox = await client.sandboxes.create(app, image, params);
      return { id: sandbox.sandboxId, name, labels, state: 'running', changedAt: Date.now() };
    } catch (error) {
      if (isNamed(error, 'AlreadyExistsError')) return ours();
      throw error;
    }
  };
  try {
    const volume = earlier ?? (storage && (await volumeOf(api, storage, true, signal)));
    const params = paramsOf(api, order, volume);
    const container = await api.call(signal, () => start(params), 'CREATE_FAILED', Infinity);
    return container ? { container, volumeId: volume?.volumeId } : 'conflict';
  } catch (error) {
    const undo = async (left: Container | undefined): Promise<void> => {
      if (left) await discard(api, left.id, signal);
      if (storage && !earlier) await api.deleteVolume(storage.name, signal);
    };
    await ours()
      .then(undo)
      .catch(() => {});
    throw error;
  }
}

/** By the sandbox's own clock. With 0, a snapshot only holds more than it needs. */
export async function createdAt(api: Api, id: string, signal: AbortSignal): Promise<number> {
  const access = accessTo(api, await api.client.sandboxes.fromId(id));
  const said = await access.run(`read -r born <${BORN} && echo "$born"`, signal).finally(access.release);
  return /^\d+\n$/.test(said) ? Number(said) * 1000 : 0;
}
