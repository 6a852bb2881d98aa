import { basename, isAbsolute } from 'node:path';
import type { TrashEntry } from '../../contract/results.js';
import type { TrashItem } from '../../contract/store.js';
import { measureDiskUse, shareOfTime } from '../../host/disk-use.js';
import { digest, keyId } from '../../policy/identity.js';
import type { Context } from '../shared/context.js';
import { baseMeter } from './bases.js';

const MEASURING_MS = 8000;

/** It stays the same when the state directory moves. */
export const entryIdOf = ({ location }: TrashItem): string => digest(12, basename(location));

/** What can be restored, newest first: not what is half deleted. */
export async function restorable({ store, signal }: Context, onlyKey: string | undefined): Promise<TrashItem[]> {
  const onlyId = onlyKey && keyId(onlyKey);
  return (await store.listTrash(signal)).filter(({ id, ageMs }) => ageMs !== Infinity && (!onlyId || id === onlyId));
}

export async function listTrash(context: Context, onlyKey: string | undefined): Promise<TrashEntry[]> {
  const items = await restorable(context, onlyKey);
  const [now, share] = [Date.now(), shareOfTime(MEASURING_MS)];
  const measureBase = baseMeter(context, share);
  const entries: TrashEntry[] = [];
  for (const item of items) {
    const { location, mark, ageMs, reason = 'unknown' } = item;
    const use = isAbsolute(location) ? await measureDiskUse(location, share()) : undefined;
    const inStore = use && mark && (await context.vaults.albumOf(mark).size(share()));
    const [inBase] = await measureBase(location);
    entries.push({
      id: entryIdOf(item),
      key: onlyKey ?? item.key ?? item.id,
      at: ageMs === undefined ? null : Math.round(now - ageMs),
      bytes: use && !use.timedOut ? use.bytes + (inStore?.bytes ?? 0) + (inBase?.bytes ?? 0) : null,
      reason,
    });
  }
  return entries;
}
