import { randomBytes } from 'node:crypto';
import { chmodSync, lstatSync, mkdirSync, renameSync, type Stats, statSync, unlinkSync, utimesSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { openStream } from '../../host/subprocess.js';
import { DISCARD_DOWNLOAD } from '../scripts.generated.js';
import { type Copy, pacer } from './copy.js';
import { fromBytes, raw, toBytes } from './entry.js';
import { shown } from './failures.js';

export interface Attributes {
  mode: number;
  mtime: Date;
}

/** By path below the tree, which is '' for the tree itself. A folder comes before what it holds. */
export type Folders = Map<string, Attributes>;

const look = (path: string): Stats | undefined => lstatSync(raw(path), { throwIfNoEntry: false });

function nearestThere(path: string): string {
  return statSync(path, { throwIfNoEntry: false }) ? path : nearestThere(dirname(path));
}

/**
 * Has `fill` make a file or a tree at a private path, and then moves that to `hostPath`.
 * The draft is deleted by a process of its own, which outlives a host that is killed.
 */
export async function throughDraft(
  copy: Copy,
  isTree: boolean,
  fill: (path: string) => Promise<Folders>,
): Promise<void> {
  const { hostPath, attempt, signal } = copy;
  const there = look(toBytes(hostPath));
  if (there && !isTree && there.isDirectory())
    throw attempt.failure('is-directory', 'that is a directory on the host. Name a file in it');
  // An earlier download may have left it.
  if (there?.isSymbolicLink())
    throw attempt.failure('exists', 'that is a link on the host, and none is followed. Name what it leads to');
  if (there && !there.isFile() && !there.isDirectory())
    throw attempt.failure('exists', 'that is a pipe, socket or device on the host. Use createReadStream()');
  if (there && isTree && !there.isDirectory())
    throw attempt.failure('not-directory', 'that is a file on the host. Name a folder');

  const parent = there?.isDirectory() ? hostPath : nearestThere(dirname(hostPath));
  const draft = join(parent, `.sandkeeper-${randomBytes(8).toString('hex')}`);
  const args = ['-c', DISCARD_DOWNLOAD, 'sandkeeper', draft];
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH ?? ''}` };
  const discarder = await openStream({ file: '/bin/sh', args, cwd: '/', env });
  try {
    mkdirSync(draft, 0o700);
    const item = toBytes(join(draft, 'item'));
    const folders = await fill(item);
    signal.throwIfAborted();
    mkdirSync(dirname(hostPath), { recursive: true });
    await moveIntoPlace(copy, item, folders);
  } finally {
    discarder.stdin.end();
    await discarder.closed;
  }
}

/** No link is followed and no folder is replaced, so a path that has been seen to be a folder stays one. */
async function moveIntoPlace({ hostPath, attempt }: Copy, item: string, folders: Folders): Promise<void> {
  const target = toBytes(hostPath);
  const pace = pacer();

  async function merge(path: string, isTrial: boolean): Promise<void> {
    await pace();
    const [isFolder, there] = [folders.has(path), look(target + path)];
    if (isFolder && there?.isDirectory()) {
      if (path && !isTrial && !(there.mode & 0o200)) chmodSync(raw(target + path), there.mode | 0o200);
      for (const name of await readdir(raw(item + path), 'latin1')) await merge(`${path}/${name}`, isTrial);
      if (!path && !isTrial) folders.delete(path);
    } else if (there && !there.isSymbolicLink() && isFolder !== there.isDirectory()) {
      const clash = `${shown(fromBytes(target + path))} is a ${isFolder ? 'file' : 'directory'} on the host`;
      throw attempt.failure(isFolder ? 'not-directory' : 'is-directory', `${clash}, and not in the sandbox. Move it`);
    } else if (!isTrial) {
      if (there && isFolder) unlinkSync(raw(target + path));
      renameSync(raw(item + path), raw(target + path));
    }
  }

  await merge('', true);
  await merge('', false);
  for (const [path, { mode, mtime }] of [...folders].reverse()) {
    await pace();
    // One that was there, and is another user's, keeps its own.
    if (process.geteuid?.() !== 0 && look(target + path)?.uid !== process.geteuid?.()) continue;
    utimesSync(raw(target + path), mtime, mtime);
    chmodSync(raw(target + path), mode & 0o1777);
  }
}
