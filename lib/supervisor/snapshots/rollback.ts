import type { LifecycleReport } from '../../contract/results.js';
import type { Entry } from '../../contract/store.js';
import * as check from '../../options/snapshots.js';
import type { Part } from '../../policy/chunks.js';
import { isUp, lifetimeOf, workspaceOf } from '../../policy/identity.js';
import { writableTargets } from '../../policy/snapshot-mounts.js';
import type { Pending } from '../../state/snapshots/notes.js';
import type { Hold } from '../key/hold.js';
import type { Reach } from '../key/reach.js';
import { closeForwards } from '../ports/listeners.js';
import { withSettingsSaved } from '../settings/recall.js';
import type { Archive } from '../storage/archive.js';
import { capture, type Source } from '../storage/capture.js';
import { verify } from '../storage/chunks.js';
import { converted, convertPending } from '../storage/convert.js';
import { unlessItFails, visiting } from '../teardown/preserve.js';
import { archiveAsItIs, archiveOf } from './calls.js';
import { memoryWith } from './memory.js';
import { refuseWithoutRoom } from './room.js';

const reason = 'rollback() was called';

/**
 * The swap is decided before the container goes, so a host that dies in between loses nothing of the snapshot.
 * But not while another process holds the key: it would go on writing to data that is bound for the trash.
 */
async function swapIn<T>(archive: Archive, pending: Pending, isShared: boolean, remove: () => Promise<T>): Promise<T> {
  const album = await archive.open(archive.context.signal);
  const before = await album.pending();
  if (!isShared) await album.setPending(pending);
  const removed = await remove().catch(async (error) => {
    if (!isShared) await album.setPending(before);
    throw error;
  });
  if (isShared) await album.setPending(pending);
  await archive.makeWay(pending, archive.context.signal);
  return removed;
}

/** What the key has besides its disk data, which is to go to the trash with that; and whether its files are in memory. */
async function displace(
  archive: Archive,
  hold: Hold,
  entry: Entry,
  signal: AbortSignal,
): Promise<{ displaced: Pending | undefined; isInMemory: boolean | undefined }> {
  const waiting = await archive.album?.pending();
  if (waiting) return { displaced: archive.isInTheWay(waiting) ? waiting.displaced : waiting, isInMemory: undefined };
  const held = hold.state.name === 'held' ? hold.held : undefined;
  const all = held ? [held.container] : await archive.context.containers.ofKey(hold.id, signal);
  const container = all.find((it) => lifetimeOf(it) === 'persistent') ?? all.find(isUp);
  if (!container) return { displaced: undefined, isInMemory: undefined };
  // One that has slept has lost its memory already.
  const passes = ({ kind }: Part): boolean => kind !== 'disk' && (kind !== 'memory' || wasUp);
  const [wasUp, save] = [
    isUp(container),
    (source: Source, either = signal) => capture(archive, source, either, passes),
  ];
  const saved = await unlessItFails(archive, "The container's own files are not kept in the trash", signal, () =>
    held ? save(held) : visiting(archive, entry, container, signal, save),
  );
  return {
    displaced: saved && { snapshot: saved.snapshot, cause: 'rollback', isWhole: false },
    isInMemory: workspaceOf(container) === 'memory',
  };
}

/** A mistaken id kills nothing, and a snapshot that is damaged leaves the container, its jobs and its data as they were. */
export async function rollback(reach: Reach, given: unknown): Promise<LifecycleReport> {
  const { context, key } = reach;
  const { store, emit } = context;
  const [idOrName, archive] = [check.idOrName(given, 'id'), archiveOf(reach)];
  const worker = reach.worker();
  const killCommands = worker.aimAtCommands();
  // Without waiting for its place, since a release() ahead of it may be waiting for those very commands.
  archiveAsItIs(reach)
    .then((seen) => seen.find(idOrName))
    .then(killCommands, () => {});

  const report = await worker.withoutContainer(async (hold, signal) => {
    await hold.retryFailedCleanup();
    return archive.change('roll back', signal, async (found) => {
      const snapshot = await converted(archive, await archive.find(idOrName), signal);
      await convertPending(archive, signal);
      // The old files stay on the disk, in the trash.
      await refuseWithoutRoom(archive, snapshot.parts);
      await verify(archive, snapshot, signal);
      const dying = killCommands();
      const entry = await withSettingsSaved(context, key, found);
      const memory = await memoryWith(reach, entry, snapshot, signal);
      const { displaced, isInMemory } = await displace(archive, hold, entry, signal);
      // The handle may be one that knows nothing of the key's settings.
      const hasDisk = !(isInMemory ?? memory.remembered?.settings.workspace === 'memory');
      const isKept = hasDisk || displaced?.snapshot.parts.some(({ kind }) => kind === 'memory');
      const data = isKept ? ('trashed' as const) : ('none' as const);
      const pending: Pending = { snapshot, cause: 'rollback', isWhole: true, replaces: archive.data?.token, displaced };
      const record = { ...memory, key, image: snapshot.image, idleMs: 0, expectsContainer: false };
      signal.throwIfAborted();
      closeForwards(context, key);
      const isShared = entry.holders.some(({ id }) => id !== context.owner);
      const removed = await swapIn(archive, pending, isShared, () => hold.vacate(entry, { reason, dying }));
      // The rollback has happened. With the old record, the next result only says `recreated`.
      await store.write(archive.id, record, context.signal).catch(() => {});
      if (data === 'trashed') emit({ type: 'trashed', key, reason });
      emit({ type: 'restored', key, reason });
      const mounted = [
        ...new Set([...(snapshot.mounted ?? []), ...writableTargets(memory.remembered?.settings.mounts)]),
      ];
      return { ...removed, data, ...(mounted.length > 0 && { mounted }) };
    });
  });
  return { ...report, commandsKilled: report.commandsKilled + (await killCommands()) };
}
