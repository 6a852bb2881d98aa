import { type Dirent, existsSync, realpathSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { messageOf, SandboxError } from '../errors.js';
import { DATA_FOLDER_NAMES } from '../policy/layout.js';
import { unlessMissing } from '../state/files.js';
import { measureDiskUse } from './disk-use.js';
import { formatAge } from './units.js';

/** A task's id may hold slashes, and then its folder is that many levels down. */
const MAX_TASK_DEPTH = 6;

export interface FolderRow {
  path: string;
  task: string;
  /** Since anything in it was last written. */
  ageMs: number;
  bytes: number;
  /** False if part of it was too deep, closed to this user or not reached in time. */
  complete: boolean;
  action: 'keep' | 'trash' | 'trashed' | 'failed';
  reason: string;
}

/** Something that uses paths of the host: a container, or the configuration. */
export interface Mounter {
  name: string;
  sources: readonly string[];
}

interface Found {
  path: string;
  /** Why it is not hermes' to clean. */
  doubt?: string;
}

const isDataFolder = ({ name }: Dirent): boolean => DATA_FOLDER_NAMES.some((known) => known === name);
const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(folder.replace(/\/?$/, '/'));

/** The folders and links in a folder. Plain files say nothing of whose it is. */
async function branchesOf(path: string): Promise<Dirent[]> {
  const entries = await unlessMissing(readdir(path, { withFileTypes: true }), []);
  return entries.filter((entry) => !entry.isFile()).sort((a, b) => (a.name < b.name ? -1 : 1));
}

async function explore(parent: string, entry: Dirent, depth: number): Promise<Found[]> {
  const path = join(parent, entry.name);
  if (!entry.isDirectory()) return [{ path, doubt: 'it is a link, which hermes never makes' }];
  const branches = await branchesOf(path).catch(() => undefined);
  if (!branches) return [{ path, doubt: 'this user may not look into it' }];
  const data = branches.filter(isDataFolder);
  const others = branches.filter((branch) => !isDataFolder(branch));
  if (data.some((branch) => !branch.isDirectory())) return [{ path, doubt: 'its home or workspace is a link' }];
  // With a mount on /workspace hermes makes only `home`. Further down, one such name alone may be chance.
  if (others.length === 0 && data.length >= Math.min(depth, 2)) return [{ path }];
  const nested: Found[] = [];
  for (const branch of depth < MAX_TASK_DEPTH ? others : []) nested.push(...(await explore(path, branch, depth + 1)));
  const tasks = nested.filter(({ doubt }) => doubt === undefined);
  if (tasks.length > 0 && data.length === 0) return tasks;
  return [{ path, doubt: "it is not laid out as one of hermes' tasks" }, ...tasks];
}

function realOrSame(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

/** Returns a function that names who mounts a task's folder, a part of it, or a folder around it. */
function mountFinder(mounters: readonly Mounter[]): (folder: Pick<FolderRow, 'path' | 'task'>) => string | undefined {
  const mounts = mounters.flatMap(({ name, sources }) =>
    sources.map((source) => ({ name, source: realOrSame(source), isForeign: !existsSync(source) })),
  );
  return ({ path, task }) => {
    const real = realOrSame(path);
    return mounts.find(({ source, isForeign }) => {
      // An engine in a virtual machine, or outside our own container, knows the same folder by another path.
      if (isForeign && `${source}/`.includes(`/docker/${task}/`)) return true;
      return isWithin(source, real) || isWithin(real, source);
    })?.name;
  };
}

/** The task folders under `<sandbox_dir>/docker`, each with what should become of it. */
export async function judgeFolders(root: string, mounters: readonly Mounter[], dataMs: number): Promise<FolderRow[]> {
  const entries = await branchesOf(root).catch((error: unknown) => {
    throw new SandboxError('FILE_ERROR', `Could not read ${root} (${messageOf(error)}). Check sandbox_dir.`);
  });
  const mounterOf = mountFinder(mounters);
  const rows: FolderRow[] = [];
  for (const entry of entries) {
    for (const { path, doubt } of await explore(root, entry, 1)) {
      const task = relative(root, path);
      const mounter = mounterOf({ path, task });
      const spared = doubt ?? (mounter && `mounted by ${mounter}`);
      // A folder that may go is searched to the end for a recent file, however long that takes.
      const { bytes, modifiedAt, complete } = await measureDiskUse(path, spared ? undefined : Infinity);
      const ageMs = modifiedAt > 0 ? Math.max(Date.now() - modifiedAt, 0) : 0;
      const kept = spared ?? (ageMs < dataMs ? 'too recent for --trash-after' : undefined);
      rows.push({
        ...{ path, task, ageMs: Math.round(ageMs), bytes, complete },
        action: kept === undefined ? 'trash' : 'keep',
        reason: kept ?? `untouched for ${formatAge(dataMs)}${complete ? '' : ', as far as it can be read'}`,
      });
    }
  }
  return rows;
}

/** Measuring takes a while, and hermes may have gone back to a task meanwhile. */
export function spareMounted(rows: readonly FolderRow[], mounters: readonly Mounter[]): void {
  const mounterOf = mountFinder(mounters);
  for (const row of rows) {
    const mounter = row.action === 'trash' && mounterOf(row);
    if (mounter) Object.assign(row, { action: 'keep', reason: `mounted by ${mounter}` });
  }
}
