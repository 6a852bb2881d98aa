// Deletes the chunks that nothing needs. It takes no lock and trusts no clock, so any number of hosts may write, sweep
// and be killed meanwhile.
//
// A writer pins a chunk and then looks for it. A sweep moves a chunk aside and then looks for pins. So either the writer
// finds the chunk gone, and stores it again or takes it back, or the sweep finds the pin, and puts the chunk back.
import { mkdir, readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { eachHash } from '../../policy/chunks.js';
import { eachAtOnce } from '../../util/read-ahead.js';
import { decodeDocument, namesIn, randomId, removeFile, unlessMissing } from '../files.js';
import { PINS } from './album.js';
import { type ChunkFiles, DamagedChunk } from './chunk-files.js';
import { HASH, snapshotsIn, toPending, toSnapshot } from './notes.js';

const AT_ONCE = 16;
const PREFIX_BYTES = 6;

/** Holds the beginning of each hash, to save memory. A chunk that begins like a needed one only stays longer. */
class Needed {
  readonly #byFirstByte = Array.from({ length: 256 }, () => new Set<number>());

  add(hashes: Buffer): void {
    for (const hash of eachHash(hashes)) this.#byFirstByte[hash.readUInt8()]?.add(hash.readUIntBE(1, PREFIX_BYTES));
  }

  has(name: string): boolean {
    const hash = Buffer.from(name.slice(0, 2 + 2 * PREFIX_BYTES), 'hex');
    return this.#byFirstByte[hash.readUInt8()]?.has(hash.readUIntBE(1, PREFIX_BYTES)) === true;
  }
}

async function findNeeded(albums: string, chunks: ChunkFiles, signal: AbortSignal): Promise<Needed> {
  const [needed, indexes] = [new Needed(), new Set<string>()];
  const pathsIn = async (album: string, ending: string): Promise<string[]> =>
    (await namesIn(join(albums, album))).filter((it) => it.endsWith(ending)).map((it) => join(albums, album, it));
  const readAlbum = async (album: string): Promise<void> => {
    signal.throwIfAborted();
    // Pins first, since they go once their note is there.
    for (const path of await pathsIn(album, PINS)) needed.add(await unlessMissing(readFile(path), Buffer.alloc(0)));
    for (const path of await pathsIn(album, '.json')) {
      // An error stops the sweep: a note that can't be read, as another user's can't, may be sound.
      const note = await unlessMissing(readFile(path, 'utf8').then(decodeDocument), 'missing' as const);
      if (note === 'newer') throw new Error(`A newer sandkeeper has written ${path}, so no chunk there is deleted.`);
      for (const snapshot of [toSnapshot(note), ...snapshotsIn(toPending(note))])
        for (const name of snapshot?.parts.flatMap(({ index }) => index) ?? []) indexes.add(name);
    }
  };
  const names = (await namesIn(albums)).filter((name) => /^[0-9a-f]{32}$/.test(name));
  await eachAtOnce(names, AT_ONCE, readAlbum);
  await eachAtOnce(indexes, AT_ONCE, async (name) => {
    signal.throwIfAborted();
    needed.add(Buffer.from(name, 'hex'));
    try {
      needed.add((await chunks.get(name)).bytes);
    } catch (error) {
      // Its snapshot has been deleted since, or is of no use any more.
      if (!(error instanceof DamagedChunk)) throw error;
    }
  });
  return needed;
}

export async function sweepChunks(albums: string, chunks: ChunkFiles, signal: AbortSignal): Promise<void> {
  const folders = (await namesIn(chunks.folder)).filter((name) => /^[0-9a-f]{2}$/.test(name));
  if (folders.length === 0) return;
  const [seemsNeeded, sweep] = [await findNeeded(albums, chunks, signal), randomId()];
  await mkdir(chunks.doomed, { recursive: true, mode: 0o700 });
  await eachAtOnce(folders, AT_ONCE, async (folder) => {
    for (const name of await namesIn(join(chunks.folder, folder))) {
      signal.throwIfAborted();
      if (HASH.test(name) && !seemsNeeded.has(name))
        await unlessMissing(rename(chunks.pathOf(name), join(chunks.doomed, `${name}.${sweep}`)), undefined);
    }
  });
  // Other sweeps' too, which may have been killed. No name there is used twice.
  const doomed = (await namesIn(chunks.doomed)).filter((name) => HASH.test(name.slice(0, 64)));
  if (doomed.length === 0) return;
  const needed = await findNeeded(albums, chunks, signal);
  await eachAtOnce(doomed, AT_ONCE, (name) =>
    needed.has(name) ? chunks.revive(name) : removeFile(join(chunks.doomed, name)),
  );
}
