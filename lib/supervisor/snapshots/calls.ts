import { SandboxError } from '../../contract/errors.js';
import type { Snapshot, StoredSnapshot } from '../../contract/snapshots.js';
import * as check from '../../options/snapshots.js';
import { refuseMountedWorkspace, writableTargets } from '../../policy/snapshot-mounts.js';
import { inSandbox, type Reach } from '../key/reach.js';
import { Archive } from '../storage/archive.js';

const MOST_UNNAMED = 20;
const MOST_NAMED = 1000;

const shown = ({ id, name, createdAt, bytes, leftOut }: StoredSnapshot): Snapshot => ({
  id,
  name,
  createdAt,
  bytes,
  ...(leftOut && { leftOut }),
});

export const archiveOf = ({ context, key, access }: Reach): Archive => Archive.of(context, key, access.config.spec);

/** A name moves to the new snapshot, and the one that had it counts as unnamed from then on. */
async function keep({ stored, id }: Archive, snapshot: StoredSnapshot, signal: AbortSignal): Promise<void> {
  const namesakes = (await stored.list(id)).filter(({ name }) => name !== null && name === snapshot.name);
  await stored.commit(id, snapshot, signal);
  for (const earlier of namesakes) await stored.commit(id, { ...earlier, name: null }, signal);
  const unnamed = (await stored.list(id)).filter(({ name }) => name === null);
  for (const old of unnamed.slice(0, -MOST_UNNAMED)) await stored.drop(id, old);
}

async function refuseTooMany(archive: Archive, name: string | null): Promise<void> {
  const others = (await archive.list()).filter((other) => other.name !== null && other.name !== name);
  if (name === null || others.length < MOST_NAMED) return;
  throw new SandboxError('LIMIT_REACHED', `A key keeps ${MOST_NAMED} named snapshots. Call deleteSnapshot() first.`);
}

export async function take(reach: Reach, options: unknown): Promise<Snapshot> {
  const { name = null } = check.snapshotOptions(options, 'options');
  const archive = archiveOf(reach);
  refuseMountedWorkspace(writableTargets(reach.access.config.spec.mounts));
  return inSandbox(reach, (held, signal) =>
    archive.change('take a snapshot of', signal, async () => {
      await refuseTooMany(archive, name);
      const snapshot = { ...(await archive.capture(held, signal)), name };
      signal.throwIfAborted();
      await keep(archive, snapshot, signal);
      return shown(snapshot);
    }),
  );
}

export async function list(reach: Reach): Promise<Snapshot[]> {
  const archive = archiveOf(reach);
  return reach.worker().withoutContainer(async () => (await archive.list()).map(shown));
}

export async function remove(reach: Reach, given: unknown): Promise<void> {
  const [idOrName, archive] = [check.idOrName(given, 'id'), archiveOf(reach)];
  await reach.worker().withoutContainer((_, signal) =>
    archive.change('delete a snapshot of', signal, async () => {
      const snapshot = await archive.find(idOrName);
      await archive.stored.drop(archive.id, snapshot);
    }),
  );
}
