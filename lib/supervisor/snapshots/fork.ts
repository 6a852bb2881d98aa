import { SandboxError } from '../../contract/errors.js';
import type { StoredSnapshot } from '../../contract/snapshots.js';
import { invalid } from '../../options/schema.js';
import { forkOptions } from '../../options/snapshots.js';
import { anyName } from '../../options/supervisor.js';
import { keyId } from '../../policy/identity.js';
import { refuseMountedWorkspace, writableTargets } from '../../policy/snapshot-mounts.js';
import { unlessAborted, withSignals } from '../../util/abort.js';
import { deferred } from '../../util/timing.js';
import type { Reach } from '../key/reach.js';
import { SandboxConfig } from '../settings/sandbox-config.js';
import { accessFor } from '../settings/want.js';
import type { Context } from '../shared/context.js';
import { newerFormat } from '../shared/errors.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';
import type { Archive } from '../storage/archive.js';
import { archiveOf } from './calls.js';
import { memoryWith } from './memory.js';

function inUse(key: string): SandboxError {
  return new SandboxError(
    'SNAPSHOT_FAILED',
    `The key ${JSON.stringify(key)} has a container or data, which fork() never overwrites. Choose another key, or reset() that one first.`,
  );
}

/** Resolves to whether the key has storage, with nothing in it. */
async function requireUnused(context: Context, key: string, signal: AbortSignal): Promise<boolean> {
  const { record, data } = await context.store.read(keyId(key), signal);
  if (record === 'newer') throw newerFormat(key);
  if (data?.empty === false) throw inUse(key);
  if ((await context.containers.ofKey(keyId(key), signal)).length > 0) throw inUse(key);
  return data !== undefined;
}

/** One rename gives the new key all of its data. */
async function copyTo(
  reach: Reach,
  archive: Archive,
  snapshot: StoredSnapshot,
  key: string,
  signal: AbortSignal,
): Promise<void> {
  const { context } = reach;
  const { store, emit } = context;
  const id = keyId(key);
  const memory = await memoryWith(reach, await store.read(archive.id, signal, 'quick'), snapshot, signal);
  const shared = writableTargets(memory.remembered?.settings.mounts);
  refuseMountedWorkspace(shared);
  const staged = await archive.stage(snapshot, false, signal);
  const unlock = await lockKey(store, id, DATA_LOCK_MS, context.signal, signal);
  try {
    if ((await requireUnused(context, key, signal)) && !(await store.deleteEmptyData(id, signal))) throw inUse(key);
    await store.write(id, { ...memory, key, image: snapshot.image, idleMs: 0, expectsContainer: false }, signal);
    signal.throwIfAborted();
    await archive.stored.give(staged, id);
  } finally {
    await unlock();
  }
  context.history.removedOnRequest(id);
  emit({ type: 'restored', key, reason: 'fork() was called' });
  if (shared.length > 0)
    emit({
      type: 'warning',
      key,
      reason: `The fork has no copy of ${shared.join(', ')}: it shares what is mounted there with its source.`,
    });
}

/** It has a place in the order of both keys. Both are taken at once, so no two forks can wait for each other. */
export async function fork(reach: Reach, givenKey: unknown, options: unknown): Promise<Reach> {
  const { context, access } = reach;
  const [key, { from }, archive] = [anyName(givenKey, 'key'), forkOptions(options, 'options'), archiveOf(reach)];
  if (key === reach.key) throw invalid('A sandbox cannot be forked to its own key. Use another, or rollback().');
  refuseMountedWorkspace(writableTargets(access.config.spec.mounts));

  const [ready, finished] = [deferred<AbortSignal>(), deferred()];
  const twinsCall = reach.worker(key).withoutContainer(async (hold, signal) => {
    await hold.retryFailedCleanup();
    await requireUnused(context, key, signal);
    ready.resolve(signal);
    await finished.promise;
  });
  const twinIsFree = Promise.race([ready.promise, twinsCall.then(() => ready.promise)]);
  twinIsFree.catch(() => {});

  const copy = async (own: AbortSignal, choose: (signal: AbortSignal) => Promise<StoredSnapshot>): Promise<void> =>
    withSignals([own, await unlessAborted(twinIsFree, own)], (signal) =>
      archive.change('fork', signal, async () => copyTo(reach, archive, await choose(signal), key, signal)),
    );
  const worker = reach.worker();
  await (from === undefined
    ? worker.call(access, (held, own) => copy(own, (signal) => archive.capture(held, signal)))
    : worker.withoutContainer((_, own) => copy(own, () => archive.find(from)))
  ).finally(finished.resolve);
  // A visitor has no settings to give, so its fork goes by the record.
  const own =
    access.startFrom === 'visit'
      ? accessFor(new SandboxConfig(context, {}), 'record')
      : accessFor(access.config, access.startFrom);
  return { context, key, access: own, worker: (other = key) => reach.worker(other) };
}
