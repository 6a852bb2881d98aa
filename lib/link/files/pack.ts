import { closeSync, constants, lstatSync, openSync, readlinkSync, readSync, type Stats } from 'node:fs';
import { open, readdir } from 'node:fs/promises';
import { type Copy, pacer, treeLimits } from './copy.js';
import { encodeEntry, fromBytes, raw, toBytes } from './entry.js';
import { unmixedPiecesOf } from './host-file.js';

const SMALL_BYTES = 64 * 1024;
const BATCH_BYTES = 192 * 1024;
/** What was a file a moment ago may be a link or a pipe by now. */
const READING = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** Sends a tree of the host's. Sockets, pipes and devices are left out. */
export async function packTree(copy: Copy, top: Stats, send: (bytes: Buffer) => Promise<void>): Promise<void> {
  const { attempt, onMoved } = copy;
  const [root, pace, admit] = [toBytes(copy.hostPath), pacer(), treeLimits(attempt)];
  const firstNames = new Map<string, string>();
  const batch: Buffer[] = [];
  let batchBytes = 0;

  function queue(bytes: Buffer): void {
    batch.push(bytes);
    batchBytes += bytes.length;
  }

  function flush(): Promise<void> {
    batchBytes = 0;
    return send(Buffer.concat(batch.splice(0)));
  }

  async function addContents(source: string, size: number): Promise<void> {
    const changed = (): Error => attempt.changed(fromBytes(source));
    if (size <= SMALL_BYTES) {
      const content = Buffer.allocUnsafe(size);
      const descriptor = openSync(raw(source), READING);
      try {
        if (readSync(descriptor, content) < size) throw changed();
      } finally {
        closeSync(descriptor);
      }
      queue(content);
      return onMoved(size);
    }
    await flush();
    const file = await open(raw(source), READING);
    let sent = 0;
    try {
      for await (const piece of unmixedPiecesOf(file, size, changed)) {
        await send(piece);
        sent += piece.length;
        onMoved(piece.length);
      }
    } finally {
      await file.close();
    }
    if (sent < size) throw changed();
  }

  async function add(path: string, stats: Stats): Promise<void> {
    if (!stats.isFile() && !stats.isDirectory() && !stats.isSymbolicLink()) return;
    const source = root + path;
    const inode = stats.isFile() && stats.nlink > 1 ? inodeOf(source) : '';
    const link = stats.isSymbolicLink() ? readlinkSync(raw(source), 'latin1') : (firstNames.get(inode) ?? '');
    if (inode && !link) firstNames.set(inode, path);
    const hasContents = stats.isFile() && !link;
    const entry = { mode: stats.mode, mtimeMs: stats.mtimeMs, size: hasContents ? stats.size : 0, path, link };
    admit(entry);
    queue(encodeEntry(entry));
    if (hasContents) await addContents(source, stats.size);
    await (batchBytes < BATCH_BYTES ? pace() : flush());
    if (!stats.isDirectory()) return;
    for (const name of await readdir(raw(source), 'latin1'))
      await add(`${path}/${name}`, lstatSync(raw(`${source}/${name}`)));
  }

  await add('', top);
  await flush();
}

/** An inode's number may not fit a double. */
function inodeOf(path: string): string {
  const { dev, ino } = lstatSync(raw(path), { bigint: true });
  return `${dev}:${ino}`;
}
