// A rollback, a fork, an import or a packing makes no container. What it has stored waits for the key's next.

import type { Entry } from '../../contract/store.js';
import type { Shortfall } from '../../link/snapshots.js';
import type { Part } from '../../policy/chunks.js';
import { isUnasked, type Pending as Waiting } from '../../state/snapshots/notes.js';
import { oldPending } from '../../state/snapshots/old-trees.js';
import type { Acquisition } from '../settings/acquisition.js';
import type { Held } from '../shared/held.js';
import type { Origin } from '../shared/history.js';
import { Archive } from '../storage/archive.js';
import { layeredTargets, layOverBase } from '../storage/bases.js';
import { anatomyOf } from '../storage/capture.js';
import { chunksOf, naming } from '../storage/chunks.js';
import { convertPending } from '../storage/convert.js';
import { inTime } from '../storage/progress.js';
import { removeContainers } from '../teardown/remove.js';

const ADVICE = 'Its next call tries again; reset() gives it up.';
const ADVICE_FOR_INSTALLS = 'Its next call tries again; stop() gives up what was installed, and keeps the files.';

export interface Pending {
  /** Gets the key's storage ready for it. Gives the key's entry as it is then. */
  makeWay(): Promise<Entry>;
  /**
   * `image` is the one that the snapshot was taken on, if the handle's has its name and the engine still has it.
   * `origin` is what the new container is to its user.
   */
  start(): Promise<{ image?: string | undefined; origin: Origin }>;
  /** Before the container's first command. A failure drops the link. */
  applyTo(held: Held): Promise<Held>;
}

function warningsOf({ homeless, denied, missing, example }: Shortfall): string[] {
  const such = `such as ${JSON.stringify(example)}`;
  return [
    ...homeless.map((target) => `${target} is not restored: the sandbox no longer has such a folder of its own there.`),
    ...(denied > 0 ? [`${denied} files are not restored, ${such}: the sandbox's user may not write them.`] : []),
    ...(missing > 0 ? [`${missing} files of the image are not where the snapshot had them, ${such}.`] : []),
  ];
}

async function restore(
  { context, want, warn }: Acquisition,
  archive: Archive,
  held: Held,
  { snapshot, cause, isWhole }: Waiting,
  signal: AbortSignal,
): Promise<void> {
  const { link } = held;
  const { imageId, folders } = await anatomyOf(context, held, signal);
  const root = snapshot.parts.filter(({ kind }) => kind === 'root');
  const isSameImage =
    imageId === snapshot.imageId ||
    (snapshot.isImported === true && (await link.snapshots.matches(chunksOf(archive, root, 'Checking'), signal)));
  const isOnDisk = (target: string): boolean => folders.some((it) => it.kind === 'disk' && it.target === target);
  const isInBase = ({ kind, target }: Part): boolean =>
    kind === 'disk' && isOnDisk(target) && layeredTargets(archive).includes(target);
  const parts = snapshot.parts.filter((part) => (isSameImage || part.kind !== 'root') && !isInBase(part));
  // The profile may depend on the variables and the user, which a later container need not share.
  const keepsProfile = isSameImage && (cause === 'rollback' || cause === 'fork');
  const restoration = {
    ...{ parts: parts.map(({ kind, target }) => ({ kind, target })), keepsProfile, flushes: cause === 'pack' },
    keepsReserve: want.config.spec.keepsDiskReserve,
    folders: folders.map(({ target }) => target),
    guarded: folders.filter(({ kind }) => kind === 'disk' && !isWhole).map(({ target }) => target),
  };
  const shortfall = await link.snapshots.restore(restoration, chunksOf(archive, parts, 'Restoring'), signal);
  const isPartial = shortfall.covered > 0 || parts.some(({ kind, target }) => kind === 'disk' && !isOnDisk(target));
  // Nobody asked for a packing, and it has the only copy.
  if (cause === 'pack' && isPartial) {
    const [name, number] = [`packed-${snapshot.id}`, ((await archive.list()).at(-1)?.number ?? 0) + 1];
    await archive.album?.commit({ ...snapshot, name, number });
    await archive.album?.flush();
    warn(`With these settings the sandbox can't keep all the files that it had. They are in the snapshot "${name}".`);
  }
  if (!keepsProfile) await link.readProfile(want.config.spec.cwd, signal);
  if (!isSameImage)
    warn(
      `What was installed in the sandbox is not restored: that was on another image (${snapshot.image}, as it was then).`,
    );
  for (const warning of warningsOf(shortfall)) warn(warning);
}

async function waitingIn(archive: Archive, signal: AbortSignal): Promise<Waiting | undefined> {
  if (archive.hostFolder && (await oldPending(archive.hostFolder)))
    await archive.working(() => convertPending(archive, signal));
  const [waiting, mark] = [await archive.album?.pending(), archive.data?.mark];
  if (waiting || !mark?.awaits) return waiting;
  throw new Error(
    `its files are in a snapshot store that does not show them (${mark.dir ?? 'in the state directory'})`,
  );
}

/** Called under the key's lock, as all of its methods are. */
export async function pendingFor(
  acquisition: Acquisition,
  entry: Entry,
  signal: AbortSignal,
): Promise<Pending | undefined> {
  const { context, key, want } = acquisition;
  const { spec, heritage } = want.config;
  const archive = entry.data && Archive.ifAny(context, key)?.lookAt(entry);
  if (!archive) return undefined;
  const explaining = <T>(task: () => Promise<T>, advice = ADVICE): Promise<T> =>
    archive.explaining('restore a snapshot in', task, advice);
  const waiting = await explaining(() => waitingIn(archive, signal));
  if (!waiting) return undefined;
  const { snapshot, cause } = waiting;

  const apply = async (held: Held): Promise<void> => {
    await inTime(signal, (either) => restore(acquisition, archive, held, waiting, either)).catch(naming(snapshot));
    // An operator's container goes when the command ends, and must not use up what waits for the host's.
    const isPassing = spec.lifetime !== 'persistent' && heritage.leaves('lifetime');
    const parts = snapshot.parts.filter(({ kind }) => kind !== 'disk');
    await archive.amendMark({ awaits: false });
    await archive.album?.setPending(
      isPassing ? { snapshot: { ...snapshot, parts }, cause, isWhole: false } : undefined,
    );
  };
  return {
    async start() {
      if (snapshot.image !== spec.image || !snapshot.parts.some(({ kind }) => kind === 'root'))
        return { origin: 'new' };
      const origin = isUnasked(waiting) ? 'restarted' : 'snapshot';
      const { snapshots } = context.backend;
      // An archive could name any image of the engine's by its id.
      if (!snapshots?.imageOf || cause === 'replace' || snapshot.isImported) return { origin };
      const image = await snapshots.imageOf(snapshot.imageId, signal);
      return { image, origin: image ? origin : 'new' };
    },
    async makeWay() {
      if (cause === 'fork' && waiting.isWhole && spec.workspace === 'disk') {
        await explaining(() => layOverBase(archive, snapshot, spec.keepsDiskReserve, signal).catch(naming(snapshot)));
        return { ...entry, data: await archive.reread(signal) };
      }
      if (!archive.isInTheWay(waiting)) return entry;
      const containers = await context.containers.ofKey(entry.id, signal);
      await removeContainers(context, key, containers, `a ${cause} had not finished with it`, signal);
      await explaining(() => archive.working(() => archive.makeWay(waiting, signal)));
      return context.store.read(entry.id, signal, 'quick');
    },
    async applyTo(held) {
      const advice = isUnasked(waiting) && !waiting.isWhole ? ADVICE_FOR_INSTALLS : ADVICE;
      await explaining(() => archive.working(() => apply(held)), advice).catch((error) => {
        held.link.destroy();
        throw error;
      });
      return held;
    },
  };
}
