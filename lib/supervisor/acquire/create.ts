import { randomBytes } from 'node:crypto';
import type { Container, CreateRequest } from '../../contract/backend.js';
import type { Entry } from '../../contract/store.js';
import { Unreachable } from '../../link/not-begun.js';
import { RECIPE, withSettings } from '../../policy/fingerprint.js';
import { containerName, keyLabels, LABEL } from '../../policy/identity.js';
import { predecessorMark } from '../../policy/predecessor.js';
import { recordOf } from '../../policy/retention.js';
import { unlessAborted } from '../../util/abort.js';
import { whenAdmitted } from '../../util/queue.js';
import { connect } from '../connect/connect.js';
import { createRequest } from '../connect/create-request.js';
import { noShell } from '../connect/errors.js';
import { giveSpare } from '../pool/take.js';
import type { Acquisition } from '../settings/acquisition.js';
import { register } from '../settings/record.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';
import type { Context } from '../shared/context.js';
import type { Held, Memory } from '../shared/held.js';
import type { Origin } from '../shared/history.js';
import type { Link } from '../shared/link.js';
import { retentionFor } from '../shared/retention.js';
import type { Spare } from '../shared/shelf.js';

export interface Circumstances {
  /** What the store had before. */
  entry: Entry;
  replaces: Container | undefined;
  /** An earlier container ended before it answered. */
  isRetry: boolean;
  /** Stands in for the spec's image, whose name may mean another by now. It is no change of spec. */
  image: string | undefined;
  /** The image is from an older Dockerfile, so the container must not pass for one of today's. */
  isOutdated: boolean;
  origin: Origin;
}

/** Creates a container and connects to it, under the key's lock. Anything short of that is rolled back. */
export async function createSandbox(
  acquisition: Acquisition,
  circumstances: Circumstances,
  signal: AbortSignal,
): Promise<Held | 'conflict' | 'no-image' | Unreachable> {
  const { context, key, want } = acquisition;
  const { config } = want;
  const { spec } = config;
  const { entry, isRetry } = circumstances;
  const creation = randomBytes(8).toString('hex');
  let container: Container | 'asked-for' | undefined;
  let link: Link | undefined;
  try {
    const memory = await register(acquisition, entry, {
      image: spec.image,
      expectsContainer: spec.lifetime === 'persistent',
    });
    const request = await requestFor(acquisition, circumstances, creation);
    const made = await whenAdmitted(context.creators, want.signal, () => {
      container = 'asked-for';
      return unlessAborted(context.containers.create(request, signal), signal);
    });
    if (made === 'no-image') await rollBack(context, entry);
    if (made === 'conflict') await unsay(acquisition, entry);
    if (typeof made === 'string') return made;
    container = made;
    link = await connect(context, { key, retention: retentionFor(context, memory) }, container, spec, signal);
    await unlessAborted(link.prepare({ spec, container, mounts: request.mounts, isNew: true }, signal), signal);
    return { ...newlyHeld(container, link, config, memory), isCompared: !circumstances.isOutdated };
  } catch (error) {
    link?.destroy();
    // A create that fails by itself leaves nothing behind.
    if (container === 'asked-for' && !signal.aborted) container = undefined;
    const abandoned = { key, creation, isOwned: spec.lifetime !== 'persistent' };
    if (!container || (await context.abandonedCreates.undo(abandoned, container))) await rollBack(context, entry);
    if (!(error instanceof Unreachable)) throw error;
    if (!isRetry) return error;
    throw noShell(error, config);
  }
}

/** The same by way of a spare, which needs no more than a new name. `gone`: it turned out to be lost. */
export async function createFromSpare(
  acquisition: Acquisition,
  spare: Spare,
  entry: Entry,
  signal: AbortSignal,
): Promise<Held | 'conflict' | 'gone'> {
  const { context, key, want } = acquisition;
  const { spec } = want.config;
  const { link, creation } = spare;
  let given: Container | 'conflict' | 'gone' = 'gone';
  try {
    const memory = await register(acquisition, entry, {
      image: spec.image,
      expectsContainer: spec.lifetime === 'persistent',
    });
    given = await giveSpare(acquisition, { key, retention: retentionFor(context, memory) }, spare, entry, signal);
    return typeof given === 'string' ? given : newlyHeld(given, link, want.config, memory);
  } finally {
    if (typeof given === 'string') {
      link.destroy();
      await context.abandonedCreates.undo({ key, creation, isOwned: spec.lifetime !== 'persistent' }, spare.container);
      await rollBack(context, entry);
    }
    context.shelf.onGone(spare);
  }
}

function newlyHeld(container: Container, link: Link, config: SandboxConfig, memory: Memory): Held {
  return { container, link, image: config.spec.image, outdated: [], memory, isCompared: true };
}

async function requestFor(
  { context, key, want, checkHost }: Acquisition,
  { entry, replaces, isRetry, image, isOutdated, origin }: Circumstances,
  creation: string,
): Promise<CreateRequest> {
  const { store, signal, settings, emit } = context;
  const { spec } = want.config;
  const { scope, salt } = store.identity();
  const host = await checkHost();
  const fingerprint = withSettings(host.fingerprint, salt, isOutdated ? { [RECIPE]: 'outdated' } : {});
  const request = createRequest(
    context,
    want.config,
    { ...host, fingerprint },
    {
      name: containerName(scope, key, spec.lifetime === 'persistent' ? undefined : creation),
      labels: {
        ...keyLabels(scope, settings.profile, key),
        ...(origin !== 'new' && { [LABEL.snapshot]: origin === 'snapshot' ? '1' : 'kept' }),
        ...(replaces && { [LABEL.replaced]: predecessorMark(replaces.labels) }),
      },
      data: spec.workspace === 'disk' ? await store.prepareData(entry.id, signal) : undefined,
      creation,
      waitsLong: isRetry,
      unwanted: want.endPull,
      onPullProgress: (reason) => emit({ type: 'pull', key, image: spec.image, phase: 'progress', reason }),
    },
  );
  return image ? { ...request, spec: { ...request.spec, image } } : request;
}

/** The container that has the name decides what the key remembers, and not a create that failed. */
async function unsay({ context, key, want }: Acquisition, entry: Entry): Promise<void> {
  const record = { key, image: want.config.spec.image, ...recordOf(entry), expectsContainer: true, idleMs: 0 };
  await context.store.write(entry.id, record, context.signal);
}

/** Puts the store back as it was. What can't be put back stays on the books, for the reaper. */
async function rollBack({ store, signal, owner }: Context, entry: Entry): Promise<void> {
  try {
    if (entry.holders.some(({ id }) => id !== owner)) return;
    if (!entry.data && !(await store.deleteEmptyData(entry.id, signal))) return;
    const before = recordOf(entry);
    if (before) await store.write(entry.id, before, signal);
    else if (entry.record === 'missing') await store.forget(entry.id, signal);
  } catch {}
}
