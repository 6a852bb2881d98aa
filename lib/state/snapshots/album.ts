import { appendFile, mkdir, readdir, rm, stat, statfs } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type CutPart, eachHash, HASH_BYTES, hashOf } from '../../policy/chunks.js';
import { eachAtOnce, readAhead } from '../../util/read-ahead.js';
import { formatBytes, MEBIBYTE } from '../../util/sizes.js';
import { namesIn, randomId, readDocument, removeFile, unlessMissing, writeDocument } from '../files.js';
import { type ChunkFiles, flush } from './chunk-files.js';
import { type Pending, type StoredPart, type StoredSnapshot, snapshotsIn, toPending, toSnapshot } from './notes.js';

export const PENDING = 'pending.json';
export const PINS = '.pins';
const DRAFT = '.draft';
const INDEX_BYTES = 32_768 * HASH_BYTES;
const AT_ONCE = 4;
const BLOCK_BYTES = 4096;
const ROOM_CHECK_BYTES = 32 * MEBIBYTE;

const isLeftover = (name: string): boolean => name.endsWith(PINS) || name.endsWith(DRAFT);

/** The snapshots of one key's storage: a folder of notes. Whatever changes it runs under the key's lock. */
export class Album {
  readonly #folder: string;
  readonly #chunks: ChunkFiles;
  /** Names the chunks that work in progress counts on, so that no sweep takes them. */
  #pins: Promise<string> | undefined;
  #unchecked = 0;

  constructor(folder: string, chunks: ChunkFiles) {
    this.#folder = folder;
    this.#chunks = chunks;
  }

  /** One whose note is damaged or of a newer format is not shown, and not touched. */
  async list(): Promise<StoredSnapshot[]> {
    const found: StoredSnapshot[] = [];
    for (const name of (await namesIn(this.#folder)).filter((file) => file.endsWith('.json') && file !== PENDING)) {
      const snapshot = toSnapshot(await readDocument(join(this.#folder, name)));
      if (snapshot && name === `${snapshot.id}.json`) found.push(snapshot);
    }
    return found;
  }

  async pending(): Promise<Pending | undefined> {
    return toPending(await readDocument(join(this.#folder, PENDING)));
  }

  async make(): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
  }

  commit(snapshot: StoredSnapshot): Promise<void> {
    return this.#write(`${snapshot.id}.json`, snapshot, [snapshot]);
  }

  drop(id: string): Promise<void> {
    return removeFile(join(this.#folder, `${id}.json`));
  }

  setPending(pending: Pending | undefined): Promise<void> {
    return pending ? this.#write(PENDING, pending, snapshotsIn(pending)) : removeFile(join(this.#folder, PENDING));
  }

  /** Resolves to what it added to the disk. */
  async put(hash: Buffer, bytes: Buffer): Promise<number> {
    // Pinned first: if the chunk is seen after that, no sweep deletes it.
    await appendFile(await this.#pinsPath(), hash);
    const added = await this.#chunks.put(hash.toString('hex'), bytes, this.#draft());
    this.#unchecked += Math.ceil(added / BLOCK_BYTES) * BLOCK_BYTES;
    if (this.#unchecked > ROOM_CHECK_BYTES) await this.#keepReserve();
    return added;
  }

  /** Stores the list of a part's chunks. */
  async index({ hashes, ...part }: CutPart): Promise<{ part: StoredPart; added: number }> {
    const stored = { part: { ...part, index: [] as string[] }, added: 0 };
    for (let start = 0; start < hashes.length; start += INDEX_BYTES) {
      const piece = hashes.subarray(start, start + INDEX_BYTES);
      stored.added += await this.put(hashOf(piece), piece);
      stored.part.index.push(hashOf(piece).toString('hex'));
    }
    return stored;
  }

  async hashesOf(parts: readonly StoredPart[]): Promise<Buffer> {
    const pieces: Buffer[] = [];
    for (const name of parts.flatMap(({ index }) => index)) pieces.push((await this.#chunks.get(name)).bytes);
    return Buffer.concat(pieces);
  }

  /** The chunks of a snapshot that the next may refer to without sending them. */
  async lend({ parts }: StoredSnapshot): Promise<Buffer> {
    const hashes = await this.#pin(parts);
    const present: Buffer[] = [];
    const check = async (hash: Buffer) => (await this.#chunks.has(hash.toString('hex'))) && present.push(hash);
    await eachAtOnce(eachHash(hashes), 64, check);
    return Buffer.concat(present);
  }

  /** In order, and each checked against its hash. */
  async *read(parts: readonly StoredPart[]): AsyncGenerator<{ bytes: Buffer; packed: Buffer }> {
    yield* readAhead(eachHash(await this.hashesOf(parts)), AT_ONCE, (hash) => this.#chunks.get(hash.toString('hex')));
  }

  /** Has the notes, and a snapshot that is about to be the only copy, outlast a loss of power. */
  async flush({ parts }: Pick<StoredSnapshot, 'parts'> = { parts: [] }): Promise<void> {
    const notes = (await namesIn(this.#folder)).filter((name) => name.endsWith('.json'));
    const names = [...eachHash(await this.hashesOf(parts))].map((hash) => hash.toString('hex'));
    const paths = [...new Set([...names, ...parts.flatMap(({ index }) => index)])].map((it) => this.#chunks.pathOf(it));
    await eachAtOnce([...paths, ...notes.map((name) => join(this.#folder, name))], AT_ONCE, flush);
    const folders = new Set([...paths.map(dirname), this.#chunks.folder, this.#folder, dirname(this.#folder)]);
    // Not every filesystem can flush a folder.
    await eachAtOnce(folders, AT_ONCE, (folder) => flush(folder).catch(() => {}));
  }

  /** What its chunks take, each counted once. Other albums may share them. */
  async size(budgetMs: number): Promise<{ bytes: number; complete: boolean }> {
    const [deadline, counted, size] = [performance.now() + budgetMs, new Set<string>(), { bytes: 0, complete: true }];
    const count = async (hash: Buffer): Promise<void> => {
      const name = hash.toString('hex');
      size.complete &&= performance.now() < deadline;
      if (!size.complete || counted.has(name)) return;
      counted.add(name);
      const { size: bytes } = await stat(this.#chunks.pathOf(name));
      size.bytes += bytes;
    };
    try {
      for (const { parts } of [...(await this.list()), ...snapshotsIn(await this.pending())])
        if (size.complete) await eachAtOnce(eachHash(await this.hashesOf(parts)), 64, count);
    } catch {
      size.complete = false;
    }
    return size;
  }

  /** Without the key's lock, they may be another process's work in progress. */
  async hasLeftovers(): Promise<boolean> {
    const names = await unlessMissing(readdir(this.#folder), undefined);
    return names !== undefined && (names.length === 0 || names.some(isLeftover));
  }

  /** Ends the work in progress, a dead process's too. Resolves to whether it is there and empty. */
  async tidy(): Promise<boolean> {
    this.#pins = undefined;
    // One that is not there may be on a disk that this host lacks.
    const names = await unlessMissing(readdir(this.#folder), undefined);
    for (const name of names?.filter(isLeftover) ?? []) await removeFile(join(this.#folder, name));
    return names?.every(isLeftover) === true;
  }

  /** Its chunks stay until a sweep. */
  erase(): Promise<void> {
    return rm(this.#folder, { recursive: true, force: true });
  }

  #draft(): string {
    return join(this.#folder, randomId() + DRAFT);
  }

  #pinsPath(): Promise<string> {
    this.#pins ??= this.make().then(() => join(this.#folder, randomId() + PINS));
    return this.#pins;
  }

  /** For chunks that another note or pin keeps until this has resolved. Gives those that the parts list. */
  async #pin(parts: readonly StoredPart[]): Promise<Buffer> {
    const hashes = await this.hashesOf(parts);
    const all = Buffer.concat([Buffer.from(parts.flatMap(({ index }) => index).join(''), 'hex'), hashes]);
    await appendFile(await this.#pinsPath(), all);
    const doomed = await namesIn(this.#chunks.doomed);
    if (doomed.length === 0) return hashes;
    const needed = new Set([...eachHash(all)].map((hash) => hash.toString('hex')));
    for (const name of doomed) if (needed.has(name.slice(0, 2 * HASH_BYTES))) await this.#chunks.revive(name);
    return hashes;
  }

  async #write(name: string, note: object, snapshots: readonly StoredSnapshot[]): Promise<void> {
    await this.#pin(snapshots.flatMap(({ parts }) => parts));
    await writeDocument(join(this.#folder, name), this.#draft(), note);
  }

  /** A disk that ran full would harm every sandbox on it. */
  async #keepReserve(): Promise<void> {
    this.#unchecked = 0;
    const { bavail, blocks, bsize } = await statfs(this.#folder);
    const reserve = Math.min(2048 * MEBIBYTE, 0.05 * blocks * bsize);
    if (bavail * bsize < reserve) throw new Error(`the disk is full, but for a reserve of ${formatBytes(reserve)}`);
  }
}
