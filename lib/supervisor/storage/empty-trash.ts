import { messageOf } from '../../contract/errors.js';
import type { ReapReport } from '../../contract/results.js';
import type { Scrub, SnapshotMark, TrashItem } from '../../contract/store.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import { digest, keyId, LABEL } from '../../policy/identity.js';
import { isFullDiskError } from '../../state/full-disk.js';
import type { Context } from '../shared/context.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';

export function scrubWith({ backend, store, containers, signal, settings }: Context, image: string | undefined): Scrub {
  return async (path) => {
    const agentFolder = await containers.doors?.forHelpers();
    const withImage = async (name: string): Promise<void> =>
      backend.scrub?.(path, name, signal, { [LABEL.scope]: store.identity().scope }, agentFolder);
    // The image that wrote the files may be gone by now.
    const withOurImage = (): Promise<void> => withImage(settings.sandbox.image ?? DEFAULT_SPEC.image);
    await (image ? withImage(image).catch(withOurImage) : withOurImage());
  };
}

/** The album that goes to the trash with the storage of this token, when a rollback replaces that. */
export const albumLeftBehind = ({ album }: SnapshotMark, token: string): string => digest(32, album, token);

/** A rollback that was cut short may have made such an album, and no entry of the trash for it. */
async function eraseUnclaimed({ store, vaults, signal }: Context, mark: SnapshotMark): Promise<void> {
  const { replaces } = (await vaults.albumOf(mark).pending()) ?? {};
  if (replaces === undefined) return;
  const album = albumLeftBehind(mark, replaces);
  if (!(await store.listTrash(signal)).some((item) => item.mark?.album === album))
    await vaults.albumOf({ ...mark, album }).erase();
}

/** The snapshots go first: nothing else names them. The lock keeps a restore from bringing them back meanwhile. */
async function eraseAlbum(context: Context, item: TrashItem, mark: SnapshotMark): Promise<void> {
  const { store, vaults, signal } = context;
  const unlock = await lockKey(store, item.id, DATA_LOCK_MS, signal).catch((error) => {
    if (!isFullDiskError(error)) throw error;
  });
  try {
    if ((await store.read(item.id, signal, 'quick')).data?.mark?.album === mark.album) return;
    await eraseUnclaimed(context, mark);
    await vaults.albumOf(mark).erase();
  } finally {
    await unlock?.();
  }
}

/** It needs to write nothing, so it works on a full disk. Its snapshots' chunks stay until a sweep. */
export async function deleteTrashItem(context: Context, item: TrashItem): Promise<void> {
  if (item.mark) await eraseAlbum(context, item, item.mark);
  await context.store.deleteTrash(item, scrubWith(context, item.image), context.signal);
}

/** Deletes what forks shared, once the last of them is gone. */
async function deleteUnusedBases(context: Context): Promise<void> {
  const { store, signal } = context;
  const bases = context.bases?.();
  for (const name of (await bases?.unused()) ?? []) {
    // On a full disk there is no lock to be had, for a new fork either.
    const unlock = await store
      .tryLock(name, signal)
      .catch((error) => (isFullDiskError(error) ? async () => {} : Promise.reject(error)));
    try {
      if (unlock && (await bases?.unused())?.includes(name))
        await bases?.delete(name, scrubWith(context, undefined), signal);
    } finally {
      await unlock?.();
    }
  }
}

/** Frees what only deleted data had. Our own store is swept in any case: a snapshot that was dropped earlier may have left chunks. */
export async function freeUnused(context: Context, marks: readonly TrashItem['mark'][]): Promise<void> {
  await context.vaults.sweep([context.vaults.own, ...marks], context.signal);
  await deleteUnusedBases(context);
}

/** Deletes one key's trash, or the profile's, whatever its age. */
export async function emptyTrash(context: Context, onlyKey: string | undefined): Promise<ReapReport> {
  const report: ReapReport = { actions: [], errors: [] };
  const all = await context.store.listTrash(context.signal);
  const items = all.filter(({ id }) => onlyKey === undefined || id === keyId(onlyKey));
  for (const item of items) {
    const key = onlyKey ?? item.key ?? item.id;
    try {
      if (item.ageMs === undefined) throw new Error('A newer sandkeeper may have stored it, so it is left untouched.');
      await deleteTrashItem(context, item);
      report.actions.push({ key, action: 'delete-trash', reason: 'emptyTrash() was called' });
    } catch (error) {
      report.errors.push({ key, reason: messageOf(error) });
    }
  }
  await freeUnused(
    context,
    items.map(({ mark }) => mark),
  ).catch((error) => {
    report.errors.push({ key: onlyKey ?? '', reason: messageOf(error) });
  });
  return report;
}
