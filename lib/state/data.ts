import { mkdir, readFile, rename, rm, rmdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../contract/errors.js';
import type { DataLocation, Entry } from '../contract/store.js';
import { DATA_FOLDER_NAMES, isDataFolderName } from '../policy/layout.js';
import { Bases } from './bases.js';
import { contentsOf, isEmptyData, OWN_FILES } from './contents.js';
import { DataLinks } from './data-links.js';
import { isUnreadable, namesIn, randomId, unlessMissing } from './files.js';
import type { Install } from './install.js';
import { markOf } from './marks.js';

/** How much is found out about data: nothing, whether it is empty, or whether it is bare too. */
export type Depth = 'quick' | 'emptiness' | 'whole';

/** A folder for each key. The sandbox gets only the folders inside it, so it can't swap or rename them. */
export class DataFolders {
  readonly links: DataLinks;
  readonly bases: Bases;
  readonly #place: string | undefined;

  constructor({ root, place }: Install) {
    this.links = new DataLinks(root);
    this.bases = new Bases(root);
    this.#place = place;
  }

  /** Leads to the key's folder. Give the key one with `moveIn`, take it with `links.move`, and mount only `sourceOf`. */
  pathOf(id: string): string {
    return this.links.linkOf(id);
  }

  sourceOf(id: string): string {
    return this.links.follow(this.pathOf(id));
  }

  ids(): Promise<string[]> {
    return namesIn(this.pathOf(''));
  }

  /** To tell that data is empty may take a walk of all that the image seeded it with. */
  async describe(source: string, depth: Depth): Promise<Entry['data']> {
    const location = await this.#locate(source);
    if (!location) return undefined;
    if (depth === 'whole') return { ...location, ...(await contentsOf(location.source)) };
    return { ...location, empty: depth !== 'quick' && (await isEmptyData(location.source)) };
  }

  /** `draft` is an unused path on the same disk. */
  prepare(id: string, draft: string): Promise<DataLocation> {
    return this.#prepare(this.sourceOf(id), draft, async () => {
      await this.moveIn(draft, id);
      return this.sourceOf(id);
    });
  }

  /** The same for a folder that is no key's yet. */
  prepareAt(path: string, draft: string): Promise<DataLocation> {
    return this.#prepare(path, draft, () => rename(draft, path).then(() => path));
  }

  /** Fails if the key has data. */
  async moveIn(from: string, id: string): Promise<void> {
    this.links.moveIn(from, id);
  }

  /** `discard` takes data that holds the image's files, which may be deep, or only the sandbox's root's to delete. */
  async deleteIfEmpty(id: string, discard: (source: string) => Promise<void>): Promise<boolean> {
    const source = this.sourceOf(id);
    if (!(await isEmptyData(source))) return false;
    try {
      // rmdir refuses a folder that has gained a file since we looked.
      const folders = (await namesIn(source)).filter(isDataFolderName);
      for (const name of folders) await unlessMissing(rmdir(join(source, name)), undefined);
      for (const name of OWN_FILES) await rm(join(source, name), { force: true });
      await unlessMissing(rmdir(source), undefined);
      this.links.dropTraces(source);
      return true;
    } catch (error) {
      if (codeOf(error) !== 'ENOTEMPTY') throw error;
    }
    if (!(await isEmptyData(source))) return false;
    await discard(source);
    return true;
  }

  /** `putInPlace` moves the draft, and says where to. */
  async #prepare(path: string, draft: string, putInPlace: () => Promise<string>): Promise<DataLocation> {
    let location = await this.#locate(path);
    if (!location) {
      const token = randomId();
      await mkdir(draft, { mode: 0o700 });
      try {
        await writeFile(join(draft, 'token'), token);
        location = { token, source: await putInPlace(), place: this.#place };
      } finally {
        await rm(draft, { recursive: true, force: true });
      }
    }
    const { source } = location;
    await Promise.all(DATA_FOLDER_NAMES.map((name) => mkdir(join(source, name), { recursive: true })));
    return location;
  }

  async #locate(source: string): Promise<DataLocation | undefined> {
    const token = await unlessMissing(readFile(join(source, 'token'), 'utf8'), undefined).catch((error) => {
      if (isUnreadable(error)) return '';
      throw error;
    });
    if (token === undefined && !(await unlessMissing(stat(source), undefined))) return undefined;
    const soundToken = token && /^[0-9a-f]{12}$/.test(token) ? token : '';
    const [mark, layers] = await Promise.all([markOf(source), this.bases.layersOf(source)]);
    return { source, place: this.#place, token: soundToken, ...mark, ...layers };
  }
}
