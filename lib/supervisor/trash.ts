import type { TrashEntry } from '../contract/results.js';
import { keyId } from '../policy/identity.js';
import type { Context } from './context.js';

export async function listTrash({ store, signal }: Context, onlyKey: string | undefined): Promise<TrashEntry[]> {
  const items = (await store.listTrash(signal)).filter(({ id }) => onlyKey === undefined || id === keyId(onlyKey));
  return items.map(({ id, key = id, location, ageMs }) => {
    return { id: location, key, at: ageMs === undefined ? null : Date.now() - ageMs, bytes: null, reason: 'unknown' };
  });
}
