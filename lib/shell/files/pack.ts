import { isUtf8 } from 'node:buffer';
import { closeSync, constants, lstatSync, openSync, readlinkSync, readSync, type Stats } from 'node:fs';
import { open, readdir } from 'node:fs/promises';
import type { Header, Pack } from 'tar-stream';
import { deferred } from '../../util/timing.js';
import { quote, toBytes } from '../quoting.js';
import { type Copy, loadTar, pacer, treeLimits } from './copy.js';
import { shown } from './failures.js';
import { unmixedPiecesOf } from './host-file.js';

const SMALL_BYTES = 64 * 1024;
const FOLDERS_IN_AN_ARCHIVE = 2000;
/** What was a file a moment ago may be a link or a pipe by now. */
const READING = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

type Entry = Partial<Header> & { name: string };

export const secondsOf = ({ mtimeMs }: Stats): number => Math.max(0, Math.floor(mtimeMs / 1000));

/** The mode keeps its type bits, since the library takes 0 for none. */
const entryOf = (name: string, stats: Stats): Entry => ({
  name,
  mode: stats.mode,
  mtime: new Date(secondsOf(stats) * 1000),
});

/** An archive whose bytes wait here until they are taken. */
class Archive {
  waitingBytes = 0;
  readonly #pack: Pack;
  #waiting: Buffer[] = [];

  constructor(pack: Pack) {
    this.#pack = pack.on('error', () => {});
    pack.on('data', (bytes) => {
      this.#waiting.push(bytes as Buffer);
      this.waitingBytes += (bytes as Buffer).length;
    });
  }

  add(entry: Entry, content?: Buffer): Promise<void> {
    return new Promise((resolve, reject) => {
      const done = (error?: Error | null): void => (error ? reject(error) : resolve());
      if (content) this.#pack.entry(entry, content, done);
      else this.#pack.entry(entry, done);
    });
  }

  /** For a file that is written in pieces. It must get as many bytes as its entry says. */
  begin(entry: Entry): { write(piece: Buffer): void; end(): Promise<unknown> } {
    const ended = deferred<unknown>();
    const body = this.#pack.entry(entry, ended.resolve).on('error', () => {});
    const end = (): Promise<unknown> => {
      body.end(undefined);
      return ended.promise;
    };
    return { write: (piece) => body.write(piece), end };
  }

  take(): Buffer {
    const [first, ...rest] = this.#waiting;
    const bytes = first && rest.length === 0 ? first : Buffer.concat(this.#waiting);
    this.#waiting = [];
    this.waitingBytes = 0;
    return bytes;
  }

  async finish(): Promise<Buffer> {
    const closed = new Promise<void>((resolve) => this.#pack.once('close', () => resolve()));
    this.#pack.finalize();
    await closed;
    return this.take();
  }
}

/** Writes a tree of the host's in the form that scripts/file-unpack.sh expects. Sockets, pipes and devices are left out. */
export async function packTree(copy: Copy, root: Stats, send: (bytes: Buffer) => Promise<void>): Promise<void> {
  const { hostPath, attempt, onMoved } = copy;
  const tar = await loadTar();
  const archive = new Archive(tar.pack());
  const [pace, admit] = [pacer(), treeLimits(attempt)];
  const firstNames = new Map<string, string>();
  const folders: Entry[] = [];
  let folderArchives = 0;

  const flush = (): Promise<void> => (archive.waitingBytes < SMALL_BYTES ? pace() : send(archive.take()));

  const textOf = (bytes: Buffer, near: string): string => {
    if (isUtf8(bytes)) return bytes.toString();
    throw attempt.failure('other', `${shown(`${bytes}`)} at ${shown(near)} is not valid UTF-8. Rename it`);
  };

  async function addFolders(name = `inner.${String(folderArchives++).padStart(6, '0')}`): Promise<void> {
    const inner = new Archive(tar.pack());
    const batch = folders.splice(0);
    for (const folder of batch) await inner.add(folder);
    await archive.add({ name, type: 'file' }, await inner.finish());
    await archive.add({ name: `modes-of-${name}`, type: 'file' }, Buffer.from(batch.map(chmodFor).join('')));
  }

  async function addFile(source: string, entry: Entry, size: number): Promise<void> {
    const changed = (): Error => attempt.changed(source);
    if (size <= SMALL_BYTES) {
      const content = Buffer.allocUnsafe(size);
      const descriptor = openSync(source, READING);
      try {
        if (readSync(descriptor, content) < size) throw changed();
      } finally {
        closeSync(descriptor);
      }
      onMoved(size);
      return archive.add(entry, content);
    }
    const file = await open(source, READING);
    try {
      const body = archive.begin({ ...entry, size });
      for await (const piece of unmixedPiecesOf(file, size, changed)) {
        body.write(piece);
        await flush();
        onMoved(piece.length);
      }
      if (await body.end()) throw changed();
    } finally {
      await file.close();
    }
  }

  async function add(path: string): Promise<void> {
    const source = `${hostPath}/${path}`;
    const stats = lstatSync(source);
    const entry = entryOf(`tree/${path}`, stats);
    const inode = stats.isFile() && stats.nlink > 1 ? inodeOf(source) : undefined;
    const linkname = stats.isSymbolicLink()
      ? textOf(readlinkSync(source, 'buffer'), source)
      : inode && firstNames.get(inode);
    admit(toBytes(path), toBytes(linkname ?? ''));
    if (linkname) return archive.add({ ...entry, type: inode ? 'link' : 'symlink', linkname });
    if (inode) firstNames.set(inode, entry.name);
    if (stats.isFile()) return addFile(source, { ...entry, type: 'file' }, stats.size);
    if (!stats.isDirectory()) return;
    await addContents(`${path}/`, entry);
    folders.push({ ...entry, name: `./${path}`, type: 'directory' });
    if (folders.length === FOLDERS_IN_AN_ARCHIVE) await addFolders();
  }

  async function addContents(prefix: string, entry: Entry): Promise<void> {
    const source = `${hostPath}/${prefix}`;
    await archive.add({ ...entry, type: 'directory', mode: (entry.mode ?? 0) | 0o700 });
    for (const name of await readdir(source, 'buffer')) {
      await add(prefix + textOf(name, source));
      await flush();
    }
  }

  await addContents('', entryOf('tree', root));
  await addFolders();
  folders.push({ ...entryOf('.', root), type: 'directory' });
  await addFolders('outer');
  await archive.add({ name: 'whole', type: 'file' }, Buffer.alloc(0));
  await send(await archive.finish());
}

/** For any user but root, busybox's tar leaves a folder that is there with the mode that it has. */
function chmodFor({ name, mode = 0 }: Entry): string {
  return (mode & 0o7700) === 0o700 ? '' : `chmod ${(mode & 0o7777).toString(8)} ${quote(name)}\n`;
}

/** An inode's number may not fit a double. */
function inodeOf(path: string): string {
  const { dev, ino } = lstatSync(path, { bigint: true });
  return `${dev}:${ino}`;
}
