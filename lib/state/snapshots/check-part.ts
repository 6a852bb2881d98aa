// Reads a part as the agent would, to refuse one from outside before anything is made of it.
import { setImmediate } from 'node:timers/promises';
import { MOST_DEPTH, MOST_ENTRIES } from '../../policy/chunks.js';
import type { ByteReader } from '../../util/byte-reader.js';

const MOST_LISTING_BYTES = 16 * 2 ** 20;
const MOST_RUN_BYTES = 2 ** 20;
const RUN_HEAD_BYTES = 12;
const ENTRIES_BETWEEN_PAUSES = 10_000;
const ENTRY = { depth: 1, size: 25, lengths: 33, bytes: 45 };

/** Says what is wrong with it. */
export class BadArchive extends Error {}

export const damaged = (): BadArchive => new BadArchive('it is damaged');

async function exactly(reader: ByteReader, count: number): Promise<Buffer> {
  const bytes = await reader.read(count);
  if (bytes.length < count) throw damaged();
  return bytes;
}

async function skipContents(reader: ByteReader, size: number): Promise<number> {
  let bytes = 0;
  for (let offset = 0; offset < size; ) {
    const head = await exactly(reader, RUN_HEAD_BYTES);
    const [hole, count] = [Number(head.readBigUInt64BE()), head.readUInt32BE(8)];
    offset += hole + count;
    if (count > MOST_RUN_BYTES || hole + count === 0 || offset > size) throw damaged();
    bytes += (await exactly(reader, count)).length;
  }
  return bytes;
}

/** Gives what its files hold, without their holes. */
export async function checkPart(reader: ByteReader): Promise<number> {
  let [entries, openFolders, total] = [0, 0, 0];
  for (;;) {
    const size = (await exactly(reader, 4)).readUInt32BE();
    if (size === 0) break;
    if (size > MOST_LISTING_BYTES) throw damaged();
    for (let rest = await exactly(reader, size); rest.length > 0; entries++) {
      if (entries % ENTRIES_BETWEEN_PAUSES === 0) await setImmediate();
      if (rest.length < ENTRY.bytes) throw damaged();
      const [kind, depth] = [rest.toString('latin1', 0, 1), rest.readUInt16BE(ENTRY.depth)];
      if (depth > MOST_DEPTH) throw new BadArchive(`its folders are more than ${MOST_DEPTH} deep`);
      if (entries >= MOST_ENTRIES) throw new BadArchive(`a folder of it has more than ${MOST_ENTRIES} files`);
      const [nameBytes = 0, ...others] = [0, 4, 8].map((at) => rest.readUInt32BE(ENTRY.lengths + at));
      const end = others.reduce((sum, bytes) => sum + bytes, ENTRY.bytes + nameBytes);
      const name = rest.toString('latin1', ENTRY.bytes, ENTRY.bytes + Math.min(nameBytes, 256));
      const isFolder = kind === 'd' || kind === 'm';
      const isNamed = /^[^/\0]{1,255}$/.test(name) && name !== '.' && name !== '..';
      const isInPlace = entries === 0 ? depth === 0 && isFolder : depth > 0 && depth <= openFolders && isNamed;
      const fileBytes = Number(rest.readBigUInt64BE(ENTRY.size));
      if (!isInPlace || end > rest.length || !'dmflhoksx'.includes(kind) || !Number.isSafeInteger(fileBytes))
        throw damaged();
      openFolders = depth + Number(isFolder);
      if (kind === 'f') total += await skipContents(reader, fileBytes);
      rest = rest.subarray(end);
    }
  }
  if ((await reader.read(1)).length > 0) throw damaged();
  return total;
}
