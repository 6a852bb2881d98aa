import type { Container, CreateRequest } from '../../contract/backend.js';
import { codeOf, SandboxError } from '../../contract/errors.js';
import { keyOf, LABEL, lifetimeOf } from '../../policy/identity.js';
import type { Call } from './messages.js';
import type { Order, Storage } from './provider.js';
import { newDeed, readDeed, writeDeed } from './store.js';

export type IsAlive = (owner: string, signal: AbortSignal) => Promise<boolean>;

function orderOf(request: CreateRequest, storage: Storage | undefined): Order {
  const { name, env, keeper, isProxied, removeOnExit, spec } = request;
  const { image, cpus, memoryMb, hasAutoMemory, network } = spec;
  const labels = {
    ...request.labels,
    [LABEL.image]: image,
    ...(spec.pids > 0 && { [LABEL.unenforced]: 'pids' }),
    ...(hasAutoMemory && { [LABEL.autoMemory]: '1' }),
  };
  return { name, labels, env, keeper, isProxied, removeOnExit, image, cpus, memoryMb, hasAutoMemory, network, storage };
}

/** Two sandboxes would not see each other's files, and the last to end would undo the other's work. */
async function makeWay(call: Call, isAlive: IsAlive, request: CreateRequest, signal: AbortSignal) {
  const { [LABEL.id]: id = '', [LABEL.data]: token = '', [LABEL.owner]: self } = request.labels;
  const others = await call('list', [{ [LABEL.id]: id, [LABEL.data]: token }], signal);
  if (others.some(({ name }) => name === request.name)) return 'conflict';
  for (const other of others) {
    const owner = other.labels[LABEL.owner] ?? '';
    const isOwned = lifetimeOf(other) !== 'persistent';
    const isOurInstalls = other.labels[LABEL.scope] === request.labels[LABEL.scope];
    const isLeft = async (): Promise<boolean> =>
      other.state === 'stopped' || owner === self || !(await isAlive(owner, signal));
    if (isOwned && isOurInstalls && (await isLeft())) continue;
    throw new SandboxError(
      'SPEC_CONFLICT',
      `The files of the sandbox ${JSON.stringify(keyOf(other))} are in use by ${other.name}, and a hosted backend can't give them to two containers at once. Share one with the lifetime "persistent", or stop() it: its disk data is kept.`,
    );
  }
  const [failure] = (await call('remove', [others, true], signal)).values();
  if (failure === undefined) return undefined;
  throw new SandboxError('CREATE_FAILED', `The key's last sandbox still has its files: ${failure}.`);
}

export async function create(
  call: Call,
  isAlive: IsAlive,
  request: CreateRequest,
  signal: AbortSignal,
): Promise<Container | 'conflict'> {
  const folder = request.data?.source;
  const earlier = folder === undefined ? undefined : await readDeed(folder);
  if (earlier && (await makeWay(call, isAlive, request, signal))) return 'conflict';
  const deed = earlier ?? newDeed(request.labels[LABEL.scope] ?? '');
  // Written first, so that no storage is ever made that nothing names.
  if (folder && !earlier) await writeDeed(folder, deed);
  const order = orderOf(request, folder ? deed : undefined);
  const made = await call('create', [order, request.spec.pullTimeoutMs], signal).catch(async (error) => {
    // A service that did not answer may have made the storage.
    const isRefused = !signal.aborted && codeOf(error) !== 'ENGINE_UNAVAILABLE';
    if (folder && !earlier && isRefused) await writeDeed(folder, undefined);
    throw error;
  });
  if (made === 'conflict') return made;
  const { container, volumeId } = made;
  // The sandbox is there by now, and the next create writes this again.
  if (folder && (deed.isBare || !deed.volumeId))
    await writeDeed(folder, { ...deed, volumeId, isBare: false }).catch(() => {});
  return container;
}
