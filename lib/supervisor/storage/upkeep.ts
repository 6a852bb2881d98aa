import type { Entry } from '../../contract/store.js';
import { oldLeftovers, oldSnapshots } from '../../state/snapshots/old-trees.js';
import type { Context } from '../shared/context.js';
import { Archive } from './archive.js';
import { converted, dropOldNote } from './convert.js';

/** Whoever has the lock may still be at work, so the task is then left out. */
async function ifFree(archive: Archive, task: (entry: Entry) => Promise<unknown>): Promise<boolean> {
  const { store, signal } = archive.context;
  const unlock = await store.tryLock(archive.id, signal);
  if (!unlock) return false;
  try {
    const entry = await store.read(archive.id, signal, 'quick');
    if (entry.record !== 'newer') await task(entry);
    return true;
  } finally {
    await unlock();
  }
}

/** Deletes what a snapshot, a rollback or a fork left when it was cut short. Resolves to whether there was any. */
export async function clearLeftovers(context: Context, key: string, entry: Entry, dryRun: boolean): Promise<boolean> {
  const archive = entry.data && Archive.ifAny(context, key, entry.id)?.lookAt(entry);
  if (!archive) return false;
  const hasOld = archive.hostFolder !== undefined && (await oldLeftovers(archive.hostFolder)).length > 0;
  if (!hasOld && !(await archive.album?.hasLeftovers())) return false;
  return ifFree(archive, async (fresh) => dryRun || archive.lookAt(fresh).tidy());
}

/** Converts the snapshots that 0.2.0 took of a key that nobody holds. Its user waits for one at most. */
export async function convertIdle(context: Context, key: string, entry: Entry): Promise<void> {
  const archive = entry.holders.length === 0 ? Archive.ifAny(context, key, entry.id)?.lookAt(entry) : undefined;
  if (!archive?.hostFolder) return;
  for (const { id } of await oldSnapshots(archive.hostFolder)) {
    await ifFree(archive, (fresh) =>
      archive.lookAt(fresh).working(async () => {
        const listed = fresh.holders.length === 0 && (await archive.list()).find((snapshot) => snapshot.id === id);
        if (listed) await converted(archive, listed, context.signal).then(() => dropOldNote(archive, id));
      }),
    );
  }
}
