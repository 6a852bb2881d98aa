import type { TrashItem } from '../../contract/store.js';
import { keyId } from '../../policy/identity.js';
import { blankEntry, type ObservedKey, observeKeys } from '../reaper/observe.js';
import type { Context } from '../shared/context.js';

export interface KeysWithTrash {
  keys: ObservedKey[];
  /** By the key's id. */
  trash: Map<string, TrashItem[]>;
}

/** As `observeKeys`, with the keys that have only trash. */
export async function observeWithTrash(context: Context): Promise<KeysWithTrash> {
  const keys = new Map((await observeKeys(context)).map((observed) => [observed.entry.id, observed]));
  const trash = new Map<string, TrashItem[]>();
  for (const item of await context.store.listTrash(context.signal)) {
    const { id, key = id } = item;
    const observed = keys.get(id) ?? { key, entry: blankEntry(id), containers: [] };
    keys.set(id, observed.key === id ? { ...observed, key } : observed);
    trash.set(id, [...(trash.get(id) ?? []), item]);
  }
  return { keys: [...keys.values()], trash };
}

/** An id that stands in for a lost name is left out: as a key, it would mean another. */
export async function listKeys(context: Context): Promise<string[]> {
  const { keys } = await observeWithTrash(context);
  return keys.flatMap(({ key, entry }) => (keyId(key) === entry.id ? [key] : [])).sort();
}
