import { constants } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import type { Copy } from './copy.js';
import { encodeEntry } from './entry.js';
import type { Exchange } from './exchange.js';
import { unmixedPiecesOf } from './host-file.js';
import { packTree } from './pack.js';

/** Sends a tree's entries, or a file's entry and then all of the file. */
export async function send(copy: Copy, exchange: Exchange): Promise<void> {
  const { hostPath, attempt } = copy;
  const stats = await stat(hostPath);
  if (stats.isDirectory()) {
    await packTree(copy, stats, (bytes) => exchange.write(bytes));
  } else if (stats.isFile()) {
    const file = await open(hostPath, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      await exchange.write(encodeEntry({ ...stats, path: '', link: '' }));
      for await (const piece of unmixedPiecesOf(file, Infinity, () => attempt.changed())) {
        await exchange.write(piece);
        copy.onMoved(piece.length);
      }
    } finally {
      await file.close();
    }
  } else {
    throw attempt.failure('other', 'it is neither a file nor a folder. Use createWriteStream()');
  }
  // It may be too late to call it off.
  await exchange.finish().catch(async (error) => (await exchange.close()) || Promise.reject(error));
}
