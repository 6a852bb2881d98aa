import { isSnapshotStore } from '../../state/snapshots/folders.js';
import type { Context } from '../shared/context.js';
import { scrubWith } from './empty-trash.js';

/** Deletes what a snapshot, a rollback or a fork left when it was cut short. Resolves to whether there was any. */
export async function sweepSnapshots(
  context: Context,
  id: string,
  image: string | undefined,
  dryRun: boolean,
): Promise<boolean> {
  const { store, signal } = context;
  if (!isSnapshotStore(store)) return false;
  return store.withSnapshots(async (folders) => {
    if ((await folders.leftovers(id)).length === 0) return false;
    // Whoever has the lock may still be at work on them.
    const unlock = await store.tryLock(id, signal);
    try {
      if (unlock && !dryRun) await folders.clearLeftovers(id, scrubWith(context, image), signal);
      return unlock !== undefined;
    } finally {
      await unlock?.();
    }
  });
}
