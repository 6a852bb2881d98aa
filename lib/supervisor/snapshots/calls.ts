import { SandboxError } from '../../contract/errors.js';
import type { Snapshot } from '../../contract/snapshots.js';
import * as check from '../../options/snapshots.js';
import { refuseMountedWorkspace, writableTargets } from '../../policy/snapshot-mounts.js';
import type { StoredSnapshot } from '../../state/snapshots/notes.js';
import { inSandbox, type Reach } from '../key/reach.js';
import { Archive } from '../storage/archive.js';
import { capture } from '../storage/capture.js';
import { converted, dropOldNote } from '../storage/convert.js';

const MOST_UNNAMED = 20;
const MOST_NAMED = 1000;

const shown = ({ id, name, createdAt, bytes, mounted }: Snapshot): Snapshot => ({
  id,
  name,
  createdAt,
  bytes,
  ...(mounted && { mounted }),
});

export const archiveOf = ({ context, key }: Reach): Archive => Archive.of(context, key);

/** For a look that takes no lock. */
export async function archiveAsItIs(reach: Reach): Promise<Archive> {
  const archive = archiveOf(reach);
  return archive.lookAt(await reach.context.store.read(archive.id, reach.context.signal, 'quick'));
}

async function drop(archive: Archive, id: string): Promise<void> {
  await dropOldNote(archive, id);
  await archive.album?.drop(id);
}

/** A name moves to the new snapshot, and the one that had it counts as unnamed from then on. */
async function keep(archive: Archive, snapshot: StoredSnapshot, signal: AbortSignal): Promise<void> {
  const namesakes = (await archive.list()).filter(({ name }) => name !== null && name === snapshot.name);
  await archive.album?.commit(snapshot);
  for (const earlier of namesakes)
    await archive.album?.commit({ ...(await converted(archive, earlier, signal)), name: null });
  const surplus = (await archive.list()).filter(({ name }) => name === null).slice(0, -MOST_UNNAMED);
  for (const { id } of surplus) await drop(archive, id);
  // A sweep reads every key's notes, so it is left to the reaper but for now and then: that may be off.
  archive.leavesGarbage = surplus.length > 0 && snapshot.number % MOST_UNNAMED === 0;
}

async function refuseTooMany(archive: Archive, name: string | null): Promise<void> {
  if (name === null) return;
  const others = (await archive.list()).filter((other) => other.name !== null && other.name !== name);
  if (others.length < MOST_NAMED) return;
  throw new SandboxError('LIMIT_REACHED', `A key keeps ${MOST_NAMED} named snapshots. Call deleteSnapshot() first.`);
}

export async function take(reach: Reach, options: unknown): Promise<Snapshot> {
  const { name = null } = check.snapshotOptions(options, 'options');
  const archive = archiveOf(reach);
  refuseMountedWorkspace(writableTargets(reach.access.config.spec.mounts));
  return inSandbox(reach, (held, signal) =>
    archive.change('take a snapshot of', signal, async () => {
      await refuseTooMany(archive, name);
      const snapshot = { ...(await capture(archive, held, signal)).snapshot, name };
      signal.throwIfAborted();
      await keep(archive, snapshot, signal);
      return shown(snapshot);
    }),
  );
}

export async function list(reach: Reach): Promise<Snapshot[]> {
  const archive = archiveOf(reach);
  return reach
    .worker()
    .withoutContainer(() =>
      archive.explaining('list the snapshots of', async () => (await (await archiveAsItIs(reach)).list()).map(shown)),
    );
}

export async function remove(reach: Reach, given: unknown): Promise<void> {
  const [idOrName, archive] = [check.idOrName(given, 'id'), archiveOf(reach)];
  await reach.worker().withoutContainer((_, signal) =>
    archive.change('delete a snapshot of', signal, async () => {
      await drop(archive, (await archive.find(idOrName)).id);
      archive.leavesGarbage = true;
    }),
  );
}
