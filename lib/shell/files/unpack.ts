import * as fs from 'node:fs';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import type { Header } from 'tar-stream';
import { codeOf, messageOf } from '../../contract/errors.js';
import { isRecord } from '../../options/schema.js';
import { fromBytes, toBytes } from '../quoting.js';
import { type Copy, loadTar, pacer, treeLimits } from './copy.js';
import { staysInside } from './entries.js';
import { shown } from './failures.js';
import { type Attributes, type Folders, raw } from './host-draft.js';
import { MAX_FOLDER_PATH_BYTES, MAX_FOLDERS } from './limits.js';
import { parentOf } from './links.js';

const BATCH_BYTES = 1024 * 1024;
const BATCH_CHUNKS = 256;
/** Between one file's contents and the next come only headers and padding. */
const MAX_GAP_BYTES = 256 * 1024;
const MAX_PAX_FIELDS = 64;
const LEFT_OUT: readonly unknown[] = ['fifo', 'character-device', 'block-device'];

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

export function attributesOf(mode: number, mtimeMs: number): Attributes {
  return { mode, mtime: new Date(new Date(mtimeMs).getTime() || 0) };
}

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
  { mode, mtime }: Attributes,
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
    fs.fchmodSync(descriptor, mode & 0o777);
    fs.futimesSync(descriptor, mtime, mtime);
  } finally {
    await writing?.catch(() => {});
    fs.closeSync(descriptor);
  }
}

/**
 * Unpacks an archive that nothing vouches for into a new folder. Every entry is made anew, in a folder that this call
 * has made, and nothing is ever replaced. So no path leads through a link, even where the file system ignores case.
 */
export async function unpackTree(download: Download, root: string, chunks: AsyncIterable<Buffer>): Promise<Unpacked> {
  const { attempt } = download;
  const [pace, admit] = [pacer(), treeLimits(attempt)];
  const folders: Folders = new Map();
  const withLinks = new Set<string>();
  let folderPathBytes = 0;
  let explainedBytes = 0;

  /** '' for the tree itself, and otherwise with a slash at its start. */
  function pathOf(name: string): string {
    if (name === '.' || name === './') return '';
    const path = `/${name.replace(/^\.\//, '').replace(/\/$/, '')}`;
    if (staysInside(path.slice(1)) && folders.has(parentOf(path))) return path;
    throw attempt.malformed(`a name outside the tree, ${shown(fromBytes(name))}`);
  }

  function addFolder(path: string, attributes: Attributes): void {
    folderPathBytes += path.length;
    if (folders.size === MAX_FOLDERS || folderPathBytes > MAX_FOLDER_PATH_BYTES)
      throw attempt.tooLarge(`over ${MAX_FOLDERS} folders, or ${MAX_FOLDER_PATH_BYTES / 2 ** 20} MiB of their paths`);
    fs.mkdirSync(raw(root + path), 0o700);
    folders.set(path, attributes);
  }

  function addHardLink(path: string, name: string): void {
    const first = raw(root + pathOf(name));
    // Some systems would link to what a symbolic link leads to.
    if (fs.lstatSync(first).isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(first, 'buffer'), raw(root + path));
    else fs.linkSync(first, raw(root + path));
  }

  async function add(header: Header, body: AsyncIterable<Buffer>): Promise<void> {
    const { type, size } = header;
    const pax = isRecord(header.pax) ? header.pax : {};
    // The library reads these two as UTF-8, whatever it is told.
    const name = pax.path ? toBytes(header.name) : header.name;
    const linkname = pax.linkpath ? toBytes(header.linkname) : (header.linkname ?? '');
    admit(name.replace(/^\.\/|\/$/g, ''), linkname);
    const path = pathOf(name);
    const isSound = Number.isSafeInteger(size) && (size === 0 || type === 'file') && (path || type === 'directory');
    if (!isSound || Object.keys(pax).length > MAX_PAX_FIELDS) throw attempt.malformed('a damaged archive');
    const attributes = attributesOf(header.mode, header.mtime.getTime());
    download.checkRoom(size);
    if (type === 'link' || type === 'symlink') withLinks.add(parentOf(path));
    if (type === 'file') await unpackFile(download, root + path, body, attributes);
    else if (type === 'directory') addFolder(path, attributes);
    else if (type === 'link') addHardLink(path, linkname);
    else if (type === 'symlink') {
      fs.symlinkSync(raw(linkname), raw(root + path));
      fs.lutimesSync(raw(root + path), attributes.mtime, attributes.mtime);
    } else if (!LEFT_OUT.includes(type)) throw attempt.malformed('an unknown kind of entry');
  }

  async function* bounded(): AsyncGenerator<Buffer> {
    let received = 0;
    for await (const chunk of chunks) {
      if (received - explainedBytes > MAX_GAP_BYTES) throw attempt.malformed('data that belongs to no file');
      received += chunk.length;
      yield chunk;
    }
  }

  // Its types know neither this option nor that its streams can stand in for Node's.
  const entries = (await loadTar()).extract({ filenameEncoding: 'latin1' } as object);
  const feeding = pipeline(bounded(), entries as unknown as Writable);
  feeding.catch(() => {});
  try {
    for await (const entry of entries) {
      explainedBytes = entry.offset + entry.header.size;
      await add(entry.header, entry as AsyncIterable<Buffer>);
      await pace();
    }
    await feeding;
  } catch (error) {
    throw codeOf(error) ? error : attempt.malformed(`a damaged archive (${messageOf(error)})`);
  }
  if (!folders.has('')) throw attempt.malformed('an empty archive');
  return { folders, withLinks };
}
