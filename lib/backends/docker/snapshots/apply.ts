import { join } from 'node:path';
import type { ApplyJob } from '../../../contract/backend.js';
import { amendIndex, type Index } from '../../../state/snapshots/index-files.js';
import { PENDING_TREE } from '../../../state/snapshots/layout.js';
import type { Engine } from '../create.js';
import { type Beside, besideSandbox } from './beside.js';
import { ancestorsOf, filtered, formatListing, isUnder, listCommand, parseListing } from './listing.js';
import { planMirror } from './mirror.js';
import { type Contents, type Part, readContents } from './parts.js';
import { MOUNTED } from './session.js';

/** All that is safe to put over another image's files. */
const SHELLS = new Set(['./var/lib/sandkeeper/shells']);

/** Resolves to the part's new index, if it is now all that the snapshot has. */
async function applyPart({ ask, view, anatomy }: Beside, contents: Contents, part: Part): Promise<string | undefined> {
  const from = `${MOUNTED}/${PENDING_TREE}/${part.name}`;
  const stored = parseListing(await ask(listCommand(from)));
  if (part.kind === 'shells' && stored.size === 1) return undefined;
  const { root: to, listing: present, skipped, partial } = await view(part);
  const isForeign = part.kind === 'root' && anatomy.imageId !== contents.imageId;
  const toShells = ancestorsOf(SHELLS);
  const wanted = filtered(
    stored,
    ({ path }) => !isUnder(path, skipped) && (!isForeign || isUnder(path, SHELLS) || toShells.has(path)),
  );
  const removed = new Set(isForeign ? [] : contents.removed);
  const stays = (path: string): boolean => part.kind === 'root' && !isUnder(path, removed);
  await ask(planMirror({ from, to, wanted, present, partial, pinned: partial, stays, isSame: () => false }).script);
  if (wanted.size < stored.size) return undefined;
  const copies = filtered((await view(part)).listing, ({ path }) => stored.has(path));
  return copies.size === stored.size ? formatListing(copies) : undefined;
}

/** Writes only where the container has a folder of ours or its own disk, never in a user's mount. */
export async function apply(engine: Engine, job: ApplyJob, signal: AbortSignal): Promise<string[]> {
  const { source, snapshot } = job;
  const contents = readContents(snapshot.contents);
  const folders = [{ name: PENDING_TREE, path: join(source, PENDING_TREE), readOnly: true }];
  const warnings: string[] = [];
  const index: Index = {};
  await besideSandbox(engine, job, folders, signal, async (beside) => {
    const { imageId, parts } = beside.anatomy;
    if (imageId !== contents.imageId) {
      warnings.push(
        `What was installed in the sandbox is not restored: the snapshot was taken on another image (${snapshot.image}, as it was then).`,
      );
    }
    await beside.holdStill();
    for (const part of contents.parts) {
      const isOnDisk = part.kind === 'disk';
      if (!parts.some(({ target, kind }) => target === part.target && (!isOnDisk || kind === 'disk'))) {
        warnings.push(`${part.target} is not restored: the sandbox no longer has such a folder of its own there.`);
      } else if (!isOnDisk) {
        const listing = await applyPart(beside, contents, part);
        if (listing) index[part.name] = listing;
      }
    }
  });
  await amendIndex(source, snapshot.id, index);
  return warnings;
}
