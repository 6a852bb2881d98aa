// How a tree or a listing travels, either way. Each entry is its mode (4 bytes), its time in ms (8), its size (8), and the
// lengths of its path (2) and link (2), all big-endian; then those two; and then, in a tree, `size` bytes of contents.
import { constants } from 'node:fs';
import type { FileStat } from '../../contract/files.js';
import type { Attempt } from './failures.js';

const HEADING_BYTES = 24;
const NOTHING: Buffer = Buffer.alloc(0);

/** Its names are byte strings, with one latin1 character for each byte, so that one which is not UTF-8 stays as it is. */
export interface Entry {
  /** With the bits of its type. */
  mode: number;
  mtimeMs: number;
  size: number;
  /** '' for the tree itself, and otherwise with a slash at its start. A folder comes before what it holds. */
  path: string;
  /** What a symbolic link leads to, or the path of a file's first name. */
  link: string;
}

export const raw = (bytes: string): Buffer => Buffer.from(bytes, 'latin1');
export const toBytes = (text: string): string => Buffer.from(text).toString('latin1');
export const fromBytes = (bytes: string): string => raw(bytes).toString();

const TYPES: Readonly<Record<number, FileStat['type']>> = {
  [constants.S_IFREG]: 'file',
  [constants.S_IFDIR]: 'directory',
  [constants.S_IFLNK]: 'symlink',
};

export const typeOf = (mode: number): FileStat['type'] => TYPES[mode & constants.S_IFMT] ?? 'other';

/** Whether an entry's path names something below the folder that it starts from. */
export const staysInside = (path: string): boolean => path.startsWith('/') && !/\/\.{0,2}(\/|$)|\0/.test(path);

export function encodeEntry({ mode, mtimeMs, size, path, link }: Entry): Buffer {
  const bytes = Buffer.allocUnsafe(HEADING_BYTES + path.length + link.length);
  bytes.writeUInt32BE(mode);
  bytes.writeBigInt64BE(BigInt(Math.floor(mtimeMs)), 4);
  bytes.writeBigUInt64BE(BigInt(size), 12);
  bytes.writeUInt16BE(path.length, 20);
  bytes.writeUInt16BE(link.length, 22);
  bytes.write(path + link, HEADING_BYTES, 'latin1');
  return bytes;
}

/** Takes entries and contents from what the sandbox sends. Nothing in them is checked. */
export class EntryReader {
  readonly #chunks: AsyncIterator<Buffer, void>;
  readonly #attempt: Attempt;
  #rest = NOTHING;

  constructor(chunks: AsyncIterator<Buffer, void>, attempt: Attempt) {
    this.#chunks = chunks;
    this.#attempt = attempt;
  }

  /** Undefined at the end. */
  async next(): Promise<Entry | undefined> {
    if (!(await this.#hasMore())) return undefined;
    const heading = await this.#take(HEADING_BYTES);
    const pathBytes = heading.readUInt16BE(20);
    // Decoded apart, or a path that is kept would keep its link in memory too.
    const names = await this.#take(pathBytes + heading.readUInt16BE(22));
    const [mtimeMs, size] = [Number(heading.readBigInt64BE(4)), Number(heading.readBigUInt64BE(12))];
    return {
      mode: heading.readUInt32BE(),
      mtimeMs,
      size,
      path: names.toString('latin1', 0, pathBytes),
      link: names.toString('latin1', pathBytes),
    };
  }

  /** Infinity takes all the rest. */
  async *contents(bytes: number): AsyncGenerator<Buffer, void> {
    let left = bytes;
    while (left > 0 && (await this.#hasMore())) {
      const piece = this.#cut(left);
      left -= piece.length;
      yield piece;
    }
    if (left > 0 && left !== Infinity) throw this.#attempt.malformed('only a part of an entry');
  }

  async #hasMore(): Promise<boolean> {
    if (this.#rest.length === 0) this.#rest = (await this.#chunks.next()).value ?? NOTHING;
    return this.#rest.length > 0;
  }

  #cut(mostBytes: number): Buffer {
    const piece = this.#rest.subarray(0, mostBytes);
    this.#rest = this.#rest.subarray(piece.length);
    return piece;
  }

  async #take(bytes: number): Promise<Buffer> {
    if (this.#rest.length >= bytes) return this.#cut(bytes);
    const pieces: Buffer[] = [];
    for await (const piece of this.contents(bytes)) pieces.push(piece);
    return Buffer.concat(pieces);
  }
}
