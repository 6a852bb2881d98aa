import { DamagedChunk } from '../../state/snapshots/chunk-files.js';
import type { StoredPart, StoredSnapshot } from '../../state/snapshots/notes.js';
import type { Archive } from './archive.js';
import { inTime, progressOf } from './progress.js';

/** A damaged or missing chunk becomes an error that names the snapshot. */
export function naming({ id, name }: StoredSnapshot): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof DamagedChunk)) throw error;
    const named = name === null ? id : `${JSON.stringify(name)} (${id})`;
    throw new Error(`the snapshot ${named} can't be read, as ${error.message}`, { cause: error });
  };
}

export async function* chunksOf(archive: Archive, parts: readonly StoredPart[], verb: string): AsyncGenerator<Buffer> {
  const onBytes = progressOf(archive.context, archive.key, verb);
  for await (const { bytes } of archive.album?.read(parts) ?? []) {
    onBytes(bytes.length);
    yield bytes;
  }
}

/** Before anything is given up for it. */
export async function verify(archive: Archive, snapshot: StoredSnapshot, signal: AbortSignal): Promise<void> {
  const readAll = async (either: AbortSignal): Promise<void> => {
    for await (const _ of chunksOf(archive, snapshot.parts, 'Checking')) either.throwIfAborted();
  };
  await inTime(signal, readAll).catch(naming(snapshot));
}
