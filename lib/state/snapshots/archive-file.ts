// What `export()` writes. lib/state/README.md describes it.
import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import { isRecord } from '../../options/schema.js';
import {
  type CutPart,
  HASH_BYTES,
  hashOf,
  MOST_CHUNKS,
  MOST_PARTS,
  PART_KINDS,
  type Part,
} from '../../policy/chunks.js';
import { ByteReader } from '../../util/byte-reader.js';
import { parseJson } from '../../util/json.js';
import { formatBytes } from '../../util/sizes.js';
import type { Album } from './album.js';
import { BadArchive, checkPart, damaged } from './check-part.js';
import { compress, decompress, MOST_PACKED_BYTES } from './compression.js';
import type { StoredSnapshot } from './notes.js';

const MAGIC = 'sandkeeper archive ';
const VERSION = '1\n';
/** Of what its chunks hold. */
const MOST_ARCHIVE_BYTES = 256 * 2 ** 30;

export interface Heading extends Pick<StoredSnapshot, 'image' | 'imageId' | 'mounted'> {
  settings: object;
  parts: (Part & { bytes: number; chunks: number })[];
}

function framed(packed: Buffer): Buffer[] {
  const size = Buffer.alloc(4);
  size.writeUInt32BE(packed.length);
  return [size, packed];
}

export async function* archiveBytes(album: Album, snapshot: StoredSnapshot, settings: object): AsyncGenerator<Buffer> {
  const { image, imageId, mounted } = snapshot;
  const [heading, lists] = [{ image, imageId, mounted, settings, parts: [] } as Heading, [] as Buffer[]];
  for (const part of snapshot.parts) {
    const { index: _, ...told } = part;
    const hashes = await album.hashesOf([part]);
    heading.parts.push({ ...told, chunks: hashes.length / HASH_BYTES });
    lists.push(hashes);
  }
  const text = Buffer.from(JSON.stringify(heading));
  yield Buffer.from(MAGIC + VERSION);
  yield* framed(await compress(text));
  for await (const { packed } of album.read(snapshot.parts)) yield* framed(packed);
  yield* framed(await compress(hashOf(Buffer.concat([hashOf(text), ...lists]))));
}

const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && Number(value) >= 0;
const isText = (value: unknown): value is string => typeof value === 'string' && /^\P{Cc}{1,1024}$/u.test(value);
const isPath = (value: unknown): value is string => isText(value) && posix.resolve('/', value) === value;

function toPart(told: unknown): Heading['parts'][number] {
  const { kind: toldKind, target, bytes, chunks } = isRecord(told) ? told : ({} as Record<string, unknown>);
  const kind = PART_KINDS.find((known) => known === toldKind);
  if (!kind || !isPath(target) || (kind === 'root') !== (target === '/') || !isCount(bytes) || !isCount(chunks))
    throw damaged();
  return { kind, target, bytes, chunks };
}

const tooLarge = (): BadArchive =>
  new BadArchive(`it holds more than ${formatBytes(MOST_ARCHIVE_BYTES)}, or more than ${MOST_CHUNKS} chunks`);

/** Trusts nothing that it reads. */
export class ArchiveReader {
  /** How much it has read. */
  bytes = 0;

  readonly #source: ByteReader;
  readonly #sum = createHash('sha256');
  #unpackedBytes = 0;

  constructor(source: AsyncIterable<Uint8Array>) {
    this.#source = new ByteReader(source);
  }

  async heading(): Promise<Heading> {
    const beginning = String(await this.#source.read(MAGIC.length + VERSION.length));
    this.bytes += beginning.length;
    if (!beginning.startsWith(MAGIC)) throw new BadArchive('it is not one that export() wrote');
    if (beginning !== MAGIC + VERSION) throw new BadArchive('it is cut short, or a newer sandkeeper wrote it');
    const told = parseJson(String((await this.#chunk()).bytes));
    const { image, imageId, mounted, settings, parts } = isRecord(told) ? told : ({} as Record<string, unknown>);
    if (!isText(image) || !isText(imageId) || !isRecord(settings) || !Array.isArray(parts) || parts.length > MOST_PARTS)
      throw damaged();
    const heading = { image, imageId, settings, parts: parts.map(toPart) };
    const sumOf = (name: 'bytes' | 'chunks'): number => heading.parts.reduce((sum, part) => sum + part[name], 0);
    if (sumOf('bytes') > MOST_ARCHIVE_BYTES || sumOf('chunks') > MOST_CHUNKS) throw tooLarge();
    return { ...heading, ...(Array.isArray(mounted) && { mounted: mounted.slice(0, MOST_PARTS).filter(isPath) }) };
  }

  async parts({ parts }: Heading, put: (hash: Buffer, bytes: Buffer) => Promise<unknown>): Promise<CutPart[]> {
    const cut: CutPart[] = [];
    for (const { chunks, ...part } of parts) {
      const hashes = Buffer.alloc(chunks * HASH_BYTES);
      cut.push({ ...part, hashes, bytes: await checkPart(new ByteReader(this.#chunks(hashes, put))) });
    }
    const expected = this.#sum.digest();
    if (!(await this.#frame()).equals(expected) || (await this.#source.read(1)).length > 0) throw damaged();
    return cut;
  }

  async *#chunks(hashes: Buffer, put: (hash: Buffer, bytes: Buffer) => Promise<unknown>): AsyncGenerator<Buffer> {
    for (let at = 0; at < hashes.length; at += HASH_BYTES) {
      const { hash, bytes } = await this.#chunk();
      hash.copy(hashes, at);
      await put(hash, bytes);
      yield bytes;
    }
  }

  async #chunk(): Promise<{ hash: Buffer; bytes: Buffer }> {
    const bytes = await this.#frame();
    const hash = hashOf(bytes);
    this.#sum.update(hash);
    return { hash, bytes };
  }

  async #frame(): Promise<Buffer> {
    const size = (await this.#exactly(4)).readUInt32BE();
    const bytes = size <= MOST_PACKED_BYTES && (await decompress(await this.#exactly(size)));
    if (!bytes) throw damaged();
    this.#unpackedBytes += bytes.length;
    if (this.#unpackedBytes > MOST_ARCHIVE_BYTES) throw tooLarge();
    return bytes;
  }

  async #exactly(count: number): Promise<Buffer> {
    const bytes = await this.#source.read(count);
    if (bytes.length < count) throw new BadArchive('it is cut short');
    this.bytes += count;
    return bytes;
  }
}
