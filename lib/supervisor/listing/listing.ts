import type { Container } from '../../contract/backend.js';
import type { SandboxInfo } from '../../contract/results.js';
import type { Entry } from '../../contract/store.js';
import { LABEL, lifetimeOf, workspaceOf } from '../../policy/identity.js';
import { reportedAsUnenforced } from '../../policy/limits.js';
import {
  containerStep,
  dataStep,
  isFromNewerVersion,
  type ObservedContainer,
  recordOf,
  type Step,
} from '../../policy/retention.js';
import { formatDuration } from '../../util/durations.js';
import type { Hold } from '../key/hold.js';
import type { KeyWorkers } from '../key/workers.js';
import { type ObservedKey, observeKeys } from '../reaper/observe.js';
import type { Context } from '../shared/context.js';
import type { Held } from '../shared/held.js';
import { releaseMsFor, retentionFor } from '../shared/retention.js';
import { measureKeys } from './disk.js';
import { observeWithTrash } from './keys.js';

type Next = SandboxInfo['next'];

const stateOf = ({ state }: Container): SandboxInfo['state'] => (state === 'stopped' ? 'sleeping' : state);

function timed(step: Pick<NonNullable<Next>, 'action' | 'reason'> & Pick<Step, 'inMs'>, now: number): Next {
  return step.inMs === Infinity
    ? null
    : { action: step.action, at: Math.round(now + Math.max(step.inMs, 0)), reason: step.reason };
}

function nextFor(
  context: Context,
  { entry }: ObservedKey,
  observed: ObservedContainer | undefined,
  idleMs: number,
  now: number,
): Next {
  const [retention, releaseMs] = [retentionFor(context, recordOf(entry)), releaseMsFor(context, recordOf(entry))];
  const step = observed ? containerStep(observed, entry, retention, now) : dataStep(entry, retention);
  if (!step) {
    if (entry.holders.length === 0) return null;
    if (entry.holders.some(({ id }) => id !== context.owner))
      return { action: 'release', at: null, reason: 'when its holders let go' };
    return timed(
      {
        action: 'release',
        inMs: releaseMs - idleMs,
        reason: `unused for ${formatDuration(releaseMs)} (idleMs)`,
      },
      now,
    );
  }
  const container = observed?.container;
  const canSleep =
    container?.state === 'running' && lifetimeOf(container) === 'persistent' && workspaceOf(container) === 'disk';
  const sleepInMs = retention.sleepMs - idleMs;
  if (!canSleep || sleepInMs >= step.inMs) return timed(step, now);
  const reason = `unused for ${formatDuration(retention.sleepMs)} (sleepMs), once none of its processes runs`;
  // Overdue, it must have a live process, and nobody knows when that will end.
  return sleepInMs > 0
    ? timed({ action: 'sleep', inMs: sleepInMs, reason }, now)
    : { action: 'sleep', at: null, reason };
}

/** The record speaks for the key's persistent container. Any other is known only to its owner. */
function outdatedOf(container: Container, entry: Entry, held: Held | undefined, hasOldImage: boolean): string[] {
  const own = held?.container.id === container.id ? held.outdated : [];
  const shared = lifetimeOf(container) === 'persistent' ? recordOf(entry)?.outdated : undefined;
  return [...new Set([...(shared ?? own), ...(hasOldImage ? ['image'] : [])])];
}

/** The ids of the containers whose image has been built or pulled anew since they were made. */
async function onOldImages({ backend, signal }: Context, keys: readonly ObservedKey[]): Promise<Set<string>> {
  const containers = keys
    .filter((observation) => !isFromNewerVersion(observation))
    .flatMap(({ entry, containers }) =>
      containers.map(({ container }) => [container, recordOf(entry)?.image] as const),
    );
  return (await backend.withMovedTag?.(new Map(containers), signal)) ?? new Set();
}

function rowOf(
  context: Context,
  observation: ObservedKey,
  observed: ObservedContainer | undefined,
  hold: Hold | undefined,
  oldImages: ReadonlySet<string>,
  now: number,
): SandboxInfo {
  const { key, entry } = observation;
  const idleMs = Math.min(recordOf(entry)?.idleMs ?? Infinity, hold?.held ? hold.lastUse.idleMs : Infinity);
  const isNewer = isFromNewerVersion(observation);
  return {
    key,
    profile: context.settings.profile,
    state: isNewer ? 'unknown' : observed ? stateOf(observed.container) : 'absent',
    container: observed?.container.name ?? null,
    lifetime: observed ? lifetimeOf(observed.container) : null,
    data: entry.data?.source ?? null,
    holders: entry.holders,
    lastUsedAt: idleMs === Infinity ? null : Math.round(now - idleMs),
    unenforced: observed ? reportedAsUnenforced(observed.container) : [],
    outdated: observed ? outdatedOf(observed.container, entry, hold?.held, oldImages.has(observed.container.id)) : [],
    next: isNewer ? null : nextFor(context, observation, observed, idleMs === Infinity ? 0 : idleMs, now),
  };
}

/** A row for each container, and one for each key that has only disk data or, with `disk`, only trash. */
export async function listSandboxes(context: Context, workers: KeyWorkers, disk: boolean): Promise<SandboxInfo[]> {
  const { keys: observations, trash } = disk ? await observeWithTrash(context) : { keys: await observeKeys(context) };
  const sizes = trash && (await measureKeys(context, observations, trash));
  const oldImages = await onOldImages(context, observations);
  const now = Date.now();
  const rows = observations.flatMap((observation) => {
    const { key, entry, containers } = observation;
    const row = (observed?: ObservedContainer): SandboxInfo => ({
      ...rowOf(context, observation, observed, workers.find(key)?.hold, oldImages, now),
      ...(sizes && { disk: sizes.get(entry.id) ?? null }),
    });
    if (containers.length > 0) return containers.map(row);
    return entry.data || trash?.has(entry.id) || isFromNewerVersion(observation) ? [row()] : [];
  });
  return rows.sort((a, b) => (a.key < b.key ? -1 : 1));
}

/** The row of the container that `choose` picks among one key's, at a cost that other keys don't add to. */
export async function describeSandbox(
  hold: Hold,
  choose: (containers: readonly Container[]) => Container | undefined,
): Promise<{ info: SandboxInfo; container: Container | undefined }> {
  const { context, key, id } = hold;
  const { containers, store, signal } = context;
  const entry = await store.read(id, signal);
  const container = choose(await containers.ofKey(id, signal));
  const ownerId = container?.labels[LABEL.owner];
  const owner = ownerId ? await store.ownerState(ownerId, signal) : 'unknown';
  const observed = container && { container, owner };
  const observation = { key, entry, containers: observed ? [observed] : [] };
  const oldImages = await onOldImages(context, [observation]);
  return { info: rowOf(context, observation, observed, hold, oldImages, Date.now()), container };
}
