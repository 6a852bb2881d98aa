import type { Container } from '../../contract/backend.js';
import type { Entry } from '../../contract/store.js';
import { invalid } from '../../options/schema.js';
import { changedSettings, RECIPE } from '../../policy/fingerprint.js';
import { isNewerFormat, isUp, LABEL, lifetimeOf, workspaceOf } from '../../policy/identity.js';
import { type Desired, type Observed, plan } from '../../policy/plan.js';
import { isReplacedBack } from '../../policy/predecessor.js';
import { recordOf } from '../../policy/retention.js';
import type { Connector } from '../connect/connect.js';
import { specConflict } from '../connect/errors.js';
import type { Acquisition } from '../settings/acquisition.js';
import { differences, needsRetrofit } from '../settings/compare.js';
import { applyLimits, restoreLimits, watchedFor } from '../settings/limits.js';
import { refuseToGuess, register } from '../settings/record.js';
import type { Access } from '../settings/want.js';
import type { Context } from '../shared/context.js';
import { newerFormat } from '../shared/errors.js';
import type { Held } from '../shared/held.js';
import { hasRunningJob } from '../shared/link.js';
import { keepInstalls } from '../teardown/preserve.js';
import { removeContainers } from '../teardown/remove.js';

export interface Findings {
  entry: Entry;
  isRolledBack: boolean;
  /** Whether a new container's image must first be pulled. Throws if it is missing, and may not be. */
  needsPull(): Promise<boolean>;
}

/** Attaches to the key's container; or else, if the caller may create another, removes it. Runs under the key's lock. */
export async function reuse(
  acquisition: Acquisition,
  container: Container,
  { entry, isRolledBack, needsPull }: Findings,
  connector: Connector,
  signal: AbortSignal,
): Promise<Held | 'needs-pull' | undefined> {
  const { context, key, want } = acquisition;
  if (isNewerFormat(container)) throw newerFormat(key);
  if (container.ranOutOfMemory && want.ifAbsent === 'create')
    acquisition.warn('The whole sandbox was killed at its memory limit. Raise memoryMb, or do less at once.');
  const { config } = want;
  const defect = defectOf(context, container, entry);
  const isCompared = want.settings === 'compare' && !isRolledBack && !defect;
  const { fingerprint, gitFault } = isCompared ? await acquisition.checkHost() : {};
  const found = fingerprint ? differences(context, config, fingerprint, container, recordOf(entry)?.remembered) : [];
  // A call that waits for no build leaves a changed Dockerfile to the next that does.
  const changed = found.filter((name) => name !== RECIPE || !want.needsOnlyFiles);
  const desired = { mayCreate: want.ifAbsent === 'create', onChange: onChangeFor(want, container) };
  const observed: Observed = {
    ...{ state: container.state === 'running' ? 'running' : 'down', isOvertaken: isRolledBack, defect, changed },
    ...(!isCompared && { limits: [] }),
  };
  if (needsRetrofit(config, container)) observed.walls = 'unseen';
  if (container.state === 'running') await context.containers.restoreWalls(container, signal);
  const wake = async (): Promise<void> => {
    observed.state = (await wakeUp(acquisition, container, entry, signal)) ? 'running' : 'dead';
  };
  const userOf = async (): Promise<string | null> => {
    if (!isUp(container)) return null;
    const other = entry.holders.find(({ id }) => id !== context.owner);
    if (other) return `process ${other.pid}`;
    await wake();
    return (await hasRunningJob(await connector.open(container), signal)) ? 'a job' : null;
  };

  for (;;) {
    const step = plan(desired, observed);
    switch (step.name) {
      case 'ask-who-uses-it':
        observed.user = await userOf();
        break;
      case 'wake':
        await wake();
        break;
      case 'retrofit-walls': {
        const isFenced = await context.containers.retrofitWalls(container, config.forwardedProxies, signal);
        observed.walls = isFenced ? 'right' : 'missing';
        break;
      }
      case 'resize':
        observed.limits = await applyLimits(acquisition, container, changed, signal);
        break;
      case 'look-for-image':
        connector.drop();
        if (gitFault) throw invalid(gitFault);
        refuseToGuess(acquisition, entry);
        observed.hasImage = !(await needsPull());
        break;
      case 'pull':
        return 'needs-pull';
      case 'leave':
        return undefined;
      case 'refuse':
        throw specConflict(key, step.reason);
      case 'remove':
        connector.drop();
        refuseToGuess(acquisition, entry);
        if (fingerprint && observed.hasImage && isReplacedBack(container, fingerprint))
          acquisition.warn(backAndForth(changed));
        if ((changed.length > 0 || observed.walls === 'missing') && observed.state !== 'dead')
          await keepInstalls(context, { key, entry, container, image: config.spec.image }, signal);
        await removeContainers(context, key, [container], step.reason, signal);
        return undefined;
      case 'attach': {
        for (const warning of [gitFault, step.warning]) if (warning) acquisition.warn(warning);
        const stillOutdated = (recordOf(entry)?.outdated ?? []).filter(
          (name) => !isCompared || config.heritage.leaves(name),
        );
        const held = await attach(
          acquisition,
          container,
          entry,
          [...stillOutdated, ...step.outdated],
          connector,
          signal,
        );
        return changed.length < found.length ? { ...held, isCompared: false } : held;
      }
    }
  }
}

/** Someone who changes a setting from the command line has not asked to lose the only copy of the key's files. */
function onChangeFor({ config, startFrom }: Access, container: Container): Desired['onChange'] {
  const losesFiles = isUp(container) && workspaceOf(container) === 'memory';
  return config.given.onChange ?? (losesFiles && startFrom !== 'options' ? 'keep-memory' : config.spec.onChange);
}

const backAndForth = (changed: readonly string[]): string =>
  `The sandbox is being replaced back and forth, as its users differ in ${changed.join(', ')}. Give them all the same settings, use attach() where the settings are not known, or set onChange to "refuse".`;

function defectOf({ backend }: Context, container: Container, { data }: Entry): string | undefined {
  if (container.state === 'removing') return 'it was being removed';
  const mounted = container.labels[LABEL.data];
  if (!mounted) return undefined;
  if (data?.token !== '' && data?.token !== mounted) return 'its disk data was moved or deleted';
  // Without isolation there are no mounts to follow the move, only paths.
  const followsMove = isUp(container) && backend.capabilities.isolation;
  const isInPlace = container.labels[LABEL.place] === data?.place;
  return isInPlace || followsMove ? undefined : 'the state directory was moved, and it could not follow';
}

async function wakeUp(
  acquisition: Acquisition,
  container: Container,
  entry: Entry,
  signal: AbortSignal,
): Promise<boolean> {
  const { context, key } = acquisition;
  const { backend, emit, history } = context;
  if (container.state === 'running') return true;
  if (!backend.capabilities.resume || !(await context.containers.resume(container, signal))) return false;
  const wasPaused = container.state === 'paused';
  if (!wasPaused && workspaceOf(container) === 'memory') history.restarted(entry.id, container.id);
  emit({ type: 'resumed', key, container: container.name, reason: wasPaused ? 'it was paused' : 'it was asleep' });
  container.state = 'running';
  await context.containers.restoreWalls(container, signal);
  if (!wasPaused) await restoreLimits(acquisition, container, signal);
  return true;
}

async function attach(
  acquisition: Acquisition,
  container: Container,
  entry: Entry,
  outdated: string[],
  connector: Connector,
  signal: AbortSignal,
): Promise<Held> {
  const { context, key, want } = acquisition;
  const { config } = want;
  const { spec } = config;
  const before = recordOf(entry);
  const isCompared = want.settings === 'compare';
  const isOfConfiguredImage = isCompared && !outdated.includes('image') && !config.heritage.unknown.includes('image');
  const image = (!isOfConfiguredImage && before?.image) || spec.image;
  const expectsContainer = lifetimeOf(container) === 'persistent' || before?.expectsContainer === true;
  const memory = await register(acquisition, entry, {
    image,
    expectsContainer,
    ...(outdated.length > 0 && { outdated }),
  });
  const link = await connector.open(container);
  const knowsMounts = !changedSettings(config.fingerprint, container.labels).includes('mounts');
  const mounts = knowsMounts ? spec.mounts : undefined;
  await link.prepare({ spec, container, mounts, isNew: false, watched: watchedFor(acquisition) }, signal);
  connector.keep();
  context.emit({ type: 'attached', key, container: container.name, reason: 'it was there already' });
  return { container, link, image, outdated, memory, isCompared };
}
