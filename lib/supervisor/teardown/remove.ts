import type { Container } from '../../contract/backend.js';
import type { LifecycleReport } from '../../contract/results.js';
import type { Spec } from '../../contract/spec.js';
import type { Entry } from '../../contract/store.js';
import { isNewerFormat, keyId, lifetimeOf, workspaceOf } from '../../policy/identity.js';
import { within } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import { newerFormat, teardownFailure } from '../shared/errors.js';
import type { Held } from '../shared/held.js';
import { endJobsOver, visit } from './casualties.js';

/** Killed commands get this long to deliver their last output. */
const LAST_WORDS_MS = 2000;

function workspaceAmong(containers: readonly Container[]): Spec['workspace'] | undefined {
  const workspaces = containers.map(workspaceOf);
  return workspaces.includes('disk') ? 'disk' : workspaces[0];
}

export async function removeContainers(
  { containers: own, emit }: Context,
  key: string,
  containers: readonly Container[],
  reason: string,
  signal: AbortSignal,
): Promise<void> {
  const failures = await own.remove(containers, true, signal);
  for (const { id, name } of containers) if (!failures.has(id)) emit({ type: 'removed', key, container: name, reason });
  const [failure] = failures.values();
  if (failure !== undefined) throw teardownFailure(key, new Error(`The engine said: ${failure}.`));
}

export interface Removal {
  key: string;
  reason: string;
  held: Held | undefined;
  /** The commands that this call has killed. */
  dying?: Promise<unknown> | undefined;
  /** Which containers to remove besides the held one: none, or those of the key that pass. */
  others?: { entry: Entry | undefined; passes(container: Container): boolean };
}

export interface Removed extends Omit<LifecycleReport, 'data'> {
  /** The key still has a container, which did not pass. */
  spared: boolean;
  /** Where the removed containers had their files; undefined if there were none. */
  workspace: Spec['workspace'] | undefined;
}

/** Gives jobs a brief TERM, then removes containers, on a cleanup worker. `commandsKilled` counts other processes' only. */
export async function removeSandbox(context: Context, removal: Removal): Promise<Removed> {
  const { key, held, others, dying } = removal;
  try {
    return await context.cleaners.run(async (signal) => {
      const [own] = await Promise.all([
        held && endJobsOver(context, key, held.link, signal),
        held?.link.files.endWrites(),
        dying && within(LAST_WORDS_MS, dying),
      ]);
      // One that is silent on an open channel would be so on a new one.
      const wasAsked = own !== undefined || held?.link.isConnected === true;
      held?.link.destroy();
      const found = await findTargets(context, removal, own !== undefined, signal);
      if (found.some(isNewerFormat)) throw newerFormat(key);
      const targets = found.filter((container) => container.id === held?.container.id || others?.passes(container));
      const unvisited = targets.filter(
        ({ id, state }) => state === 'running' && !(wasAsked && id === held?.container.id),
      );
      const casualties = [
        own,
        ...(await Promise.all(unvisited.map((container) => visit(context, key, container, signal)))),
      ];
      const jobs = casualties.flatMap((counted) => counted?.jobs ?? []);
      context.history.jobsKilled(jobs);
      await removeContainers(context, key, targets, removal.reason, signal);
      return {
        commandsKilled: casualties.reduce((sum, counted) => sum + (counted?.commands ?? 0), 0),
        jobsKilled: jobs.length,
        container: targets.length > 0 ? 'removed' : 'absent',
        spared: targets.length < found.length,
        workspace: workspaceAmong(targets),
      };
    });
  } catch (error) {
    throw teardownFailure(key, error);
  } finally {
    held?.link.destroy();
  }
}

async function findTargets(
  context: Context,
  { key, held, others }: Removal,
  heldAnswered: boolean,
  signal: AbortSignal,
): Promise<Container[]> {
  if (held && heldAnswered && (!others || isOnlyContainer(context, held, others.entry))) return [held.container];
  return context.containers.ofKey(keyId(key), signal);
}

/** Saves the engine two calls. Among `turn` and `session` containers, only the engine knows of a dead owner's. */
function isOnlyContainer({ owner }: Context, held: Held, entry: Entry | undefined): boolean {
  return lifetimeOf(held.container) === 'persistent' && entry?.holders.every(({ id }) => id === owner) === true;
}
