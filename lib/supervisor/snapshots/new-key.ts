// Gives a key that has nothing the contents of a fork or an import.
import { SandboxError } from '../../contract/errors.js';
import type { Entry, SnapshotMark } from '../../contract/store.js';
import { keyId } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import type { Album } from '../../state/snapshots/album.js';
import type { StoredSnapshot } from '../../state/snapshots/notes.js';
import type { Context } from '../shared/context.js';
import { newerFormat } from '../shared/errors.js';
import type { Memory } from '../shared/held.js';
import type { Archive } from '../storage/archive.js';

type Cause = 'fork' | 'import';

function inUse(key: string, cause: Cause): SandboxError {
  return new SandboxError(
    'SNAPSHOT_FAILED',
    `The key ${JSON.stringify(key)} has a container or data, which ${cause}() never overwrites. Choose another key, or reset() that one first.`,
  );
}

/** Without the key's lock, an album may be no more than what a dead process left. */
export async function requireUnused(
  context: Context,
  key: string,
  cause: Cause,
  signal: AbortSignal,
  isLocked = false,
): Promise<Entry> {
  const entry = await context.store.read(keyId(key), signal);
  if (entry.record === 'newer') throw newerFormat(key);
  if (entry.data?.empty === false && (isLocked || !entry.data.mark)) throw inUse(key, cause);
  if ((await context.containers.ofKey(keyId(key), signal)).length > 0) throw inUse(key, cause);
  return entry;
}

export interface Filling extends Pick<SnapshotMark, 'hasWork'> {
  cause: Cause;
  memory: Memory;
  image: string;
  /** The snapshot store that has its chunks. Default: the supervisor's own. */
  place?: Pick<SnapshotMark, 'dir'> | undefined;
  snapshot(album: Album): Promise<StoredSnapshot>;
}

/** Under the key's lock. One note gives the key all of its contents, and a failure leaves nothing. */
export async function fill(archive: Archive, filling: Filling, signal: AbortSignal): Promise<void> {
  const { context, key, id } = archive;
  const { store } = context;
  const { cause, memory, image, hasWork, place } = filling;
  await archive.tidy();
  const entry = await requireUnused(context, key, cause, signal, true);
  if (entry.data && !(await store.deleteEmptyData(id, signal))) throw inUse(key, cause);
  archive.lookAt({ ...entry, data: undefined });
  await store.write(id, { ...memory, key, image, idleMs: 0, expectsContainer: false }, signal);
  try {
    const album = await archive.open(signal, place);
    const snapshot = await filling.snapshot(album);
    signal.throwIfAborted();
    await archive.amendMark({ hasWork });
    await album.setPending({ snapshot, cause, isWhole: true });
  } catch (error) {
    await undo(archive, entry).catch(() => {});
    throw error;
  }
  // It only guards against a store that is out of reach.
  await archive.amendMark({ awaits: true }).catch(() => {});
  context.history.removedOnRequest(id);
  context.emit({ type: 'restored', key, reason: `${cause}() was called` });
}

async function undo(archive: Archive, before: Entry): Promise<void> {
  const { store, signal } = archive.context;
  archive.leavesGarbage = true;
  await archive.tidy();
  if (!(await store.deleteEmptyData(archive.id, signal))) return;
  const record = recordOf(before);
  await (record ? store.write(archive.id, record, signal) : store.forget(archive.id, signal));
}
