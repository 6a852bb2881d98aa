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
  if (!(await store.snapshots?.hasLeftovers(id))) return false;
  // Whoever has the lock may still be at work on them.
  const unlock = await store.tryLock(id, signal);
  try {
    if (unlock && !dryRun) await store.snapshots?.clearLeftovers(id, scrubWith(context, image), signal);
    return unlock !== undefined;
  } finally {
    await unlock?.();
  }
}
