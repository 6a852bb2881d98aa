import type { Container } from '../../contract/backend.js';
import { messageOf } from '../../contract/errors.js';
import type { LifecycleReport } from '../../contract/results.js';
import type { Entry } from '../../contract/store.js';
import { keyId } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import { writableTargets } from '../../policy/snapshot-mounts.js';
import { isFullDiskError } from '../../state/full-disk.js';
import { withSettingsSaved } from '../settings/recall.js';
import type { Context } from '../shared/context.js';
import { newerFormat, teardownFailure } from '../shared/errors.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';
import { dataOf } from './data-report.js';
import { looksBare } from './look-inside.js';
import { discardInstalls } from './preserve.js';
import { type Removal, removeSandbox } from './remove.js';

/** After this a stop goes ahead without the lock: the user's word does not wait on a process that hangs. */
const STOP_LOCK_MS = 3000;

export interface StopOrder extends Omit<Removal, 'others'> {
  trash: boolean;
  /** A retry takes only what was there when the user asked. */
  passes(container: Container): boolean;
}

/** `stop()` and `reset()` for one key, whoever holds it. A stop needs nothing of the store but to read the install's id. */
export async function stopKey(context: Context, order: StopOrder): Promise<LifecycleReport> {
  const { store, signal, emit } = context;
  const { key, trash, passes } = order;
  const id = keyId(key);
  store.identity();
  let storeError: unknown;
  const tolerate = (error: unknown): undefined => {
    storeError ??= error;
    return undefined;
  };
  const unlock = await lockKey(store, id, trash ? DATA_LOCK_MS : STOP_LOCK_MS, signal).catch(tolerate);
  try {
    const stored = await store.read(id, signal, 'quick').catch(tolerate);
    if (stored?.record === 'newer') throw newerFormat(key);
    const entry = stored && unlock ? await withSettingsSaved(context, key, stored) : stored;
    const bare = trash && entry?.data !== undefined && (await looksBare(context, id));
    const { spared, workspace, ...report } = await removeSandbox(context, { ...order, others: { entry, passes } });
    const kept = dataOf(entry, workspace);
    if (spared) {
      if (trash)
        emit({ type: 'warning', key, reason: 'A reset that had failed was dropped: the sandbox has been used since.' });
      return { ...report, data: kept };
    }
    // A full disk has no room for the lock, and a reset is the way to free it.
    if (trash && storeError && !(entry && isFullDiskError(storeError))) throw storeError;
    const trashed = trash && (await store.trashData(id, signal, { reason: 'reset', bare }));
    if (trashed) emit({ type: 'trashed', key, reason: order.reason });
    // Without the lock, the record may be that of a create in flight.
    if (entry && unlock) await closeRecord(context, entry, trashed || !entry.data).catch(tolerate);
    if (entry && unlock && !trash && report.container === 'removed')
      await discardInstalls(context, key, entry).catch(tolerate);
    if (storeError)
      emit({
        type: 'warning',
        key,
        reason: `The sandbox was stopped, but its record is stale. ${messageOf(storeError)}`,
      });
    const mounted = trash && entry ? writableTargets(recordOf(entry)?.remembered?.settings.mounts) : [];
    return { ...report, data: trashed && kept === 'kept' ? 'trashed' : kept, ...(mounted.length > 0 && { mounted }) };
  } catch (error) {
    throw teardownFailure(key, error);
  } finally {
    await unlock?.();
  }
}

async function closeRecord({ store, signal }: Context, entry: Entry, isNothingLeft: boolean): Promise<void> {
  const record = recordOf(entry);
  // What the key remembers outlasts its files: the reaper or destroy() drops it.
  if (record)
    await store.write(entry.id, { ...record, outdated: undefined, idleMs: 0, expectsContainer: false }, signal);
  else if (isNothingLeft && entry.record !== 'missing') await store.forget(entry.id, signal);
}
