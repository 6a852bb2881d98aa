import { createCipheriv } from 'node:crypto';
import type { FileHandle } from 'node:fs/promises';
import { WINDOW_BYTES } from '../wire/frames.js';

const PIECE_BYTES = WINDOW_BYTES;
/** By the time a buffer's turn comes again, two windows have been sent behind it, so the agent has read it. */
const BUFFERS = 4;

/** GCM's tag serves as a checksum. It keeps up with a disk, as no hash does that every Node 20 has. */
function checksum(): { add(piece: Buffer): void; value(): Buffer } {
  const cipher = createCipheriv('aes-128-gcm', Buffer.alloc(16), Buffer.alloc(12));
  const value = (): Buffer => {
    cipher.final();
    return cipher.getAuthTag();
  };
  return { add: (piece) => void cipher.setAAD(piece), value };
}

/** Reads one piece ahead, into a few buffers by turns: collecting a new one for each would take most of the time. */
async function* piecesOf(file: FileHandle, size: number): AsyncGenerator<Buffer> {
  const used: Buffer[] = [];
  const read = (position: number): Promise<Buffer> => {
    const length = Math.min(size - position, PIECE_BYTES);
    const into = (used.length === BUFFERS && used.shift()) || Buffer.allocUnsafe(length);
    used.push(into);
    const piece = file
      .read({ buffer: into, length, position })
      .then(({ buffer, bytesRead }) => buffer.subarray(0, bytesRead));
    piece.catch(() => {});
    return piece;
  };
  let position = 0;
  for (let piece = await read(position); piece.length > 0; ) {
    position += piece.length;
    if (piece.length < PIECE_BYTES) used.length = 0;
    const next = read(position);
    yield piece;
    piece = await next;
  }
}

/**
 * Up to `size` bytes of a file of the host's. They end only if they are all of one version.
 * A file that has grown may only be a log: a second read tells.
 */
export async function* unmixedPiecesOf(file: FileHandle, size: number, changed: () => Error): AsyncGenerator<Buffer> {
  const [before, sum] = [await file.stat(), checksum()];
  let bytes = 0;
  for await (const piece of piecesOf(file, size)) {
    sum.add(piece);
    bytes += piece.length;
    yield piece;
  }
  const after = await file.stat();
  if (after.size === before.size && after.mtimeMs === before.mtimeMs) return;
  if (after.size <= before.size) throw changed();
  const again = checksum();
  for await (const piece of piecesOf(file, bytes)) again.add(piece);
  if (!again.value().equals(sum.value())) throw changed();
}
