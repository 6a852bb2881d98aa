import { open, stat } from 'node:fs/promises';
import { FILE_UNPACK, FILE_WRITE } from '../scripts.generated.js';
import { type Copy, using } from './copy.js';
import type { Sink } from './exchange.js';
import { unmixedPiecesOf } from './host-file.js';
import { packTree, secondsOf } from './pack.js';
import { octal } from './programs.js';
import type { Writes } from './writes.js';

export async function upload(writes: Writes, copy: Copy): Promise<void> {
  const { located, hostPath, attempt, signal } = copy;
  const sendTo = async (program: string, args: string[], send: (sink: Sink) => Promise<void>): Promise<void> => {
    const sink = await writes.open({ program, args: [located, ...args], attempt }, signal);
    await using(sink, signal, () => send(sink).then(() => sink.finish()));
  };

  const stats = await stat(hostPath);
  if (stats.isDirectory())
    return sendTo(FILE_UNPACK, [], (sink) => packTree(copy, stats, (bytes) => sink.write(bytes)));
  if (!stats.isFile()) throw attempt.failure('other', 'it is neither a file nor a folder. Use createWriteStream()');
  const file = await open(hostPath);
  try {
    await sendTo(FILE_WRITE, ['', octal(stats.mode & 0o7777), String(secondsOf(stats))], async (sink) => {
      for await (const piece of unmixedPiecesOf(file, Infinity, () => attempt.changed())) {
        await sink.write(piece);
        copy.onMoved(piece.length);
      }
    });
  } finally {
    await file.close();
  }
}
