import { join } from 'node:path';
import type { SnapshotMark } from '../contract/store.js';
import { readMark } from '../policy/record.js';
import { readDocument, removeFile, writeDocument } from './files.js';

/** In a key's data, out of the sandbox's reach: where its snapshots are. */
export const MARK = 'album.json';

export async function markOf(source: string): Promise<{ mark?: SnapshotMark }> {
  const mark = readMark(await readDocument(join(source, MARK)));
  return mark ? { mark } : {};
}

export async function setMark(
  source: string,
  mark: SnapshotMark | undefined,
  draft: () => Promise<string>,
): Promise<void> {
  await (mark ? writeDocument(join(source, MARK), await draft(), mark) : removeFile(join(source, MARK)));
}
