import { readdirSync, readFileSync } from 'node:fs';
import { lstat, mkdir, symlink } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { codeOf } from '../contract/errors.js';
import type { Spec } from '../contract/spec.js';
import type { DataLocation, SpareBinding, SpareId, StoreSpares } from '../contract/store.js';
import { keyId } from '../policy/identity.js';
import type { DataFolders } from './data.js';
import { decodeDocument, namesIn, removeFile, unlessMissing, writeDocument } from './files.js';
import type { Trash } from './trash.js';

/** The trash names its folders for a key, and a spare has none. */
const NO_KEY = '0'.repeat(32);

export interface SpareParts {
  root: string;
  data: DataFolders;
  trash: Trash;
  /** An unused path on the same disk. */
  draft(signal: AbortSignal): Promise<string>;
}

/** The pool's part of the state directory: each spare's data folder, and which key has taken which spare. */
export class Spares implements StoreSpares {
  readonly #parts: SpareParts;
  readonly #folders: string;
  readonly #bindings: string;

  constructor(parts: SpareParts) {
    this.#parts = parts;
    this.#folders = join(parts.root, 'spares');
    this.#bindings = join(parts.root, 'taken');
  }

  /** A spare in memory has a folder too: that is how a sweep knows that there are spares to ask the engine about. */
  async prepare(spare: SpareId, workspace: Spec['workspace'], signal: AbortSignal): Promise<DataLocation | undefined> {
    const { data, draft } = this.#parts;
    await mkdir(this.#folders, { recursive: true, mode: 0o700 });
    const location = await data.prepareAt(this.#pathOf(spare), await draft(signal));
    return workspace === 'disk' ? location : undefined;
  }

  async list(): Promise<SpareId[]> {
    return (await namesIn(this.#folders)).flatMap((name) => {
      const [maker, creation] = name.split('.');
      return maker && creation ? [{ maker, creation }] : [];
    });
  }

  async bind(binding: SpareBinding, signal: AbortSignal): Promise<void> {
    const [draft] = await Promise.all([
      this.#parts.draft(signal),
      mkdir(this.#bindings, { recursive: true, mode: 0o700 }),
    ]);
    await writeDocument(join(this.#bindings, `${keyId(binding.key)}.${binding.creation}`), draft, binding);
  }

  bindings(passes: (id: string, creation: string) => boolean): SpareBinding[] {
    return readOrNothing(() => readdirSync(this.#bindings)).flatMap((file) => {
      const [id = '', creation = ''] = file.split('.');
      if (!passes(id, creation)) return [];
      return readOrNothing(() => {
        const stored = decodeDocument(readFileSync(join(this.#bindings, file), 'utf8'));
        const { key, name } = typeof stored === 'object' ? stored : ({} as Record<string, unknown>);
        return typeof key === 'string' && typeof name === 'string' ? [{ key, name, creation }] : [];
      });
    });
  }

  async giveData(spare: SpareId, id: string): Promise<void> {
    await this.#parts.data.moveIn(this.#pathOf(spare), id);
    await this.linkData(spare, id);
  }

  /** A container that starts again looks for its folders where they were when it was created. */
  async linkData(spare: SpareId, id: string): Promise<void> {
    await mkdir(this.#folders, { recursive: true, mode: 0o700 });
    await symlink(relative(this.#folders, this.#parts.data.sourceOf(id)), this.#pathOf(spare)).catch((error) => {
      if (codeOf(error) !== 'EEXIST') throw error;
    });
  }

  async dropData(spare: SpareId, signal: AbortSignal): Promise<void> {
    const path = this.#pathOf(spare);
    const found = await unlessMissing(lstat(path), undefined);
    if (!found?.isDirectory()) return removeFile(path);
    await unlessMissing(this.#parts.trash.discard(path, NO_KEY, {}, signal), undefined);
  }

  unbind({ key, creation }: SpareBinding): Promise<void> {
    return removeFile(join(this.#bindings, `${keyId(key)}.${creation}`));
  }

  #pathOf({ maker, creation }: SpareId): string {
    return join(this.#folders, `${maker}.${creation}`);
  }
}

function readOrNothing<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return [];
    throw error;
  }
}
