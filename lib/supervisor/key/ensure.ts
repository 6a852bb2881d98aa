import { isDeepStrictEqual } from 'node:util';
import { SandboxError } from '../../contract/errors.js';
import { Unreachable } from '../../link/not-begun.js';
import { HOST_FACTS } from '../../policy/fingerprint.js';
import { type Observed, plan } from '../../policy/plan.js';
import { unlessAborted } from '../../util/abort.js';
import { type Acquired, acquire } from '../acquire/acquire.js';
import { specConflict } from '../connect/errors.js';
import { type Acquisition, acquisitionsFor, type Begin } from '../settings/acquisition.js';
import { differences, needsRetrofit } from '../settings/compare.js';
import { applyLimits } from '../settings/limits.js';
import { memoryAfter } from '../settings/record.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';
import type { Want } from '../settings/want.js';
import type { Held, Memory } from '../shared/held.js';
import type { Features } from './features.js';
import type { Hold } from './hold.js';

/** What each handle's config came to, for as long as the container is held and its key remembers the same. */
const served = new WeakMap<Memory, WeakMap<SandboxConfig, SandboxConfig>>();

/** A container that answered when it was last tried. Undefined only if there is none and none is wanted. */
export async function ensureHeld(hold: Hold, want: Want, features: Features): Promise<Held | undefined> {
  const acquired = await ensureContainer(hold, want);
  if (!acquired) return undefined;
  const { held, config } = acquired;
  if (want.settings === 'compare' || want.startFrom === 'visit') {
    if (held.isCompared || want.settings !== 'compare')
      served.set(held.memory, (served.get(held.memory) ?? new WeakMap()).set(want.config, config));
    want.inForce.config = config;
  }
  if (want.settings === 'compare') await updateGuard(held, config, want.signal);
  await features.beforeCall(hold, held, { ...want, config });
  return held;
}

/** A spare has the pool's limits, and a container that was held already has those of an earlier handle. */
async function updateGuard({ link, container }: Held, { spec }: SandboxConfig, signal: AbortSignal): Promise<void> {
  try {
    await link.setGuard(spec, container, signal);
  } catch (error) {
    // The call itself meets that next, and is then admitted anew.
    if (!(error instanceof Unreachable)) throw error;
  }
}

async function ensureContainer(hold: Hold, want: Want): Promise<Acquired | undefined> {
  await hold.retryFailedCleanup();
  const begin = acquisitionsFor(hold.context, hold.key, want);
  if (hold.state.name === 'held') {
    const { held } = hold.state;
    const config = served.get(held.memory)?.get(want.config) ?? (await configIfServed(hold, held, begin));
    if (config) {
      await want.takePlace();
      return { held, config };
    }
  }

  const acquired = await hold.acquire(want.inForce.config.spec.lifetime, async (own) => {
    if (want.ifAbsent === 'create') await want.takePlace();
    return acquire(begin, own?.container.name);
  });
  if (!acquired && want.ifAbsent === 'refuse') throw notFound(hold);
  // Only now, so that a key with no container costs no other its place.
  if (acquired && want.ifAbsent !== 'create') await want.takePlace();
  return acquired;
}

function notFound({ key, context }: Hold): SandboxError {
  return new SandboxError(
    'NOT_FOUND',
    `The sandbox ${JSON.stringify(key)} has no container in the profile ${JSON.stringify(context.settings.profile)} that can be attached to, and this call never creates one. Run a command in it first, with sandbox(key).exec() or \`sandkeeper run\`.`,
  );
}

/** Undefined if the container that this process holds won't do, and the engine has to be asked. */
async function configIfServed(hold: Hold, held: Held, begin: Begin): Promise<SandboxConfig | undefined> {
  const acquisition = begin(held.memory.remembered);
  const { want } = acquisition;
  return want.settings === 'as-they-are' || (await serves(hold, held, acquisition, begin)) ? want.config : undefined;
}

async function serves(hold: Hold, held: Held, acquisition: Acquisition, begin: Begin): Promise<boolean> {
  const { context, want } = acquisition;
  const { config } = want;
  const { container, link } = held;
  // What depends on the host's files is looked at once for each hold.
  const changed = held.isCompared
    ? differences(context, config, config.fingerprint, container, held.memory.remembered).filter(
        (name) => !HOST_FACTS.includes(name),
      )
    : differences(context, config, (await acquisition.checkHost()).fingerprint, container, held.memory.remembered);
  if (changed.length > 0 && !held.isCompared && hold.lifetime === 'persistent' && !want.isBusy()) {
    await hold.letGo(held, 'it was only being looked at, and has other settings');
    return false;
  }
  if (changed.length > 0 && !(await unlessAborted(link.isReachable(), want.signal))) return false;

  const desired = { mayCreate: false, onChange: config.spec.onChange };
  const user = 'this process, until it calls release()';
  const observed: Observed = { state: 'running', isOvertaken: false, defect: undefined, changed, user };
  if (plan(desired, observed).name === 'resize')
    observed.limits = await applyLimits(acquisition, container, changed, context.signal);
  const step = plan(desired, observed);
  if (step.name === 'refuse') throw specConflict(hold.key, step.reason);
  if (step.name !== 'attach') return false;
  // A handle with other settings may have woken it, only to look.
  const isOpen = needsRetrofit(config, container) && !context.containers.isRetrofitted(container);
  if (isOpen && !(await context.containers.retrofitWalls(container, config.forwardedProxies, want.signal))) {
    if (want.isBusy()) throw specConflict(hold.key, `can't be fenced, and is in use by ${user}`);
    await hold.letGo(held, "it was only being looked at, and can't be fenced");
    return false;
  }
  if (step.warning) acquisition.warn(step.warning);
  held.isCompared = true;

  const memory = memoryAfter(acquisition, held.memory);
  const isNews = !isDeepStrictEqual(memory, held.memory);
  const isMoreOutdated = step.outdated.length > 0 && step.outdated.join() !== held.outdated.join();
  const outdated = isMoreOutdated && hold.lifetime === 'persistent' && { outdated: step.outdated };
  if (isNews || outdated) {
    // Another process may have changed the record since this one took its hold.
    const rebased = (record: Memory): Memory => memoryAfter(begin(record.remembered ?? held.memory.remembered), record);
    await hold.recordUse({ to: (record) => ({ ...rebased(record), ...outdated }), signal: want.signal });
    want.signal.throwIfAborted();
  }
  if (isNews) held.memory = memory;
  if (isMoreOutdated) held.outdated = step.outdated;
  return true;
}
