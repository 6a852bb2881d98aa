import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { mkdir, rmdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { StoredSnapshot } from '../../contract/snapshots.js';
import type { Scrub } from '../../contract/store.js';
import type { DataFolders } from '../data.js';
import { deleteFolder } from '../delete-folder.js';
import { type Document, namesIn, randomId, readDocument, removeFile, writeDocument } from '../files.js';
import { PENDING_NOTE, PENDING_TREE, SNAPSHOTS, snapshotFile, treesOf } from './layout.js';

export interface SnapshotParts {
  root: string;
  data: DataFolders;
  /** An unused path on the same disk. */
  draft(signal: AbortSignal): Promise<string>;
  trashData(id: string): void;
}

const ID = /^[0-9a-f]{12}$/;

function toSnapshot(document: Document): StoredSnapshot | undefined {
  if (typeof document !== 'object') return undefined;
  const { id, name, createdAt, bytes, number, image, contents, leftOut } = document;
  const hasTexts = typeof id === 'string' && ID.test(id) && typeof image === 'string';
  const hasNumbers = typeof createdAt === 'number' && typeof bytes === 'number' && typeof number === 'number';
  if (!hasTexts || !hasNumbers) return undefined;
  return {
    id,
    name: typeof name === 'string' ? name : null,
    createdAt,
    bytes,
    number,
    image,
    contents,
    ...(Array.isArray(leftOut) && { leftOut: leftOut.map(String) }),
  };
}

/**
 * The snapshots of each key, which it knows by the key's id. One exists from the moment that its note does, and
 * whatever has no note is a leftover. All that changes anything is called under the key's lock.
 */
export class SnapshotFolders {
  readonly #parts: SnapshotParts;

  constructor(parts: SnapshotParts) {
    this.#parts = parts;
  }

  /** Oldest first. One whose note is damaged or of a newer format is not shown, and not touched. */
  async list(id: string): Promise<StoredSnapshot[]> {
    const moved = join(this.#incomingOf(id), SNAPSHOTS);
    const folder = existsSync(moved) ? moved : join(this.#sourceOf(id), SNAPSHOTS);
    const found: StoredSnapshot[] = [];
    for (const name of (await namesIn(folder)).filter((file) => file.endsWith('.json'))) {
      const snapshot = toSnapshot(await readDocument(join(folder, name)));
      if (snapshot && name === `${snapshot.id}.json`) found.push(snapshot);
    }
    return found.sort((a, b) => a.number - b.number);
  }

  async begin(id: string): Promise<string> {
    await mkdir(treesOf(this.#sourceOf(id)), { recursive: true });
    return randomId();
  }

  async commit(id: string, snapshot: StoredSnapshot, signal: AbortSignal): Promise<void> {
    const path = snapshotFile(this.#sourceOf(id), snapshot.id, 'json');
    await writeDocument(path, await this.#parts.draft(signal), snapshot);
  }

  drop(id: string, snapshot: StoredSnapshot): Promise<void> {
    return removeFile(snapshotFile(this.#sourceOf(id), snapshot.id, 'json'));
  }

  async stage(id: string, snapshot: StoredSnapshot, signal: AbortSignal): Promise<string> {
    const { data, draft } = this.#parts;
    const { source } = await data.prepareAt(
      snapshotFile(this.#sourceOf(id), randomId(), 'staged'),
      await draft(signal),
    );
    await writeDocument(join(source, PENDING_NOTE), await draft(signal), snapshot);
    return source;
  }

  give(staged: string, id: string): Promise<void> {
    return this.#parts.data.moveIn(staged, id);
  }

  beginSwap(staged: string, id: string): void {
    mkdirSync(join(this.#parts.root, 'incoming'), { recursive: true, mode: 0o700 });
    renameSync(staged, this.#incomingOf(id));
  }

  undoSwap(staged: string, id: string): void {
    renameSync(this.#incomingOf(id), staged);
  }

  /** Whoever gets the key's lock calls this, in case the last died. */
  finishSwap(id: string): void {
    const incoming = this.#incomingOf(id);
    if (!existsSync(incoming)) return;
    const source = this.#sourceOf(id);
    const [from, to] = [join(source, SNAPSHOTS), join(incoming, SNAPSHOTS)];
    if (existsSync(from) && !existsSync(to)) renameSync(from, to);
    this.#parts.trashData(id);
    renameSync(incoming, source);
  }

  /** The keys that are in the middle of a swap. */
  swapping(): Promise<string[]> {
    return namesIn(this.#incomingOf(''));
  }

  async pending(id: string): Promise<StoredSnapshot | undefined> {
    return toSnapshot(await readDocument(join(this.#sourceOf(id), PENDING_NOTE)));
  }

  dropPending(id: string): Promise<void> {
    return removeFile(join(this.#sourceOf(id), PENDING_NOTE));
  }

  async leftovers(id: string): Promise<string[]> {
    const source = this.#sourceOf(id);
    const incoming = existsSync(this.#incomingOf(id)) ? [this.#incomingOf(id)] : [];
    const inData = await namesIn(source);
    const isSpent = inData.includes(PENDING_TREE) && !inData.includes(PENDING_NOTE);
    const names = inData.includes(SNAPSHOTS) ? await namesIn(join(source, SNAPSHOTS)) : [];
    const noted = new Set(names.filter((name) => name.endsWith('.json')).map((name) => name.slice(0, -'.json'.length)));
    const files = names.filter((name) => {
      const [, snapshot = '', kind] = /^(\w+)\.(index|draft|staged)$/.exec(name) ?? [];
      return kind === 'index' ? !noted.has(snapshot) : kind !== undefined;
    });
    const trees = names.length > 0 ? await namesIn(treesOf(source)) : [];
    return [
      ...incoming,
      ...(isSpent ? [join(source, PENDING_TREE)] : []),
      ...files.map((name) => join(source, SNAPSHOTS, name)),
      ...trees.filter((name) => !noted.has(name)).map((name) => join(treesOf(source), name)),
    ];
  }

  async clearLeftovers(id: string, scrub: Scrub, signal: AbortSignal): Promise<void> {
    this.finishSwap(id);
    for (const path of await this.leftovers(id)) await deleteFolder(path, scrub, signal);
    // Data with no snapshot must be able to count as empty. rmdir refuses a folder that holds one.
    const source = this.#sourceOf(id);
    for (const folder of [treesOf(source), join(source, SNAPSHOTS)]) await rmdir(folder).catch(() => {});
  }

  #sourceOf(id: string): string {
    return this.#parts.data.pathOf(id);
  }

  #incomingOf(id: string): string {
    return join(this.#parts.root, 'incoming', id);
  }
}
