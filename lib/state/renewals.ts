import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ReplacedStorage, SnapshotMark } from '../contract/store.js';
import { isRecord } from '../options/schema.js';
import { readMark } from '../policy/record.js';
import { RENEWAL } from './contents.js';
import type { DataFolders } from './data.js';
import { decodeDocument, encodeDocument, namesIn } from './files.js';
import { MARK } from './marks.js';
import { flush } from './snapshots/chunk-files.js';
import { SNAPSHOTS } from './snapshots/old-trees.js';

export interface RenewalParts {
  root: string;
  data: DataFolders;
  /** An unused path on the same disk. */
  draft(signal: AbortSignal): Promise<string>;
  /** Gives its place in the trash. What is doomed can't be restored. */
  trashData(id: string, isDoomed: boolean): string | undefined;
}

/** Swaps a key's data folder for a new one. From the moment that the new one is in `incoming/`, the swap is decided. */
export class Renewals {
  readonly #parts: RenewalParts;

  constructor(parts: RenewalParts) {
    this.#parts = parts;
  }

  async begin(id: string, mark: SnapshotMark, replaced: ReplacedStorage, signal: AbortSignal): Promise<void> {
    const { data, draft } = this.#parts;
    const { source } = await data.prepareAt(await draft(signal), await draft(signal));
    try {
      await writeFile(join(source, MARK), encodeDocument(mark));
      await flush(join(source, MARK));
      await writeFile(join(source, RENEWAL), encodeDocument({ replaced }));
      await mkdir(this.#incomingOf(''), { recursive: true, mode: 0o700 });
      await rename(source, this.#incomingOf(id));
    } finally {
      await rm(source, { recursive: true, force: true });
    }
  }

  /** Whoever gets the key's lock calls this, in case the last died. Gives the place of the old data, if that is to be deleted. */
  finish(id: string): string | undefined {
    const [incoming, source] = [this.#incomingOf(id), this.#parts.data.sourceOf(id)];
    if (!existsSync(incoming)) return undefined;
    // A swap that 0.2.0 began has no note.
    const note = existsSync(join(incoming, RENEWAL)) && decodeDocument(readFileSync(join(incoming, RENEWAL), 'utf8'));
    const replaced = isRecord(note) ? note.replaced : undefined;
    if (existsSync(source)) {
      const [from, to] = [join(source, SNAPSHOTS), join(incoming, SNAPSHOTS)];
      if (existsSync(from) && !existsSync(to)) renameSync(from, to);
      const mark = readMark(isRecord(replaced) && replaced.mark);
      if (mark) writeFileSync(join(source, MARK), encodeDocument(mark));
      else if (replaced) rmSync(join(source, MARK), { force: true });
    }
    const location = this.#parts.trashData(id, replaced === 'delete');
    this.#parts.data.links.moveIn(incoming, id);
    rmSync(join(this.#parts.data.sourceOf(id), RENEWAL), { force: true });
    return replaced === 'delete' ? location : undefined;
  }

  /** The keys that are in the middle of one. */
  ids(): Promise<string[]> {
    return namesIn(this.#incomingOf(''));
  }

  /** Where the key's data is, or is about to be. */
  sourceOf(id: string): string {
    return existsSync(this.#incomingOf(id)) ? this.#incomingOf(id) : this.#parts.data.sourceOf(id);
  }

  #incomingOf(id: string): string {
    return join(this.#parts.root, 'incoming', id);
  }
}
