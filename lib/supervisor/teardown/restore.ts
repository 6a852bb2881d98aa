import { SandboxError } from '../../contract/errors.js';
import type { RestoreReport } from '../../contract/results.js';
import type { Hold } from '../key/hold.js';
import { DATA_LOCK_MS, lockKey } from '../key-lock.js';
import { retryFailedCleanup } from './cleanup.js';
import { newerFormat } from './errors.js';
import { vacate } from './vacate.js';

export interface RestoreOrder {
  /** The entry of the trash. */
  id: string | undefined;
  /** For the record, if nothing else names the key's. */
  image: string;
}

/** Undefined if the trash has nothing for the key. A container mounts the folders that it replaces, so it has to go. */
export async function restoreKey(hold: Hold, { image }: RestoreOrder): Promise<RestoreReport | undefined> {
  await retryFailedCleanup(hold);
  const { context, key, id } = hold;
  const { store, signal, emit } = context;
  const reason = 'restore() was called';
  const unlock = await lockKey(store, id, DATA_LOCK_MS, signal);
  try {
    const items = (await store.listTrash(signal)).filter((item) => item.id === id && item.ageMs !== Infinity);
    // A second reset, of a sandbox with nothing in it, must not hide the first.
    const item = items.find(({ empty }) => !empty) ?? items[0];
    if (!item) return undefined;
    const entry = await store.read(id, signal);
    if (entry.record === 'newer') throw newerFormat(key);
    const newerData = new SandboxError(
      'FILE_ERROR',
      `The sandbox ${JSON.stringify(key)} has newer data, which restore() never overwrites. Empty its /workspace and /root and delete its snapshots first, or copy what you need from ${item.location}.`,
    );
    if (entry.data && !entry.data.empty) throw newerData;
    const report = await vacate(hold, entry, reason);
    if (entry.data && !(await store.deleteEmptyData(id, signal))) throw newerData;
    await store.write(id, { key, image: item.image ?? image, idleMs: 0, expectsContainer: false }, signal);
    await store.restoreData(item, signal);
    emit({ type: 'restored', key, reason });
    return { ...report, data: 'kept', restored: true };
  } finally {
    await unlock();
  }
}
