// Brings the snapshots of 0.2.0 into the store. Each new note is written before the old one is deleted, and the old
// trees go last, so a kill at any point leaves one or both, and the work is done again or finished.
import { messageOf } from '../../contract/errors.js';
import { CONVERTED, type HostTrees } from '../../link/host-trees.js';
import { receiveParts } from '../../link/snapshots.js';
import { DEFAULT_SPEC } from '../../options/sandbox.js';
import { contentsOf } from '../../state/contents.js';
import type { StoredSnapshot } from '../../state/snapshots/notes.js';
import { dropOld, type OldSnapshot, oldPending, oldSnapshots } from '../../state/snapshots/old-trees.js';
import { withSignals } from '../../util/abort.js';
import type { Archive, Listed } from './archive.js';
import { Recording } from './capture.js';

async function read(archive: Archive, { old, ...note }: OldSnapshot, signal: AbortSignal): Promise<StoredSnapshot> {
  const { backend, store, containers, settings } = archive.context;
  const { convert } = (backend.snapshots ?? {}) as HostTrees;
  if (!convert || !archive.hostFolder) throw new Error(`only Docker and Podman can read the snapshot ${note.id}`);
  const { mount, folder, imageId, hasOwnUsers, parts, removed } = old;
  const recording = new Recording(archive, await archive.open(signal), 'Converting an older snapshot');
  await archive.amendMark({ hasWork: !(await contentsOf(archive.hostFolder)).bare });
  const conversion = {
    ...{ mount, hasOwnUsers, scope: store.identity().scope, agentFolder: await containers.doors?.forHelpers() },
    images: [imageId, settings.sandbox.image ?? DEFAULT_SPEC.image, note.image],
    request: { folder: `${CONVERTED}/${folder}`, parts },
    input: Buffer.from(removed.map((path) => `${path}\0`).join(''), 'latin1'),
  };
  const captured = await receiveParts(parts, recording, (listener, failed) =>
    withSignals([signal, failed], (either) => convert({ ...conversion, listener }, either)),
  ).catch((error) => {
    if (signal.aborted) throw error;
    throw new Error(`the snapshot ${note.id} could not be converted: ${messageOf(error)}`, { cause: error });
  });
  return { ...note, imageId, ...(await recording.finish(captured.parts)) };
}

/** The snapshot as the store has it. */
export async function converted(archive: Archive, listed: Listed, signal: AbortSignal): Promise<StoredSnapshot> {
  if (!('old' in listed)) return listed;
  const snapshot = await read(archive, listed, signal);
  const album = await archive.open(signal);
  await album.commit(snapshot);
  await album.flush(snapshot);
  await dropOld(listed);
  return snapshot;
}

/** For what a rollback or a fork of 0.2.0 has left for the key's next container. */
export async function convertPending(archive: Archive, signal: AbortSignal): Promise<void> {
  const old = archive.hostFolder && (await oldPending(archive.hostFolder));
  if (!old) return;
  if (!(await archive.album?.pending())) {
    const snapshot = await read(archive, old, signal);
    const album = await archive.open(signal);
    await album.setPending({ snapshot, cause: 'rollback', isWhole: false });
    await album.flush(snapshot);
  }
  await dropOld(old);
}

/** The old note of a snapshot, which may outlast its conversion. */
export async function dropOldNote({ hostFolder }: Archive, id: string): Promise<void> {
  for (const old of hostFolder ? await oldSnapshots(hostFolder) : []) if (old.id === id) await dropOld(old);
}
