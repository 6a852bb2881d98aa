// A large fork's folders lie over a base, which is the unpacked snapshot that it shares with other forks.
import { existsSync } from 'node:fs';
import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import type { DataLocation, Scrub } from '../contract/store.js';
import { deleteFolder } from './delete-folder.js';
import { namesIn, readDocument, removeFile, unlessMissing, writeDocument } from './files.js';

/** In a key's data: the note that names its base, and the folder that the kernel works in. */
const LAYERS = 'layers.json';
export const LAYER_WORK = 'work';
const DRAFT = '.draft';
const NAME = /^[0-9a-f]{32}$/;

export interface Layers {
  /** It has a folder for each target, named for its position. */
  base: string;
  targets: string[];
}

/** Storage whose folders hold only what differs from a base. Only the Docker backend makes and mounts it. */
export type LayeredLocation = DataLocation & { layers?: Layers };

async function noteIn(source: string): Promise<{ name: string; targets: string[] } | undefined> {
  const note = await readDocument(join(source, LAYERS));
  const { name, targets } = typeof note === 'object' ? note : ({} as Record<string, unknown>);
  return NAME.test(String(name)) && Array.isArray(targets)
    ? { name: String(name), targets: targets.map(String) }
    : undefined;
}

/** Ours begin with hex digits. A file manager may have left others. */
const pathsIn = async (folder: string): Promise<string[]> =>
  (await namesIn(folder)).filter((name) => /^[0-9a-f]{12}/.test(name)).map((name) => join(folder, name));

/** A base's name is also that of its lock, which is held to make one, to give one to a key, and to delete one. */
export class Bases {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  async layersOf(source: string): Promise<{ layers?: Layers }> {
    const note = await noteIn(source);
    return note ? { layers: { base: this.#pathOf(note.name), targets: note.targets } } : {};
  }

  give(source: string, name: string, targets: readonly string[]): Promise<void> {
    return writeDocument(join(source, LAYERS), join(source, LAYERS + DRAFT), { name, targets });
  }

  takeBack(source: string): Promise<void> {
    return removeFile(join(source, LAYERS));
  }

  /** False if it is not there, and `fill` can't make it. */
  async ensure(
    name: string,
    fill: (draft: string) => Promise<boolean>,
    scrub: Scrub,
    signal: AbortSignal,
  ): Promise<boolean> {
    const [path, draft] = [this.#pathOf(name), this.#pathOf(name) + DRAFT];
    if (existsSync(path)) return true;
    await deleteFolder(draft, scrub, signal);
    await mkdir(draft, { recursive: true, mode: 0o700 });
    try {
      const isFilled = await fill(draft);
      if (isFilled) await rename(draft, path);
      return isFilled;
    } finally {
      await deleteFolder(draft, scrub, signal).catch(() => {});
    }
  }

  /** Those that no data names, in the trash or out of it. None, while a note that can't be read may name any. */
  async unused(): Promise<string[]> {
    const names = (await namesIn(this.#pathOf(''))).map((name) => name.replace(DRAFT, ''));
    const unused = new Set(names.filter((name) => NAME.test(name)));
    const inFolders = async (): Promise<string[]> =>
      (await Promise.all((await pathsIn(join(this.#root, 'folders'))).map(pathsIn))).flat();
    const inTrash = () => pathsIn(join(this.#root, 'trash'));
    // Twice over, since data may move from one to the other meanwhile.
    for (const list of [inFolders, inTrash, inFolders, inTrash]) {
      for (const source of unused.size > 0 ? await list() : []) {
        const note = await readDocument(join(source, LAYERS));
        if (note === 'damaged' || note === 'newer') return [];
        if (note !== 'missing') unused.delete(String(note.name));
      }
    }
    return [...unused];
  }

  async delete(name: string, scrub: Scrub, signal: AbortSignal): Promise<void> {
    const draft = this.#pathOf(name) + DRAFT;
    await deleteFolder(draft, scrub, signal);
    // Renamed first, so that no fork gets half of one.
    await unlessMissing(rename(this.#pathOf(name), draft), undefined);
    await deleteFolder(draft, scrub, signal);
  }

  #pathOf(name: string): string {
    return join(this.#root, 'bases', name);
  }
}
