import { readdir } from 'node:fs/promises';
import type { Anatomy, Container } from '../../contract/backend.js';
import type { Entry } from '../../contract/store.js';
import { LABEL } from '../../policy/identity.js';
import { isWithin } from '../../policy/layout.js';
import { recordOf } from '../../policy/retention.js';
import { LAYER_WORK } from '../../state/bases.js';
import type { Pending } from '../../state/snapshots/notes.js';
import { SNAPSHOTS } from '../../state/snapshots/old-trees.js';
import type { Context } from '../shared/context.js';
import type { Archive } from '../storage/archive.js';
import { anatomyOf, capture, type Source } from '../storage/capture.js';
import { verify } from '../storage/chunks.js';
import { archiveFor, isInstalled, visiting } from '../teardown/preserve.js';
import { removeContainers } from '../teardown/remove.js';

export interface Packing {
  key: string;
  entry: Entry;
  container: Container;
  reason: string;
}

/** Storage may have files that the container does not see: under a mount, or in the home of an earlier user. */
async function seesAllFiles(
  { hostFolder }: Archive,
  { entry, container }: Packing,
  anatomy: Anatomy,
): Promise<boolean> {
  if (!entry.data || container.labels[LABEL.data] !== entry.data.token) return false;
  const folders = anatomy.folders.filter(({ kind }) => kind === 'disk');
  const mounts = recordOf(entry)?.remembered?.settings.mounts?.map(({ target }) => target) ?? [];
  if ([...mounts, ...anatomy.leftOut].some((mount) => folders.some(({ target }) => isWithin(mount, target))))
    return false;
  const stored = hostFolder ? await readdir(hostFolder, { withFileTypes: true }) : undefined;
  return (
    !stored ||
    stored.filter((it) => it.isDirectory() && ![SNAPSHOTS, LAYER_WORK].includes(it.name)).length === folders.length
  );
}

/** Undefined if the key holds only what its image gave it. A workspace in memory was asked to stay off the disk. */
async function save(archive: Archive, packing: Packing, source: Source): Promise<Pending | undefined> {
  const { context } = archive;
  const { data } = packing.entry;
  await source.link.jobs.endAll(context.signal);
  const anatomy = await anatomyOf(context, source, context.signal);
  const isWhole = data?.empty === false && (await seesAllFiles(archive, packing, anatomy));
  const { snapshot, installs } = await capture(archive, source, context.signal, (part) => isWhole || isInstalled(part));
  if (!isWhole && installs === 0) return undefined;
  return { snapshot, cause: 'pack', isWhole, replaces: isWhole ? data?.token : undefined };
}

/**
 * Moves all that an unused key has to the snapshot store, and removes its container and folders. Under the key's lock.
 * False if there is nothing to keep, or no way to: the container is then the caller's to remove.
 */
export async function pack(context: Context, packing: Packing): Promise<boolean> {
  const { key, entry, container, reason } = packing;
  const { signal, emit } = context;
  const archive = archiveFor(context, key, entry);
  // The container of a key that has something pending is from before that.
  if (!archive || (await archive.album?.pending())) return false;
  const task = async (): Promise<boolean> => {
    const pending = await visiting(archive, entry, container, signal, (source) => save(archive, packing, source));
    const { album } = archive;
    if (!pending || !album) return false;
    await verify(archive, pending.snapshot, signal);
    await album.flush(pending.snapshot);
    await album.setPending(pending);
    try {
      await album.flush();
      await removeContainers(context, key, [container], reason, signal);
    } catch (error) {
      await album.setPending(undefined);
      throw error;
    }
    if (pending.isWhole) await archive.makeWay(pending, signal, true);
    emit({ type: 'packed', key, reason });
    return true;
  };
  return archive.explaining('pack', () => archive.working(task), 'Its container stays until that is mended.');
}
