import { invalid } from '../../options/schema.js';
import { forkOptions } from '../../options/snapshots.js';
import { anyName } from '../../options/supervisor.js';
import { refuseMountedWorkspace, writableTargets } from '../../policy/snapshot-mounts.js';
import type { Album } from '../../state/snapshots/album.js';
import type { StoredSnapshot } from '../../state/snapshots/notes.js';
import { unlessAborted, withSignals } from '../../util/abort.js';
import { deferred } from '../../util/timing.js';
import type { Reach } from '../key/reach.js';
import { SandboxConfig } from '../settings/sandbox-config.js';
import { accessFor } from '../settings/want.js';
import { Archive } from '../storage/archive.js';
import { capture } from '../storage/capture.js';
import { naming } from '../storage/chunks.js';
import { converted } from '../storage/convert.js';
import { archiveOf } from './calls.js';
import { memoryWith } from './memory.js';
import { fill, requireUnused } from './new-key.js';

/** No chunk is copied: the new key gets a note that names the same ones. */
async function copyTo(
  reach: Reach,
  source: Archive,
  snapshot: StoredSnapshot,
  { key, keepAs }: { key: string; keepAs: string | undefined },
  signal: AbortSignal,
): Promise<void> {
  const { context } = reach;
  const memory = await memoryWith(reach, await context.store.read(source.id, signal, 'quick'), snapshot, signal);
  const shared = writableTargets(memory.remembered?.settings.mounts);
  refuseMountedWorkspace(shared);
  const [twin, mark] = [Archive.of(context, key), source.data?.mark];
  const filling = { memory, image: snapshot.image, hasWork: mark?.hasWork ?? true, place: mark };
  const give = async (album: Album): Promise<StoredSnapshot> => {
    if (keepAs !== undefined) await album.commit({ ...snapshot, name: keepAs, bytes: 0 });
    return snapshot;
  };
  await twin.change('fork to', signal, () =>
    fill(twin, { ...filling, cause: 'fork', snapshot: give }, signal).catch(naming(snapshot)),
  );
  if (shared.length > 0)
    context.emit({
      type: 'warning',
      key,
      reason: `The fork has no copy of ${shared.join(', ')}: it shares what is mounted there with its source.`,
    });
}

/** It has a place in the order of both keys. Both are taken at once, so no two forks can wait for each other. */
export async function fork(reach: Reach, givenKey: unknown, options: unknown): Promise<Reach> {
  const { context, access } = reach;
  const [key, { from, keepAs }, archive] = [
    anyName(givenKey, 'key'),
    forkOptions(options, 'options'),
    archiveOf(reach),
  ];
  if (key === reach.key) throw invalid('A sandbox cannot be forked to its own key. Use another, or rollback().');
  refuseMountedWorkspace(writableTargets(access.config.spec.mounts));

  const [ready, finished] = [deferred<AbortSignal>(), deferred()];
  const twinsCall = reach.worker(key).withoutContainer(async (hold, signal) => {
    await hold.retryFailedCleanup();
    await requireUnused(context, key, 'fork', signal);
    ready.resolve(signal);
    await finished.promise;
  });
  const twinIsFree = Promise.race([ready.promise, twinsCall.then(() => ready.promise)]);
  twinIsFree.catch(() => {});

  const copy = async (own: AbortSignal, choose: (signal: AbortSignal) => Promise<StoredSnapshot>): Promise<void> =>
    withSignals([own, await unlessAborted(twinIsFree, own)], (signal) =>
      archive.change('fork', signal, async () => copyTo(reach, archive, await choose(signal), { key, keepAs }, signal)),
    );
  const worker = reach.worker();
  await (from === undefined
    ? worker.call(access, (held, own) => copy(own, async (signal) => (await capture(archive, held, signal)).snapshot))
    : worker.withoutContainer((_, own) =>
        copy(own, async (signal) => converted(archive, await archive.find(from), signal)),
      )
  ).finally(finished.resolve);
  // A visitor has no settings to give, so its fork goes by the record.
  const own =
    access.startFrom === 'visit'
      ? accessFor(new SandboxConfig(context, {}), 'record')
      : accessFor(access.config, access.startFrom);
  return { context, key, access: own, worker: (other = key) => reach.worker(other) };
}
