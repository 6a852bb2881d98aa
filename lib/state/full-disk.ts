import { statfs } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { messageOf, SandboxError } from '../contract/errors.js';
import { type DiskUse, formatDiskUse, measureDiskUse } from '../host/disk-use.js';
import { ARRIVAL } from './contents.js';
import { DataLinks } from './data-links.js';
import { isDiskFull, namesIn, readDocument } from './files.js';

/** stop() may be waiting for the answer. */
const MEASURE_MS = 1000;
const MEASURE_FOLDER_MS = 250;
const MOST_NAMED = 3;

interface Folder {
  /** The profile's folder. */
  root: string;
  path: string;
  isTrash: boolean;
  use: DiskUse;
}

/** Whether this is the store's error for a full disk. */
export const isFullDiskError = (error: unknown): boolean => error instanceof SandboxError && isDiskFull(error.cause);

/** Every profile shares the disk. A folder with too many files to count comes first. */
async function largestFolders(stateDir: string): Promise<Folder[]> {
  const deadline = performance.now() + MEASURE_MS;
  const folders: Folder[] = [];
  for (const profile of await namesIn(join(stateDir, 'profiles'))) {
    const root = join(stateDir, 'profiles', profile);
    for (const kind of ['trash', 'data']) {
      for (const name of await namesIn(join(root, kind)).catch(() => [])) {
        if (performance.now() > deadline) break;
        const path = new DataLinks(root).follow(join(root, kind, name));
        folders.push({ root, path, isTrash: kind === 'trash', use: await measureDiskUse(path, MEASURE_FOLDER_MS) });
      }
    }
  }
  const disk = await statfs(stateDir);
  const measure = disk.files > 0 && disk.ffree === 0 ? 'files' : 'bytes';
  const order = ({ use: a }: Folder, { use: b }: Folder): number =>
    Number(b.timedOut) - Number(a.timedOut) || b[measure] - a[measure];
  return folders.sort(order).slice(0, MOST_NAMED);
}

async function quotedField(path: string, field: string): Promise<string | undefined> {
  const document = await readDocument(path);
  return typeof document === 'object' ? JSON.stringify(document[field]) : undefined;
}

async function describe({ root, path, isTrash, use }: Folder, ownRoot: string | undefined): Promise<string> {
  const record = join(root, 'records', `${basename(path).split('.')[0]}.json`);
  const key = (await quotedField(record, 'key')) ?? (await quotedField(join(path, ARRIVAL), 'key'));
  const profile = root !== ownRoot && (await quotedField(join(root, 'profile.json'), 'name'));
  const whose = key ? `the ${isTrash ? 'trash' : 'data'} of ${key}` : path;
  return `${whose}${profile ? ` in the profile ${profile}` : ''} (${formatDiskUse(use)} in ${use.files} files)`;
}

/** Says who holds the space, and how to free it. `ownRoot` is this profile's folder. */
export async function fullDiskError(
  stateDir: string,
  ownRoot: string | undefined,
  cause: unknown,
): Promise<SandboxError> {
  const holders = await largestFolders(ownRoot ? dirname(dirname(ownRoot)) : stateDir)
    .then((folders) => Promise.all(folders.map((folder) => describe(folder, ownRoot))))
    .catch(() => []);
  const advice =
    holders.length === 0
      ? 'free some space, or choose another stateDir.'
      : `the most is held by ${holders.join(', ')}. To delete a key's trash for good, call supervisor.emptyTrash(key) or run \`sandkeeper empty-trash KEY\`; to delete its data, reset it first. Or free other space there.`;
  const message = `Could not use the state directory ${stateDir} (${messageOf(cause)}). Its disk is full: ${advice}`;
  return new SandboxError('FILE_ERROR', message, { cause });
}
