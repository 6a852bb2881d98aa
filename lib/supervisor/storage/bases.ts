import { type DiskUse, measureDiskUse } from '../../host/disk-use.js';
import type { HostTrees } from '../../link/host-trees.js';
import { digest } from '../../policy/identity.js';
import type { LayeredLocation } from '../../state/bases.js';
import type { StoredSnapshot } from '../../state/snapshots/notes.js';
import { MEBIBYTE } from '../../util/sizes.js';
import type { Context } from '../shared/context.js';
import { lockKey } from '../shared/key-lock.js';
import type { Archive } from './archive.js';
import { chunksOf } from './chunks.js';
import { scrubWith } from './empty-trash.js';

/** Less is copied in about the time that an overlay takes, and then the key's folder shows all of its files. */
const LEAST_SHARED_BYTES = 16 * MEBIBYTE;
/** The first fork of a snapshot unpacks it, and the others wait. */
const UNPACKING_MS = 60 * 60_000;

export function layeredTargets({ data }: { data: LayeredLocation | undefined }): readonly string[] {
  return data?.layers?.targets ?? [];
}

/** Gives the function that counts what a data folder shares with other forks, if anything. Each base is walked once. */
export function baseMeter({ bases }: Context, share: () => number): (source: string) => Promise<DiskUse[]> {
  const counts = new Map<string, DiskUse>();
  return async (source) => {
    const base = (await bases?.().layersOf(source))?.layers?.base;
    if (!base) return [];
    const use = counts.get(base) ?? (await measureDiskUse(base, share()));
    counts.set(base, use);
    return [use];
  };
}

/** Lays a new fork's folders over a base with the snapshot's files, where that can be done. It may be repeated. */
export async function layOverBase(
  archive: Archive,
  snapshot: StoredSnapshot,
  keepsReserve: boolean,
  signal: AbortSignal,
): Promise<void> {
  const { context, hostFolder: source } = archive;
  const { store, backend, containers } = context;
  const { mayLayer, unpack } = (backend.snapshots ?? {}) as HostTrees;
  const bases = context.bases?.();
  const parts = snapshot.parts.filter(({ kind }) => kind === 'disk');
  const isLarge = parts.reduce((sum, { bytes }) => sum + bytes, 0) >= LEAST_SHARED_BYTES;
  // An overlay's options have no way to quote these.
  if (!bases || !source || !isLarge || /[,:\\"]/.test(source)) return;
  if (!unpack || !(await mayLayer?.(signal))) return bases.takeBack(source);

  const name = digest(32, 'base', ...parts.map(({ index }) => index));
  const fill = async (folder: string): Promise<boolean> => {
    const helper = { scope: store.identity().scope, agentFolder: await containers.doors?.forHelpers() };
    const chunks = chunksOf(archive, parts, 'Unpacking');
    return unpack(
      { ...helper, image: snapshot.imageId, folder, partCount: parts.length, keepsReserve, chunks },
      signal,
    );
  };
  const unlock = await lockKey(store, name, UNPACKING_MS, context.signal, signal);
  try {
    const isThere = await bases.ensure(name, fill, scrubWith(context, snapshot.image), signal);
    await (isThere
      ? bases.give(
          source,
          name,
          parts.map(({ target }) => target),
        )
      : bases.takeBack(source));
  } finally {
    await unlock();
  }
}
