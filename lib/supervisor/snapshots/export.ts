import { createWriteStream } from 'node:fs';
import { rename } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { ArchiveReport } from '../../contract/snapshots.js';
import { resolveHostPath } from '../../options/mounts.js';
import { archiveTarget } from '../../options/snapshots.js';
import { refuseMountedWorkspace, writableTargets } from '../../policy/snapshot-mounts.js';
import { randomId, removeFile } from '../../state/files.js';
import { archiveBytes } from '../../state/snapshots/archive-file.js';
import { inSandbox, type Reach } from '../key/reach.js';
import { capture } from '../storage/capture.js';
import { progressOf } from '../storage/progress.js';
import { archiveOf } from './calls.js';

/** A file appears whole or not at all, and only its owner can read it. */
async function write(pieces: AsyncIterable<Buffer>, to: string | Writable, signal: AbortSignal): Promise<void> {
  if (typeof to !== 'string') return pipeline(pieces, to, { signal });
  const draft = join(dirname(to), `.${basename(to)}.${randomId()}`);
  try {
    await pipeline(pieces, createWriteStream(draft, { flags: 'wx', mode: 0o600, flush: true }), { signal });
    await rename(draft, to);
  } finally {
    await removeFile(draft);
  }
}

export async function exportKey(reach: Reach, given: unknown): Promise<ArchiveReport> {
  const [target, archive] = [archiveTarget(given, 'fileOrStream'), archiveOf(reach)];
  const to = typeof target === 'string' ? resolveHostPath(target) : target.on('error', () => {});
  refuseMountedWorkspace(writableTargets(reach.access.config.spec.mounts));
  return inSandbox(reach, (held, signal) =>
    archive.change('export', signal, async () => {
      const { snapshot } = await capture(archive, held, signal);
      const [album, onBytes] = [await archive.open(signal), progressOf(reach.context, reach.key, 'Writing')];
      archive.leavesGarbage = true;
      let bytes = 0;
      async function* counted(): AsyncGenerator<Buffer> {
        for await (const piece of archiveBytes(album, snapshot, held.memory.remembered?.settings ?? {})) {
          bytes += piece.length;
          onBytes(piece.length);
          yield piece;
        }
      }
      await write(counted(), to, signal);
      return { bytes, image: snapshot.image, ...(snapshot.mounted && { mounted: snapshot.mounted }) };
    }),
  );
}
