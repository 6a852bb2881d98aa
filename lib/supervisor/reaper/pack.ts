import { readdir } from 'node:fs/promises';
import type { Container, ContainerAnatomy } from '../../contract/backend.js';
import type { Entry } from '../../contract/store.js';
import { LABEL, workspaceOf } from '../../policy/identity.js';
import { LAYER_WORK } from '../../state/bases.js';
import type { Pending, StoredSnapshot } from '../../state/snapshots/notes.js';
import { oldPending, SNAPSHOTS } from '../../state/snapshots/old-trees.js';
import type { Context } from '../shared/context.js';
import type { Archive } from '../storage/archive.js';
import { anatomyOf, capture, type Source } from '../storage/capture.js';
import { verify } from '../storage/chunks.js';
import { archiveFor, isInstalled, unlessItFails, visiting } from '../teardown/preserve.js';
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
  anatomy: ContainerAnatomy,
): Promise<boolean> {
  if (!entry.data || container.labels[LABEL.data] !== entry.data.token || anatomy.hidesFiles) return false;
  const stored = hostFolder ? await readdir(hostFolder, { withFileTypes: true }) : undefined;
  const folders = stored?.filter((it) => it.isDirectory() && ![SNAPSHOTS, LAYER_WORK].includes(it.name));
  return !folders || folders.length === anatomy.folders.filter(({ kind }) => kind === 'disk').length;
}

/** Files that can't be packed, for want of room say, are safe where they are. Each sweep would only fail again. */
async function saveWhole(archive: Archive, source: Source, signal: AbortSignal): Promise<StoredSnapshot | undefined> {
  const loss = "The sandbox's files stay where they are, since they could not be packed";
  const saved = await unlessItFails(archive, loss, signal, () => capture(archive, source, signal, () => true));
  if (saved) return saved.snapshot;
  archive.leavesGarbage = true;
  await archive.tidy();
  return undefined;
}

/** Undefined if the key holds only what its image gave it. A workspace in memory was asked to stay off the disk. */
async function save(
  archive: Archive,
  packing: Packing,
  source: Source,
  signal: AbortSignal,
): Promise<Pending | undefined> {
  const { data } = packing.entry;
  await source.link.jobs.endAll(signal);
  const hasFiles = data?.empty === false;
  const mayBeWhole =
    hasFiles && (await seesAllFiles(archive, packing, await anatomyOf(archive.context, source, signal)));
  const whole = mayBeWhole && (await saveWhole(archive, source, signal));
  if (whole) return { snapshot: whole, cause: 'pack', isWhole: true, replaces: data.token };
  const { snapshot, installs } = await capture(archive, source, signal, isInstalled);
  const fillsVolume = snapshot.parts.some(({ kind, bytes }) => kind === 'volume' && bytes > 0);
  if (hasFiles || installs > 0 || fillsVolume) return { snapshot, cause: 'pack', isWhole: false };
  return undefined;
}

/**
 * Moves all that an unused key has to the snapshot store, and removes its container and folders. Under the key's lock.
 * False if there is nothing to keep, or no way to: the container is then the caller's to remove.
 */
export async function pack(context: Context, packing: Packing): Promise<boolean> {
  const { key, entry, container, reason } = packing;
  const { signal, emit } = context;
  const archive = archiveFor(context, key, entry);
  // With its folders gone it can't start again.
  if (workspaceOf(container) === 'disk' && !entry.data) return false;
  // The container of a key that has something pending is from before that.
  if (!archive || (await archive.album?.pending()) || (archive.hostFolder && (await oldPending(archive.hostFolder))))
    return false;
  const task = async (): Promise<boolean> => {
    const pending = await visiting(archive, entry, container, signal, (...args) => save(archive, packing, ...args));
    const { album } = archive;
    if (!pending || !album) return false;
    await verify(archive, pending.snapshot, signal);
    await album.flush(pending.snapshot);
    await album.setPending(pending);
    await album.flush();
    // The note stays if this fails: the engine may remove the container all the same.
    await removeContainers(context, key, [container], reason, signal);
    if (pending.isWhole) await archive.makeWay(pending, signal, true);
    emit({ type: 'packed', key, reason });
    return true;
  };
  return archive.explaining('pack', () => archive.working(task), 'Its container stays until that is mended.');
}
