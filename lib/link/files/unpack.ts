import * as fs from 'node:fs';
import { promisify } from 'node:util';
import { type Copy, pacer, treeLimits } from './copy.js';
import { type Entry, type EntryReader, fromBytes, raw, staysInside, typeOf } from './entry.js';
import { shown } from './failures.js';
import type { Folders } from './host-draft.js';
import { MAX_FOLDER_PATH_BYTES, MAX_FOLDERS } from './limits.js';
import { parentOf } from './links.js';

const BATCH_BYTES = 1024 * 1024;
const BATCH_CHUNKS = 256;

const [writev, writeRest] = [promisify(fs.writev), promisify(fs.writeFile)];

export interface Download extends Copy {
  /** Throws if this many more bytes would be too many. */
  checkRoom(bytes: number): void;
}

export interface Unpacked {
  folders: Folders;
  /** The folders that hold a link. */
  withLinks: Set<string>;
}

/** A time that no Date can hold becomes 1970. */
const timeOf = ({ mtimeMs }: Entry): Date => new Date(new Date(mtimeMs).getTime() || 0);

async function writeAll(descriptor: number, chunks: Buffer[], bytes: number): Promise<void> {
  const { bytesWritten } = await writev(descriptor, chunks);
  // A disk that fills up shows as a short write, and as an error only at the next.
  if (bytesWritten < bytes) await writeRest(descriptor, Buffer.concat(chunks).subarray(bytesWritten));
}

/** Makes a new file, never through a link, and with no setuid or setgid bit. */
export async function unpackFile(
  download: Download,
  path: string,
  chunks: AsyncIterable<Buffer>,
  entry: Entry,
): Promise<void> {
  const descriptor = fs.openSync(raw(path), 'wx', 0o600);
  let writing: Promise<void> | undefined;
  let [batch, bytes] = [[] as Buffer[], 0];
  try {
    for await (const chunk of chunks) {
      download.checkRoom(chunk.length);
      download.onMoved(chunk.length);
      bytes += chunk.length;
      if (batch.push(chunk) < BATCH_CHUNKS && bytes < BATCH_BYTES) continue;
      await writing;
      writing = writeAll(descriptor, batch, bytes);
      writing.catch(() => {});
      [batch, bytes] = [[], 0];
    }
    await writing;
    for (const chunk of batch) fs.writeFileSync(descriptor, chunk);
    fs.fchmodSync(descriptor, entry.mode & 0o777);
    fs.futimesSync(descriptor, timeOf(entry), timeOf(entry));
  } finally {
    await writing?.catch(() => {});
    fs.closeSync(descriptor);
  }
}

/**
 * Unpacks a tree that nothing vouches for into a new folder. Every entry is made anew, in a folder that this call
 * has made, and nothing is ever replaced. So no path leads through a link, even where the file system ignores case.
 */
export async function unpackTree(download: Download, root: string, top: Entry, reader: EntryReader): Promise<Unpacked> {
  const { attempt } = download;
  const [pace, admit] = [pacer(), treeLimits(attempt)];
  const folders: Folders = new Map();
  const withLinks = new Set<string>();
  let folderPathBytes = 0;

  function checked(path: string): string {
    if (staysInside(path) && folders.has(parentOf(path))) return path;
    throw attempt.malformed(`a name outside the tree, ${shown(fromBytes(path))}`);
  }

  function addFolder(entry: Entry): void {
    folderPathBytes += entry.path.length;
    if (folders.size === MAX_FOLDERS || folderPathBytes > MAX_FOLDER_PATH_BYTES)
      throw attempt.tooLarge(`over ${MAX_FOLDERS} folders, or ${MAX_FOLDER_PATH_BYTES / 2 ** 20} MiB of their paths`);
    fs.mkdirSync(raw(root + entry.path), 0o700);
    folders.set(entry.path, { mode: entry.mode, mtime: timeOf(entry) });
  }

  async function add(entry: Entry): Promise<void> {
    admit(entry);
    const [path, type, { link, size }] = [root + checked(entry.path), typeOf(entry.mode), entry];
    if (type === 'file' && !link) {
      download.checkRoom(size);
      return unpackFile(download, path, reader.contents(size), entry);
    }
    if (size > 0 || type === 'other' || link.includes('\0')) throw attempt.malformed('an unknown kind of entry');
    if (type === 'directory') return addFolder(entry);
    if (type === 'symlink') {
      withLinks.add(parentOf(entry.path));
      fs.symlinkSync(raw(link), raw(path));
      return fs.lutimesSync(raw(path), timeOf(entry), timeOf(entry));
    }
    const first = raw(root + checked(link));
    // Some systems would link to what a symbolic link leads to.
    if (!fs.lstatSync(first).isFile()) throw attempt.malformed('a hard link to what is no file');
    fs.linkSync(first, raw(path));
  }

  addFolder(top);
  for (let entry = await reader.next(); entry; entry = await reader.next()) {
    await add(entry);
    await pace();
  }
  return { folders, withLinks };
}
