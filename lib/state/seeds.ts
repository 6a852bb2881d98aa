import { createHash } from 'node:crypto';
import { lstat, opendir, readlink } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../contract/errors.js';
import { isRecord } from '../options/schema.js';
import { readDocument, writeDocument } from './files.js';

/** In a key's data, out of the sandbox's reach: which of its folders have been given an image's files, their seed. */
export const SEEDS = 'seeds.json';
export const SEEDS_DRAFT = 'seeds.draft';

/** In a folder: the next container to start is to write the seed, and removes this when it has. */
export const PENDING = '.sandkeeper-seed';
/** In a folder: a seed that is being written. */
export const DRAFT = '.sandkeeper-seed.draft';

const STAT_AT_ONCE = 64;

/** An entry of a tree, as far as a change to it counts. Owners and modes don't: engines and hosts change those. */
export type Outline = { path: string } & (
  | { kind: 'directory' | 'other' }
  | { kind: 'link'; target: string }
  | { kind: 'file'; size: number; modified: number }
);

/** A tree as it was seeded: a count and a hash for each depth, so that a comparison can stop at the first that differs. */
export type Seal = { count: number; hash: string }[];

function sealLevel(entries: readonly Outline[]): Seal[number] {
  const lines = entries.map((entry) => {
    const file = entry.kind === 'file' && [entry.size, entry.modified];
    return JSON.stringify([entry.path, entry.kind, file, entry.kind === 'link' && entry.target]);
  });
  return { count: lines.length, hash: createHash('sha256').update(lines.sort().join('\n')).digest('hex') };
}

export function sealOf(entries: readonly Outline[]): Seal {
  const levels: Outline[][] = [];
  for (const entry of entries) {
    const depth = entry.path.split('/').length - 1;
    levels[depth] = [...(levels[depth] ?? []), entry];
  }
  return Array.from(levels, (level = []) => sealLevel(level));
}

async function outlineOf(root: string, path: string): Promise<Outline> {
  const stats = await lstat(join(root, path));
  if (stats.isFile()) return { path, kind: 'file', size: stats.size, modified: Math.floor(stats.mtimeMs / 1000) };
  if (stats.isSymbolicLink()) return { path, kind: 'link', target: await readlink(join(root, path)) };
  return { path, kind: stats.isDirectory() ? 'directory' : 'other' };
}

/** Undefined if there are more than `most`: the sandbox may have made millions. */
async function readLevel(root: string, parents: readonly Outline[], most: number): Promise<Outline[] | undefined> {
  const paths: string[] = [];
  for (const parent of parents.filter(({ kind }) => kind === 'directory')) {
    for await (const { name } of await opendir(join(root, parent.path))) {
      const path = join(parent.path, name);
      if (path !== PENDING && path !== DRAFT && paths.push(path) > most) return undefined;
    }
  }
  const level: Outline[] = [];
  for (let start = 0; start < paths.length; start += STAT_AT_ONCE) {
    level.push(...(await Promise.all(paths.slice(start, start + STAT_AT_ONCE).map((path) => outlineOf(root, path)))));
  }
  return level;
}

const TOP: readonly Outline[] = [{ path: '', kind: 'directory' }];
const MOST_SEALED = 200_000;

/** Undefined for a tree that this user can't read, or that is too large to compare later. */
export async function sealFolder(root: string): Promise<Seal | undefined> {
  const seal: Seal = [];
  for (let parents = TOP, left = MOST_SEALED; ; left -= parents.length) {
    const level = await readLevel(root, parents, left).catch(() => undefined);
    if (!level?.length) return level && seal;
    seal.push(sealLevel(level));
    parents = level;
  }
}

/** Whether a folder holds nothing, or nothing but its seed as it was. Undefined if it is so as far as it can be read. */
export async function isUntouched(root: string, seal: Seal): Promise<boolean | undefined> {
  try {
    for (let parents = TOP, depth = 0; ; depth++) {
      const level = await readLevel(root, parents, seal[depth]?.count ?? 0);
      if (!level?.length) return level !== undefined && (depth === 0 || depth === seal.length);
      if (sealLevel(level).hash !== seal[depth]?.hash) return false;
      parents = level;
    }
  } catch (error) {
    if (codeOf(error) === 'EACCES') return undefined;
    return codeOf(error) === 'ENOENT' && (error as NodeJS.ErrnoException).path === root;
  }
}

const MOST_BARE_FOLDERS = 64;

/** As an engine leaves them on the way to a mount. */
export async function holdsOnlyFolders(root: string): Promise<boolean> {
  for (let parents = TOP, left = MOST_BARE_FOLDERS; parents.length > 0; left -= parents.length) {
    const level = await readLevel(root, parents, left);
    if (!level?.every(({ kind }) => kind === 'directory')) return false;
    parents = level;
  }
  return true;
}

const isSeal = (value: unknown): value is Seal =>
  Array.isArray(value) && value.every((level) => isRecord(level) && typeof level.count === 'number');

/** The seal of each folder that has been seeded. It is empty where the seed can't be told from the user's files. */
export async function readSeeds(source: string): Promise<Record<string, Seal>> {
  const note = await readDocument(join(source, SEEDS));
  const folders = typeof note === 'object' && isRecord(note.folders) ? note.folders : {};
  return Object.fromEntries(Object.entries(folders).map(([name, seal]) => [name, isSeal(seal) ? seal : []]));
}

/** Called under the key's lock. */
export function writeSeeds(source: string, folders: Readonly<Record<string, Seal>>): Promise<void> {
  return writeDocument(join(source, SEEDS), join(source, SEEDS_DRAFT), { folders });
}
