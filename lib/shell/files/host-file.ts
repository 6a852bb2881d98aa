import type { FileHandle } from 'node:fs/promises';
import { Reading } from './changes.js';

const PIECE_BYTES = 512 * 1024;

/** Reads one piece ahead. */
async function* piecesOf(file: FileHandle, size: number): AsyncGenerator<Buffer> {
  const read = (position: number): Promise<Buffer> => {
    const piece = file
      .read({ buffer: Buffer.allocUnsafe(Math.min(size - position, PIECE_BYTES)), position })
      .then(({ buffer, bytesRead }) => buffer.subarray(0, bytesRead));
    piece.catch(() => {});
    return piece;
  };
  let position = 0;
  for (let piece = await read(position); piece.length > 0; ) {
    position += piece.length;
    const next = read(position);
    yield piece;
    piece = await next;
  }
}

/** Up to `size` bytes of a file of the host's. They end only if they are all of one version: see changes.ts. */
export async function* unmixedPiecesOf(file: FileHandle, size: number, changed: () => Error): AsyncGenerator<Buffer> {
  const [before, reading] = [await file.stat(), new Reading()];
  yield* reading.watch(piecesOf(file, size));
  const after = await file.stat();
  if (after.size === before.size && after.mtimeMs === before.mtimeMs) return;
  if (after.size <= before.size || !reading.equals(await Reading.of(piecesOf(file, reading.bytes)))) throw changed();
}
