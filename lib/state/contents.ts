// What a key's data folder holds of the user's.
import type { Dirent } from 'node:fs';
import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../contract/errors.js';
import type { DataContents } from '../contract/store.js';
import { isDataFolderName } from '../policy/layout.js';
import { namesIn } from './files.js';
import { MARK, markOf } from './marks.js';
import { holdsOnlyFolders, isUntouched, readSeeds, SEEDS, SEEDS_DRAFT } from './seeds.js';
import { PENDING_NOTE, PENDING_TREE, SNAPSHOTS, treesOf } from './snapshots/old-trees.js';

/** The trash's own note, in each folder that it holds. */
export const ARRIVAL = 'arrival.json';
/** In a new data folder: what is to become of the one that it replaces. */
export const RENEWAL = 'renewal.json';
export const OWN_FILES = ['token', ARRIVAL, RENEWAL, SEEDS, SEEDS_DRAFT];

/** Whether the data holds nothing of the user's: no more than our own folders and notes, and the image's files. */
export async function isEmptyData(source: string): Promise<boolean> {
  // Anything else is someone's doing, a link in place of a folder included.
  const isOurs = (entry: Dirent): boolean =>
    entry.isDirectory() ? isDataFolderName(entry.name) : OWN_FILES.includes(entry.name);
  try {
    const [self, entries] = await Promise.all([lstat(source), readdir(source, { withFileTypes: true })]);
    if (!self.isDirectory() || !entries.every(isOurs)) return false;
    const seals = entries.some(({ name }) => name === SEEDS) ? await readSeeds(source) : {};
    // The workspace first: it is the likeliest to have changed.
    const folders = entries.map(({ name }) => name).filter(isDataFolderName);
    for (const name of folders.sort().reverse()) {
      if (!(await isUntouched(join(source, name), seals[name] ?? []))) return false;
    }
    return true;
  } catch (error) {
    return codeOf(error) === 'ENOENT';
  }
}

/** Every snapshot of 0.2.0 has these parts, with our own files in them. */
const NEVER_EMPTY = ['root', 'shells'];

/** A host that takes a snapshot each turn leaves data that is not empty, though the user wrote nothing. */
async function isBareData(source: string): Promise<boolean> {
  const seals = await readSeeds(source);
  const areBare = async (parent: string, skipped: readonly string[]): Promise<boolean> => {
    for (const name of (await namesIn(parent)).filter((found) => !skipped.includes(found))) {
      const path = join(parent, name);
      if (!(await lstat(path)).isDirectory()) return false;
      const untouched = await isUntouched(path, seals[name] ?? []);
      // A host that is not root can't read all that an image put in the home. The workspace then decides.
      const isClosedHome = name.startsWith('home') && (untouched === undefined || seals[name]?.length === 0);
      if (!untouched && !isClosedHome && !(await holdsOnlyFolders(path))) return false;
    }
    return true;
  };
  if ((await markOf(source)).mark?.hasWork) return false;
  if (!(await areBare(source, [...OWN_FILES, MARK, SNAPSHOTS, PENDING_TREE, PENDING_NOTE]))) return false;
  const snapshots = (await namesIn(treesOf(source))).map((name) => join(treesOf(source), name));
  for (const tree of [join(source, PENDING_TREE), ...snapshots]) {
    if (!(await areBare(tree, NEVER_EMPTY))) return false;
  }
  return true;
}

export async function contentsOf(source: string): Promise<DataContents> {
  const empty = await isEmptyData(source);
  return { empty, bare: empty || (await isBareData(source).catch(() => false)) };
}
