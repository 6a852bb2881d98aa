import { SandboxError } from '../../contract/errors.js';
import type { RestoreReport } from '../../contract/results.js';
import type { Entry, KeyRecord, TrashItem } from '../../contract/store.js';
import { restoredSettings } from '../../options/restored-settings.js';
import { isUp, workspaceOf } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import { newerFormat } from '../shared/errors.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';
import { entryIdOf, restorable } from '../storage/trash.js';
import { looksBare } from '../teardown/look-inside.js';
import type { Hold } from './hold.js';

export interface RestoreOrder {
  /** The entry of the trash. */
  id: string | undefined;
  /** For the record, if nothing else names the key's. */
  image: string;
}

const reason = 'restore() was called';

async function choose({ context, key }: Hold, id: string | undefined): Promise<TrashItem | undefined> {
  const items = await restorable(context, key);
  // A later reset, of a sandbox with nothing in it, must not hide an earlier one.
  if (id === undefined) return items.find(({ empty, bare }) => !empty && !bare) ?? items.find(({ empty }) => !empty);
  const item = items.find((candidate) => entryIdOf(candidate) === id);
  if (item) return item;
  throw new SandboxError(
    'NOT_FOUND',
    `The trash of the sandbox ${JSON.stringify(key)} has no entry ${JSON.stringify(id)}. supervisor.trash(key) and \`sandkeeper trash KEY\` list those that it has.`,
  );
}

async function refuseOverMemory({ context, key, id }: Hold): Promise<void> {
  const containers = await context.containers.ofKey(id, context.signal);
  if (!containers.some((container) => isUp(container) && workspaceOf(container) === 'memory')) return;
  throw new SandboxError(
    'FILE_ERROR',
    `The sandbox ${JSON.stringify(key)} has a workspace in memory, which a restore would discard. Copy what you need from it, and stop() it first.`,
  );
}

function newerData(key: string, item: TrashItem): SandboxError {
  const id = entryIdOf(item);
  return new SandboxError(
    'FILE_ERROR',
    `The sandbox ${JSON.stringify(key)} has newer data. To move that to the trash and restore in its place, name the entry: restore({ id: "${id}" }), or \`sandkeeper restore KEY --id ${id}\`.`,
  );
}

function restoredRecord(key: string, entry: Entry, item: TrashItem, fallbackImage: string): KeyRecord {
  const record = recordOf(entry);
  const remembered = restoredSettings(record?.remembered, item.remembered);
  return {
    ...{ key, idleMs: 0, expectsContainer: false, remembered },
    image: remembered?.settings.image ?? item.image ?? record?.image ?? fallbackImage,
    retention: (item.retention ?? record?.retention) && { ...item.retention, ...record?.retention },
  };
}

/** Undefined if the trash has nothing for the key. A container mounts the folders that it replaces, so it has to go. */
export async function restoreKey(hold: Hold, order: RestoreOrder): Promise<RestoreReport | undefined> {
  await hold.retryFailedCleanup();
  const { context, key, id } = hold;
  const { store, signal, emit } = context;
  const unlock = await lockKey(store, id, DATA_LOCK_MS, signal);
  try {
    const item = await choose(hold, order.id);
    if (!item) return undefined;
    const entry = await store.read(id, signal);
    if (entry.record === 'newer' || item.ageMs === undefined) throw newerFormat(key);
    await refuseOverMemory(hold);
    const bare = !entry.data || entry.data.empty || entry.data.bare || (await looksBare(context, id));
    if (!bare && order.id === undefined) throw newerData(key, item);
    const report = await hold.vacate(entry, { reason });
    const isInTheWay = entry.data !== undefined && !(await store.deleteEmptyData(id, signal));
    const trashed = isInTheWay && (await store.trashData(id, signal, { reason: 'restore', bare }));
    if (trashed) emit({ type: 'trashed', key, reason });
    await store.write(id, restoredRecord(key, entry, item, order.image), signal);
    await store.restoreData(item, signal);
    emit({ type: 'restored', key, reason });
    return { ...report, data: trashed ? 'trashed' : 'kept', restored: true };
  } finally {
    await unlock();
  }
}
