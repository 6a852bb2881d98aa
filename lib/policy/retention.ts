import type { Container } from '../contract/backend.js';
import type { ReapAction } from '../contract/results.js';
import type { Retention } from '../contract/spec.js';
import type { Entry, KeyRecord, TrashItem } from '../contract/store.js';
import { formatDuration } from '../util/durations.js';
import { isNewerFormat, isUp, lifetimeOf } from './identity.js';

const MIN_ORPHAN_GRACE_MS = 120_000;

export interface KeyRetention extends Retention {
  /** `dataMs` for what holds nothing of the user's: data as the image gave it, or a record alone. */
  emptyMs: number;
}

export interface ObservedContainer {
  container: Container;
  /** Of a `turn` or `session` container. */
  owner: 'alive' | 'dead' | 'unknown';
}

/** What the engine and the store say about one key. */
export interface Observation {
  entry: Entry;
  containers: ObservedContainer[];
  /** The key has trash that is not due. */
  keepsTrash?: boolean;
}

/** Something that the reaper will do. It is due when `inMs` is 0 or less. */
export interface Step extends Omit<ReapAction, 'key'> {
  inMs: number;
  container?: Container;
  /** What the container has is to be stored first, where that can be done. */
  mayPack?: boolean;
}

const FORGET: Step = { action: 'forget', inMs: 0, reason: 'nothing of it is left' };

export const isDue = (step: Step | undefined): boolean => step !== undefined && step.inMs <= 0;

export function recordOf(entry: Entry): KeyRecord | undefined {
  return typeof entry.record === 'object' ? entry.record : undefined;
}

export function isFromNewerVersion({ entry, containers }: Observation): boolean {
  return entry.record === 'newer' || containers.some(({ container }) => isNewerFormat(container));
}

/** Without a sound record the last use counts as now, so that damage never brings a deletion forward. */
function whenUnusedFor(name: keyof Retention, limit: number, entry: Entry): Pick<Step, 'inMs' | 'reason'> {
  return { inMs: limit - (recordOf(entry)?.idleMs ?? 0), reason: `unused for ${formatDuration(limit)} (${name})` };
}

/** A host that keeps containers for ever has not asked to lose one along with its record. */
const isUnrecorded = (entry: Entry, { removeMs }: Retention): boolean =>
  entry.record === 'missing' && entry.holders.length === 0 && removeMs !== Infinity;

export function containerStep(
  { container, owner }: ObservedContainer,
  entry: Entry,
  retention: Retention,
  now: number,
): Step | undefined {
  const remove = { action: 'remove-container', container } as const;
  const isOwned = lifetimeOf(container) !== 'persistent';
  if (isOwned && owner === 'dead') return { ...remove, inMs: 0, reason: 'its owner is dead' };
  // An owner never starts a container of its own again, so one that is down is held by nobody.
  const isOrphan = !isUp(container) && (isOwned || isUnrecorded(entry, retention));
  if (!isOrphan) {
    const isHeld = (isOwned && owner === 'alive') || entry.holders.length > 0;
    const packing = !isOwned && recordOf(entry) && { mayPack: true };
    return isHeld ? undefined : { ...remove, ...packing, ...whenUnusedFor('removeMs', retention.removeMs, entry) };
  }
  if (container.changedAt === undefined) return undefined;
  const grace = Math.max(2 * retention.idleMs, MIN_ORPHAN_GRACE_MS);
  const reason = `left behind with no record for ${formatDuration(grace)}`;
  return { ...remove, inMs: container.changedAt + grace - now, reason };
}

export function dataStep(entry: Entry, { dataMs, emptyMs }: KeyRetention): Step | undefined {
  if (!entry.data || entry.holders.length > 0) return undefined;
  return entry.data.empty
    ? { action: 'delete-empty-data', ...whenUnusedFor('dataMs', emptyMs, entry) }
    : { action: 'trash-data', ...whenUnusedFor('dataMs', dataMs, entry) };
}

export function trashStep(
  { ageMs }: Pick<TrashItem, 'ageMs'>,
  { trashMs }: Pick<Retention, 'trashMs'>,
): Step | undefined {
  if (ageMs === undefined) return undefined;
  if (ageMs === Infinity) return { action: 'delete-trash', inMs: 0, reason: 'its deletion was cut short' };
  return {
    action: 'delete-trash',
    inMs: trashMs - ageMs,
    reason: `in the trash for ${formatDuration(trashMs)} (trashMs)`,
  };
}

/** Everything that is due for one key, in order. Each step takes it that those before it succeeded. */
export function dueSteps(observation: Observation, retention: KeyRetention, now: number): Step[] {
  if (isFromNewerVersion(observation)) return [];
  const { entry, containers } = observation;
  const steps: Step[] = [];
  const staying: Container[] = [];
  for (const observed of containers) {
    const step = containerStep(observed, entry, retention, now);
    if (step && isDue(step)) steps.push(step);
    else staying.push(observed.container);
  }
  if (entry.holders.length > 0) return steps;

  const forData = staying.length === 0 ? dataStep(entry, retention) : undefined;
  if (forData && isDue(forData)) steps.push(forData);
  const dataStays = entry.data !== undefined && !isDue(forData);
  const record = recordOf(entry);

  const adopt = (why: string): Step => ({ action: 'adopt', inMs: 0, reason: `${why}; it counts as used now` });
  const isAllGone = staying.length === 0 && !dataStays;

  if (record) {
    // The record holds the key's settings, which its files need for as long as they can be restored.
    const keepsTrash = observation.keepsTrash || (forData?.action === 'trash-data' && retention.trashMs > 0);
    if (isAllGone && !keepsTrash && record.idleMs >= retention.emptyMs) steps.push(FORGET);
    else if (entry.isUndated) steps.push(adopt("its last use can't be dated"));
  } else if (isAllGone) {
    if (entry.record !== 'missing') steps.push(FORGET);
  } else if (!isUnrecorded(entry, retention) || staying.every(isUp)) {
    // Not for a stopped container with no record: it has a clock of its own, which a new record would stop.
    steps.push(adopt(`its record is ${entry.record}`));
  }
  return steps;
}
