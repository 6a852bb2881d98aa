import type { Container } from '../../contract/backend.js';
import { codeOf } from '../../contract/errors.js';
import type { Remembered } from '../../contract/settings.js';
import type { Entry } from '../../contract/store.js';
import { Unreachable } from '../../link/not-begun.js';
import { containerName, keyId, LABEL } from '../../policy/identity.js';
import { reportedAsUnenforced, unenforcedWarning } from '../../policy/limits.js';
import { recordOf } from '../../policy/retention.js';
import { onAbort, unlessAborted, withSignals } from '../../util/abort.js';
import { backoff } from '../../util/backoff.js';
import { after, pause } from '../../util/timing.js';
import { Connector } from '../connect/connect.js';
import { missingImage } from '../connect/errors.js';
import { pickSpare } from '../pool/take.js';
import type { Acquisition, Begin } from '../settings/acquisition.js';
import { shortfalls } from '../settings/compare.js';
import { checkNewProject } from '../settings/project.js';
import { recall } from '../settings/recall.js';
import { memoryAfter, refuseToGuess } from '../settings/record.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';
import { newerFormat } from '../shared/errors.js';
import type { Held } from '../shared/held.js';
import { lockKey } from '../shared/key-lock.js';
import { retentionFor } from '../shared/retention.js';
import { chooseImage } from './choose-image.js';
import { createFromSpare, createSandbox } from './create.js';
import { type Pending, pendingFor } from './pending.js';
import { reuse } from './reuse.js';

const LOCK_WAIT_MS = 180_000;
const MAX_ATTEMPTS = 6;
const retryDelay = backoff(50, 1400, 3);
/** A create that is called off may run for this long in all: one that ends by itself is the easiest to undo. */
const CREATE_GRACE_MS = 2000;

/** Why an attempt has to be made again. */
type Setback = { name: 'needs-pull' } | { name: 'name-taken' | 'no-answer' | 'died-young'; error: Unreachable };

/** What the attempts so far have found out. */
interface Progress {
  /** Of the latest attempt. Before the first, it has only the caller's own settings. */
  acquisition: Acquisition;
  setbacks: Setback['name'][];
  /** This process's own `turn` or `session` container, whose link has died. */
  ownName: string | undefined;
  /** What the new container stands in for, though the caller did not ask for its removal. */
  predecessor: Container | 'lost' | undefined;
}

export interface Acquired {
  held: Held;
  /** The caller's settings, laid over what the key remembered. */
  config: SandboxConfig;
}

/** Gets this process a running container for a key: attaches, wakes, replaces or creates. */
export async function acquire(begin: Begin, ownName: string | undefined): Promise<Acquired | undefined> {
  const progress: Progress = { acquisition: begin(undefined), setbacks: [], ownName, predecessor: undefined };
  const { context, key, want, checkHost } = progress.acquisition;
  // A mistake in the options is found before anything is stored.
  if (want.settings === 'compare') await checkHost();
  for (let count = 1; ; count++) {
    const outcome = await attemptUnderLock(begin, progress);
    if (outcome === undefined) return undefined;
    if ('container' in outcome) return announce(outcome, progress);
    progress.setbacks.push(outcome.name);
    if (outcome.name === 'needs-pull') {
      await context.pulls.wait(key, progress.acquisition.want.config.spec, want.endPull);
    } else {
      if (outcome.error.cause || count >= MAX_ATTEMPTS) throw outcome.error.explain();
      await pause(retryDelay(count), want.signal);
    }
  }
}

async function attemptUnderLock(begin: Begin, progress: Progress): Promise<Held | Setback | undefined> {
  const { context, key, want } = progress.acquisition;
  const unlock = await lockKey(context.store, keyId(key), LOCK_WAIT_MS, context.signal, want.signal);
  try {
    return await untilCalledOff(progress.acquisition, async (signal) => {
      want.signal.throwIfAborted();
      const entry = await context.store.read(keyId(key), context.signal, 'quick');
      if (entry.record === 'newer') throw newerFormat(key);
      progress.acquisition = begin(await unlessAborted(whatIsKnown(progress, entry, signal), signal));
      const { acquisition } = progress;
      const retention = retentionFor(context, memoryAfter(acquisition, recordOf(entry)));
      const connector = new Connector(context, { key, retention }, acquisition.want.config.spec, signal);
      return attempt(progress, entry, connector, signal).finally(() => connector.drop());
    });
  } catch (error) {
    if (error instanceof Unreachable) return { name: 'no-answer', error };
    throw error;
  } finally {
    await unlock();
  }
}

async function whatIsKnown(
  { acquisition, setbacks }: Progress,
  entry: Entry,
  signal: AbortSignal,
): Promise<Remembered | undefined> {
  const { context, key, want } = acquisition;
  // A host's new key costs no question: if it has a container after all, the engine refuses its name to a second.
  const seemsNew = entry.record === 'missing' && !entry.data && !setbacks.includes('name-taken');
  if (seemsNew && want.startFrom === 'options' && want.settings === 'compare') return undefined;
  return recall(context, key, entry, context.settings.sandbox, signal);
}

/** Gives the task the signal for its calls to the engine. */
function untilCalledOff<T>({ context, want }: Acquisition, task: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withSignals([context.signal], (signal, abort) => {
    let stopListening = (): void => {};
    const cancel = after(CREATE_GRACE_MS, () => {
      // After close() nobody would be left to undo a create that landed late, so it gets all the time there is.
      const callOff = (): unknown => codeOf(want.endCreate.reason) === 'CLOSED' || abort(want.endCreate.reason);
      stopListening = onAbort(want.endCreate, callOff);
    });
    return task(signal).finally(() => {
      cancel();
      stopListening();
    });
  });
}

async function attempt(
  progress: Progress,
  entry: Entry,
  connector: Connector,
  signal: AbortSignal,
): Promise<Held | Setback | undefined> {
  const { acquisition } = progress;
  const { context, want } = acquisition;
  if (entry.record === 'missing' && want.ifAbsent === 'create') await checkNewProject(want.config.spec, signal);
  const pending = await pendingFor(acquisition, entry, signal);
  const existing = await unlessAborted(find(acquisition, progress, entry, connector, signal), signal);
  const findings = { entry, isRolledBack: !!pending, needsPull: () => needsPull(acquisition, progress, signal) };
  const held = existing && (await reuse(acquisition, existing, findings, connector, signal));
  if (held === 'needs-pull') return { name: held };
  if (held) {
    progress.predecessor = undefined;
    return held;
  }
  connector.drop();
  progress.ownName = undefined;
  if (want.ifAbsent !== 'create') return undefined;
  refuseToGuess(acquisition, entry);
  if (existing && !context.abandonedCreates.made(existing)) progress.predecessor = existing;
  else if (recordOf(entry)?.expectsContainer && !progress.setbacks.includes('name-taken'))
    progress.predecessor ??= 'lost';
  // A container that has just been replaced may have left its installs.
  const isNews = existing && !pending;
  const current = isNews ? await context.store.read(entry.id, signal, 'quick') : entry;
  const next = isNews ? await pendingFor(acquisition, current, signal) : pending;
  const made = await create(acquisition, progress, (await next?.makeWay()) ?? current, next, signal);
  return next && 'container' in made ? next.applyTo(made) : made;
}

async function find(
  { context, key, want, known }: Acquisition,
  { ownName, setbacks }: Progress,
  entry: Entry,
  connector: Connector,
  signal: AbortSignal,
): Promise<Container | undefined> {
  const { containers, store } = context;
  const own = ownName && (await containers.find(ownName, signal));
  if (own) return own;
  const name = containerName(store.identity().scope, key);
  const isLikely = recordOf(entry)?.expectsContainer === true;
  const isUnrecorded = known !== undefined && !recordOf(entry);
  const mustAsk = want.settings === 'as-they-are' || isUnrecorded || setbacks.includes('name-taken');
  // Asking costs a call; and if one exists after all, the engine refuses its name to a second.
  if (!isLikely && !mustAsk) return undefined;
  // With no door the link takes longest, so it is opened on the chance that the container is up and right.
  const isShared = want.settings === 'compare' && want.config.spec.lifetime === 'persistent';
  const isEarly = isLikely && isShared && !containers.doors;
  const [found] = await Promise.allSettled([containers.find(name, signal), isEarly && connector.openByName(name)]);
  if (found.status === 'rejected') throw found.reason;
  return found.value;
}

function mayPull({ context, want }: Acquisition, setbacks: Progress['setbacks']): boolean {
  const { pull, build } = want.config.spec;
  return (
    (build !== undefined || (pull !== 'never' && context.backend.pull !== undefined)) &&
    !setbacks.includes('needs-pull')
  );
}

/** A build takes a pull's place, and itself finds out whether there is anything to do. */
function pullsFirst({ want }: Acquisition): boolean {
  const { pull, build } = want.config.spec;
  return build ? !want.needsOnlyFiles : pull === 'always';
}

/** A backend that can't say whether it has the image finds out only as it creates. */
async function needsPull(acquisition: Acquisition, { setbacks }: Progress, signal: AbortSignal): Promise<boolean> {
  const { image } = acquisition.want.config.spec;
  const canPull = mayPull(acquisition, setbacks);
  if (pullsFirst(acquisition) && canPull) return true;
  if ((await acquisition.context.backend.hasImage?.(image, signal)) !== false) return false;
  if (!canPull) throw missingImage(image);
  return true;
}

async function create(
  acquisition: Acquisition,
  { setbacks, predecessor }: Progress,
  entry: Entry,
  pending: Pending | undefined,
  signal: AbortSignal,
): Promise<Held | Setback> {
  const { context, key, want } = acquisition;
  const { image, build } = want.config.spec;
  const canPull = mayPull(acquisition, setbacks);
  const announceCreated = async (held: Held, how = ''): Promise<Held> => {
    if (!entry.data && !pending) await want.onNewData(held, want);
    const why = predecessor ? 'the last one was lost or replaced' : 'the key had no container';
    context.emit({ type: 'created', key, container: held.container.name, reason: why + how });
    return held;
  };
  const replaces = predecessor === 'lost' ? undefined : predecessor;
  // A spare can't be given the label that says what it replaced, nor a snapshot's image.
  const spare = replaces || pending ? undefined : await pickSpare(acquisition, entry);
  const taken = spare && (await createFromSpare(acquisition, spare, entry, signal));
  if (typeof taken === 'object') return announceCreated(taken, ', and a spare was ready');
  if (taken === 'conflict') return nameTaken();
  const choice = await chooseImage(acquisition, pending, signal);
  if (pullsFirst(acquisition) && canPull && !(build && choice.image)) return { name: 'needs-pull' };

  const circumstances = { entry, replaces, isRetry: setbacks.includes('died-young'), ...choice };
  const made = await createSandbox(acquisition, circumstances, signal);
  if (made === 'no-image' && !canPull) throw missingImage(image);
  if (made === 'no-image') return { name: 'needs-pull' };
  if (made === 'conflict') return nameTaken();
  return made instanceof Unreachable ? { name: 'died-young', error: made } : announceCreated(made);
}

function nameTaken(): Setback {
  return {
    name: 'name-taken',
    error: new Unreachable('its name is taken by a container that the engine does not show'),
  };
}

function announce(held: Held, { acquisition, predecessor }: Progress): Acquired {
  const { context, key, want, warn } = acquisition;
  const { container } = held;
  const given = container.labels[LABEL.snapshot];
  const origin = given ? (given === 'kept' ? 'restarted' : 'snapshot') : 'new';
  context.history.attached(keyId(key), container.id, origin, predecessor !== undefined);
  if (want.settings === 'compare') for (const reason of shortfalls(context, want.config, container)) warn(reason);
  for (const limit of reportedAsUnenforced(container)) warn(unenforcedWarning(limit));
  return { held, config: want.config };
}
