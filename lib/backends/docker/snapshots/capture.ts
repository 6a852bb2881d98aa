import type { CaptureJob } from '../../../contract/backend.js';
import type { StoredSnapshot } from '../../../contract/snapshots.js';
import { countIn } from '../../../link/wire/reply.js';
import { refuseMountedWorkspace } from '../../../policy/snapshot-mounts.js';
import { latestIndex, writeIndex } from '../../../state/snapshots/index-files.js';
import { treesOf } from '../../../state/snapshots/layout.js';
import type { Engine } from '../engine.js';
import { besideSandbox } from './beside.js';
import { anatomyOf, type Contents } from './parts.js';
import { END, MOUNTED, REMOVED } from './session.js';

const TREES = `${MOUNTED}/trees`;

export async function capture(
  engine: Engine,
  job: CaptureJob,
  signal: AbortSignal,
): Promise<Pick<StoredSnapshot, 'bytes' | 'contents' | 'leftOut'>> {
  const { source, id, container, others } = job;
  const [anatomy, base] = await Promise.all([
    anatomyOf(engine, container, source, signal),
    // Without a base, the copy is only larger.
    latestIndex(source, others).catch(() => undefined),
  ]);
  const { imageId, hasOwnUsers, parts, leftOut } = anatomy;
  refuseMountedWorkspace(leftOut);
  const session = {
    call: 'capture',
    request: { parts, tree: `${TREES}/${id}`, base: base && `${TREES}/${base.id}` },
    texts: base?.parts ?? {},
    folders: [{ name: 'trees', path: treesOf(source), readOnly: false }],
  };
  const { reply, texts } = await besideSandbox(engine, job, anatomy, session, signal);
  const { [REMOVED]: gone = '', ...index } = texts;
  const indexBytes = await writeIndex(source, id, index);
  const removed = gone.split(END).slice(0, -1);
  const contents: Contents = { imageId, hasOwnUsers, parts, removed, wholeBytes: countIn(reply.wholeBytes) };
  return { bytes: countIn(reply.bytes) + indexBytes, contents, ...(leftOut.length > 0 && { leftOut }) };
}
