import { isAbsolute, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import PQueue from 'p-queue';
import type { Container } from '../../contract/backend.js';
import type { KeyDiskUse } from '../../contract/results.js';
import type { TrashItem } from '../../contract/store.js';
import { type DiskUse, measureDiskUse, shareOfTime } from '../../host/disk-use.js';
import { isFromNewerVersion } from '../../policy/retention.js';
import { SNAPSHOTS } from '../../state/snapshots/old-trees.js';
import { withDeadline } from '../../util/timing.js';
import type { ObservedKey } from '../reaper/observe.js';
import type { Context } from '../shared/context.js';
import { baseMeter } from '../storage/bases.js';

const MEASURING_MS = 8000;
/** The engine walks a container's files to answer. */
const CONTAINERS_AT_ONCE = 4;

type Count = Pick<DiskUse, 'bytes' | 'complete'>;
/** Undefined for what exists and could not be counted. */
type Counts = (Count | undefined)[];
type OnHost = Record<'data' | 'snapshots' | 'trash', Counts>;

async function measureContainers({ backend, signal }: Context, containers: readonly Container[]) {
  const counts = new Map<string, Count | undefined>();
  const queue = new PQueue({ concurrency: CONTAINERS_AT_ONCE });
  const measure = (container: Container, deadline: AbortSignal) => async (): Promise<void> => {
    if (!deadline.aborted)
      counts.set(container.id, await backend.diskUse?.(container, deadline).catch(() => undefined));
  };
  const measureAll = (deadline: AbortSignal) => queue.addAll(containers.map((each) => measure(each, deadline)));
  await withDeadline(MEASURING_MS, () => new Error('The time is up.'), signal, measureAll).catch(() => {});
  return counts;
}

async function measureOnHost(
  { vaults, store }: Context,
  { entry }: ObservedKey,
  trash: readonly TrashItem[],
  share: () => number,
  measureBase: ReturnType<typeof baseMeter>,
): Promise<OnHost> {
  const source = entry.data?.source;
  const counts: OnHost = { data: [], snapshots: [], trash: [] };
  const isHere = (place: string): boolean => !store.isOpaque && isAbsolute(place);
  if (source !== undefined && isHere(source)) {
    counts.data.push(await measureDiskUse(source, share(), SNAPSHOTS), ...(await measureBase(source)));
    counts.snapshots.push(await measureDiskUse(join(source, SNAPSHOTS), share()));
  } else if (source !== undefined) counts.data.push(undefined);
  for (const { location } of trash)
    counts.trash.push(
      isHere(location) ? await measureDiskUse(location, share()) : undefined,
      ...(isHere(location) ? await measureBase(location) : []),
    );
  if (entry.data?.mark) counts.snapshots.push(await vaults.albumOf(entry.data.mark).size(share()));
  for (const { mark } of trash) if (mark) counts.trash.push(await vaults.albumOf(mark).size(share()));
  return counts;
}

function totalOf({ data, snapshots, trash }: OnHost, container: Counts): KeyDiskUse | null {
  const all = [...data, ...container, ...snapshots, ...trash];
  if (all.every((count) => count === undefined)) return null;
  const sum = (counts: Counts): number => counts.reduce((bytes, count) => bytes + (count?.bytes ?? 0), 0);
  const parts = { data: sum(data), container: sum(container), snapshots: sum(snapshots), trash: sum(trash) };
  return { bytes: sum(all), complete: all.every((count) => count?.complete), ...parts };
}

/** What each key takes, by its id. The engine and the host count side by side, within one time. */
export async function measureKeys(
  context: Context,
  keys: readonly ObservedKey[],
  trash: ReadonlyMap<string, readonly TrashItem[]>,
): Promise<Map<string, KeyDiskUse | null>> {
  const known = keys.filter((key) => !isFromNewerVersion(key));
  const share = shareOfTime(MEASURING_MS);
  const measureBase = baseMeter(context, share);
  const inEngine = measureContainers(
    context,
    known.flatMap(({ containers }) => containers.map(({ container }) => container)),
  );
  const onHost = new Map<ObservedKey, OnHost>();
  for (const key of known) {
    // Small folders are counted without a pause, and there may be thousands.
    await setImmediate();
    context.signal.throwIfAborted();
    onHost.set(key, await measureOnHost(context, key, trash.get(key.entry.id) ?? [], share, measureBase));
  }
  const counts = await inEngine;
  const ownDisksOf = ({ containers }: ObservedKey): Counts =>
    containers.map(({ container }) => counts.get(container.id));
  return new Map([...onHost].map(([key, found]) => [key.entry.id, totalOf(found, ownDisksOf(key))]));
}
