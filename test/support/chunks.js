import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliDecompressSync } from 'node:zlib';

export const storeOf = ({ stateDir }) => join(stateDir, 'snapshots');

/** Every file of a snapshot store, or of one of its folders. */
export function filesIn(folder) {
  const entries = existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }) : [];
  return entries
    .filter((entry) => !entry.isDirectory())
    .map((entry) => join(entry.parentPath ?? entry.path, entry.name));
}

/** The paths of the chunks that hold this text. */
export const chunksWith = (store, text) =>
  filesIn(join(store, 'chunks')).filter((path) => brotliDecompressSync(readFileSync(path)).includes(text));

const jsonAt = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : undefined);

/** A part's files by their names, as lib/state/README.md describes it. Only those at its top. */
function filesOfPart(stream) {
  const files = new Map();
  for (let at = 0; stream.readUInt32BE(at) > 0; ) {
    let listing = stream.subarray(at + 4, at + 4 + stream.readUInt32BE(at));
    for (at += 4 + listing.length; listing.length > 0; ) {
      const [name, link, attributes] = [33, 37, 41].map((offset) => listing.readUInt32BE(offset));
      const isFile = listing.toString('latin1', 0, 1) === 'f';
      const contents = Buffer.alloc(isFile ? Number(listing.readBigUInt64BE(25)) : 0);
      for (let filled = 0; filled < contents.length; ) {
        const [hole, count] = [Number(stream.readBigUInt64BE(at)), stream.readUInt32BE(at + 8)];
        stream.copy(contents, filled + hole, at + 12, at + 12 + count);
        [filled, at] = [filled + hole + count, at + 12 + count];
      }
      if (isFile && listing.readUInt16BE(1) === 1) files.set(listing.toString('utf8', 45, 45 + name), contents);
      listing = listing.subarray(45 + name + link + attributes);
    }
  }
  return files;
}

/** The files that a data folder's next container is to be given in `/workspace`; undefined if it gets the folder's own. */
export function waitingFiles(data, mark = jsonAt(join(data, 'album.json'))) {
  const store = mark?.dir ?? data.replace(/\/profiles\/.*/, '/snapshots');
  const pending = mark && jsonAt(join(store, 'albums', mark.album, 'pending.json'));
  const part = pending?.snapshot.parts.find(({ kind, target }) => kind === 'disk' && target === '/workspace');
  if (!part) return undefined;
  const chunk = (name) => brotliDecompressSync(readFileSync(join(store, 'chunks', name.slice(0, 2), name)));
  const names = Buffer.concat(part.index.map(chunk)).toString('hex').match(/.{64}/g);
  return filesOfPart(Buffer.concat(names.map(chunk)));
}
