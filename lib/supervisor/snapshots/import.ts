import { createReadStream } from 'node:fs';
import { addAbortSignal, type Readable } from 'node:stream';
import { messageOf } from '../../contract/errors.js';
import type { ArchiveReport } from '../../contract/snapshots.js';
import type { Entry } from '../../contract/store.js';
import { importedSettings } from '../../options/imported-settings.js';
import { resolveHostPath } from '../../options/mounts.js';
import { archiveSource } from '../../options/snapshots.js';
import type { CutPart } from '../../policy/chunks.js';
import { refuseMountedWorkspace, writableTargets } from '../../policy/snapshot-mounts.js';
import type { Album } from '../../state/snapshots/album.js';
import { ArchiveReader, type Heading } from '../../state/snapshots/archive-file.js';
import { BadArchive } from '../../state/snapshots/check-part.js';
import type { Reach } from '../key/reach.js';
import { memoryOf } from '../settings/foresee.js';
import type { Archive } from '../storage/archive.js';
import { newNote, Recording } from '../storage/capture.js';
import { archiveOf } from './calls.js';
import { fill } from './new-key.js';
import { refuseOverCap, refuseWithoutRoom } from './room.js';

function settingsIn({ settings, image }: Heading, own: Parameters<typeof importedSettings>[0]) {
  try {
    return importedSettings(own, settings, image);
  } catch (error) {
    throw new BadArchive(`its settings are not valid (${messageOf(error)})`);
  }
}

async function readInto(
  reach: Reach,
  archive: Archive,
  entry: Entry,
  source: Readable,
  signal: AbortSignal,
): Promise<ArchiveReport> {
  const reader = new ArchiveReader(addAbortSignal(signal, source));
  const heading = await reader.heading();
  const { image, imageId, mounted } = heading;
  const own = await memoryOf(reach, entry, signal);
  const { remembered, dropped } = settingsIn(heading, own.remembered);
  refuseMountedWorkspace(writableTargets(remembered?.settings.mounts));
  const snapshot = async (album: Album) => {
    const recording = new Recording(archive, album, 'Reading');
    const refuseTooLarge = async (parts: Heading['parts'] | CutPart[]): Promise<void> => {
      // The importer's cap, and not the archive's: a sandbox may be a little over its own.
      refuseOverCap(own.remembered?.settings.diskMb, parts);
      await refuseWithoutRoom(archive, parts);
    };
    // First by the sizes that it claims, which is quick, and then by those that it has.
    await refuseTooLarge(heading.parts);
    const parts = await reader.parts(heading, (hash, bytes) => recording.put(hash, bytes));
    await refuseTooLarge(parts);
    return { ...newNote(), image, imageId, isImported: true, ...(await recording.finish(parts)) };
  };
  const memory = { ...own, remembered };
  await fill(
    archive,
    { cause: 'import', memory, image: remembered?.settings.image ?? image, hasWork: true, snapshot },
    signal,
  );
  if (dropped.length > 0) {
    const reason = `An archive is not trusted, so these settings of it are left out: ${dropped.join(', ')}. Give them yourself.`;
    reach.context.emit({ type: 'warning', key: reach.key, reason });
  }
  return { bytes: reader.bytes, image, ...(mounted && { mounted }) };
}

export async function importKey(reach: Reach, given: unknown): Promise<ArchiveReport> {
  const [from, archive] = [archiveSource(given, 'fileOrStream'), archiveOf(reach)];
  // Its failure is thrown when it is read, which may be much later.
  const source = (typeof from === 'string' ? createReadStream(resolveHostPath(from)) : from).on('error', () => {});
  const refuse = (error: unknown): never => {
    throw error instanceof BadArchive ? new Error(`the archive is refused, as ${error.message}`) : error;
  };
  return reach
    .worker()
    .withoutContainer(async (hold, signal) => {
      await hold.retryFailedCleanup();
      return archive.change('import into', signal, (entry) =>
        readInto(reach, archive, entry, source, signal).catch(refuse),
      );
    })
    .finally(() => source.destroy());
}
