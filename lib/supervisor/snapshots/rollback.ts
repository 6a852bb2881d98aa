import type { RollbackReport } from '../../contract/results.js';
import * as check from '../../options/snapshots.js';
import { workspaceOf } from '../../policy/identity.js';
import { writableTargets } from '../../policy/snapshot-mounts.js';
import type { Hold } from '../key/hold.js';
import type { Reach } from '../key/reach.js';
import { closeForwards } from '../ports/listeners.js';
import { withSettingsSaved } from '../settings/recall.js';
import type { Memory } from '../shared/held.js';
import type { Archive } from '../storage/archive.js';
import { archiveOf } from './calls.js';
import { memoryWith } from './memory.js';

const reason = 'rollback() was called';

/**
 * The swap is decided before the container goes, so a host that dies in between loses nothing of the snapshot.
 * But not while another process holds the key: it would go on writing to data that is bound for the trash.
 */
async function swapIn<T>(
  { stored, id }: Archive,
  staged: string,
  isShared: boolean,
  remove: () => Promise<T>,
): Promise<T> {
  if (!isShared) await stored.beginSwap(staged, id);
  const removed = await remove().catch(async (error) => {
    if (!isShared) await stored.undoSwap(staged, id);
    throw error;
  });
  if (isShared) await stored.beginSwap(staged, id);
  await stored.finishSwap(id);
  return removed;
}

/** It goes by the container, since the handle may be one that knows nothing of its settings. */
async function fateOfFiles(
  { context }: Reach,
  hold: Hold,
  { remembered }: Memory,
  signal: AbortSignal,
): Promise<'trashed' | 'none'> {
  const container = hold.held?.container ?? (await context.containers.ofKey(hold.id, signal))[0];
  return (container ? workspaceOf(container) : remembered?.settings.workspace) === 'memory' ? 'none' : 'trashed';
}

/** A mistaken id kills nothing, and a copy that fails leaves the container, its jobs and its data as they were. */
export async function rollback(reach: Reach, given: unknown): Promise<RollbackReport> {
  const { context, key } = reach;
  const { store, emit } = context;
  const [idOrName, archive] = [check.idOrName(given, 'id'), archiveOf(reach)];
  const worker = reach.worker();
  const killCommands = worker.aimAtCommands();
  // Without waiting for its place, since a release() ahead of it may be waiting for those very commands.
  archive.find(idOrName).then(killCommands, () => {});

  const report = await worker.withoutContainer(async (hold, signal) => {
    await hold.retryFailedCleanup();
    return archive.change('roll back', signal, async () => {
      const snapshot = await archive.find(idOrName);
      const dying = killCommands();
      const staged = await archive.stage(snapshot, true, signal);
      const entry = await withSettingsSaved(context, key, await store.read(archive.id, signal, 'quick'));
      const memory = await memoryWith(reach, entry, snapshot, signal);
      const data = await fateOfFiles(reach, hold, memory, signal);
      const record = { ...memory, key, image: snapshot.image, idleMs: 0, expectsContainer: false };
      signal.throwIfAborted();
      closeForwards(context, key);
      const isShared = entry.holders.some(({ id }) => id !== context.owner);
      const removed = await swapIn(archive, staged, isShared, () => hold.vacate(entry, { reason, dying }));
      // The rollback has happened. With the old record, the next result only says `recreated`.
      await store.write(archive.id, record, context.signal).catch(() => {});
      if (data === 'trashed') emit({ type: 'trashed', key, reason });
      emit({ type: 'restored', key, reason });
      const leftOut = [
        ...new Set([...(snapshot.leftOut ?? []), ...writableTargets(memory.remembered?.settings.mounts)]),
      ];
      return { ...removed, data, ...(leftOut.length > 0 && { leftOut }) };
    });
  });
  return { ...report, commandsKilled: report.commandsKilled + (await killCommands()) };
}
