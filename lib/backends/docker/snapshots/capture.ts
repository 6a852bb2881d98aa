import type { CaptureJob } from '../../../contract/backend.js';
import type { StoredSnapshot } from '../../../contract/snapshots.js';
import { refuseMountedWorkspace } from '../../../policy/snapshot-mounts.js';
import { latestIndex, writeIndex } from '../../../state/snapshots/index-files.js';
import { treesOf } from '../../../state/snapshots/layout.js';
import type { Engine } from '../create.js';
import { type Beside, besideSandbox, type View } from './beside.js';
import {
  ancestorsOf,
  bytesOf,
  type Entry,
  filtered,
  formatListing,
  isDirectory,
  isFile,
  isUnchanged,
  isUnder,
  type Listing,
  parentOf,
  parseListing,
  TOP,
} from './listing.js';
import { planMirror, rewritten } from './mirror.js';
import type { Contents } from './parts.js';
import { refuseWithoutRoom } from './room.js';
import { type Ask, MOUNTED } from './session.js';

const TREES = `${MOUNTED}/trees`;
/** Another holder can start a process while the rest are held still. Then what it has changed is copied again. */
const MOST_PASSES = 4;

/** The snapshot so far. */
interface Draft {
  tree: string;
  /** What each part holds, as the sandbox's files were when they were copied. */
  listings: Map<string, Listing>;
  removed: string[];
  bytes: number;
}

/** Of the container's own disk, only what differs from the image, and the folders on the way to that. */
function withoutImage(live: View, image: View): View & { removed: string[] } {
  const isImages = (entry: Entry): boolean => {
    const original = image.listing.get(entry.path);
    if (!isDirectory(entry)) return entry.stats === original?.stats;
    return entry.mode === original?.mode && entry.owner === original.owner;
  };
  const changed = new Set([...live.listing.values()].flatMap((entry) => (isImages(entry) ? [] : entry.path)));
  const ancestors = ancestorsOf(changed);
  const listing = filtered(live.listing, ({ path }) => changed.has(path) || ancestors.has(path));
  const shared = [...listing.keys()].filter((path) => isDirectory(image.listing.get(path)));
  const removed = [...image.listing.keys()].filter(
    (path) => !live.listing.has(path) && isDirectory(live.listing.get(parentOf(path))) && !isUnder(path, live.skipped),
  );
  return { ...live, listing, partial: new Set([...live.partial, ...shared]), removed };
}

type Base = { id: string; listings: Draft['listings'] } | undefined;

/** Never throws: without a base, the copy is only larger. */
async function baseOf({ source, others }: CaptureJob): Promise<Base> {
  try {
    const base = await latestIndex(source, others);
    const listings = Object.entries(base?.parts ?? {}).map(([name, text]) => [name, parseListing(text)] as const);
    return base && { id: base.id, listings: new Map(listings) };
  } catch {
    return undefined;
  }
}

/** A draft starts as the last snapshot, with a hard link to each of its files. */
async function beginDraft({ ask, viewImage }: Beside, id: string, base: Base): Promise<{ draft: Draft; image: View }> {
  const tree = `${TREES}/${id}`;
  // A file can have only so many links, and a whole copy needs none.
  const image = await viewImage(base ? `cp -al ${TREES}/${base.id} ${tree}.new && mv ${tree}.new ${tree}` : 'true');
  const isLinked = base && (await ask(`[ ! -d ${tree} ] || echo linked`));
  return { draft: { tree, listings: isLinked ? base.listings : new Map(), removed: [], bytes: 0 }, image };
}

function unchangedFiles(now: Listing, before: Listing): string[] {
  const isOne = (entry: Entry, then: Entry | undefined): boolean => isFile(entry) && !!then && isUnchanged(entry, then);
  return [...filtered(now, (entry) => isOne(entry, before.get(entry.path))).keys()];
}

async function copyChanges({ ask, anatomy, view }: Beside, image: View, source: string, draft: Draft): Promise<void> {
  const before = draft.listings;
  draft.listings = new Map();
  for (const part of anatomy.parts) {
    const live = await view(part);
    const kept = part.kind === 'root' ? withoutImage(live, image) : { ...live, removed: draft.removed };
    const { root: from, listing: wanted, partial } = kept;
    const [to, present] = [`${draft.tree}/${part.name}`, before.get(part.name) ?? new Map()];
    const stale = await rewritten(ask, [from, to], part.kind === 'memory' ? unchangedFiles(wanted, present) : []);
    const isSame = (now: Entry, then: Entry): boolean => isUnchanged(now, then) && !stale.has(now.path);
    const pinned = new Set([TOP]);
    const { script, bytes } = planMirror({ from, to, wanted, present, partial, pinned, isSame, stays: () => false });
    await refuseWithoutRoom(source, bytes);
    await ask(`mkdir -p ${to} || exit; ${script}`);
    draft.listings.set(part.name, wanted);
    draft.removed = kept.removed;
    draft.bytes += bytes;
  }
  for (const name of before.keys()) if (!draft.listings.has(name)) await ask(`rm -rf ${draft.tree}/${name}`);
}

async function mappedInodes(ask: Ask): Promise<Set<string>> {
  const lines = await ask("grep -h '^[^ ]* rw.s ' /proc/[0-9]*/maps; true");
  return new Set(lines.split('\n').flatMap((line) => line.split(' ')[4] ?? []));
}

export async function capture(
  engine: Engine,
  job: CaptureJob,
  signal: AbortSignal,
): Promise<Pick<StoredSnapshot, 'bytes' | 'contents' | 'leftOut'>> {
  const { source, id } = job;
  const folders = [{ name: 'trees', path: treesOf(source), readOnly: false }];
  // It is read while the helper starts.
  const base = baseOf(job);
  const { draft, mapped, anatomy } = await besideSandbox(engine, job, folders, signal, async (beside) => {
    refuseMountedWorkspace(beside.anatomy.leftOut);
    const { draft, image } = await beginDraft(beside, id, await base);
    await beside.holdStill();
    for (let pass = 1; pass <= MOST_PASSES; pass++) {
      await copyChanges(beside, image, source, draft);
      const mapped = await mappedInodes(beside.ask);
      if (!(await beside.holdStill())) return { draft, mapped, anatomy: beside.anatomy };
    }
    throw new Error('its processes would not hold still');
  });
  const index = [...draft.listings].map(([name, listing]) => [name, formatListing(listing, mapped)]);
  const indexBytes = await writeIndex(source, id, Object.fromEntries(index));
  const { imageId, hasOwnUsers, parts, leftOut } = anatomy;
  const wholeBytes = bytesOf([...draft.listings.values()].flatMap((listing) => [...listing.values()]));
  const contents: Contents = { imageId, hasOwnUsers, parts, removed: draft.removed, wholeBytes };
  return { bytes: draft.bytes + indexBytes, contents, ...(leftOut.length > 0 && { leftOut }) };
}
