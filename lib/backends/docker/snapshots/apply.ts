import { join } from 'node:path';
import type { ApplyJob } from '../../../contract/backend.js';
import { amendIndex } from '../../../state/snapshots/index-files.js';
import { PENDING_TREE } from '../../../state/snapshots/layout.js';
import type { Engine } from '../engine.js';
import { besideSandbox } from './beside.js';
import { anatomyOf, type Part, readContents } from './parts.js';
import { END, MOUNTED, REMOVED } from './session.js';

/** Writes only where the container has a folder of ours or its own disk, never in a user's mount. */
export async function apply(engine: Engine, job: ApplyJob, signal: AbortSignal): Promise<string[]> {
  const { source, snapshot, container } = job;
  const { imageId, parts, removed } = readContents(snapshot.contents);
  const anatomy = await anatomyOf(engine, container, source, signal);
  const isForeign = anatomy.imageId !== imageId;
  const hasPlace = (part: Part): boolean =>
    anatomy.parts.some(({ target, kind }) => target === part.target && (part.kind !== 'disk' || kind === 'disk'));
  const pending = parts.filter((part) => part.kind !== 'disk' && hasPlace(part));
  const session = {
    call: 'apply',
    request: { parts: pending, tree: `${MOUNTED}/${PENDING_TREE}`, isForeign },
    texts: { [REMOVED]: isForeign ? '' : removed.map((path) => path + END).join('') },
    folders: [{ name: PENDING_TREE, path: join(source, PENDING_TREE), readOnly: true }],
  };
  const { texts } = await besideSandbox(engine, job, anatomy, session, signal);
  await amendIndex(source, snapshot.id, texts);
  const onAnotherImage = `What was installed in the sandbox is not restored: the snapshot was taken on another image (${snapshot.image}, as it was then).`;
  return [
    ...(isForeign ? [onAnotherImage] : []),
    ...parts
      .filter((part) => !hasPlace(part))
      .map(({ target }) => `${target} is not restored: the sandbox no longer has such a folder of its own there.`),
  ];
}
