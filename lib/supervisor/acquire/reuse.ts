import type { Container } from '../../contract/backend.js';
import type { Entry } from '../../contract/store.js';
import { invalid } from '../../options/schema.js';
import { changedSettings } from '../../policy/fingerprint.js';
import { isNewerFormat, isUp, LABEL, lifetimeOf, workspaceOf } from '../../policy/identity.js';
import { isReplacedBack, judgeChange, type Verdict } from '../../policy/on-change.js';
import { recordOf } from '../../policy/retention.js';
import type { Held } from '../key/state.js';
import { hasRunningJob } from '../link.js';
import { differences } from '../settings/compare.js';
import { applyLimits, judgeAndResize, restoreLimits } from '../settings/limits.js';
import { refuseToGuess, register } from '../settings/record.js';
import { newerFormat } from '../teardown/errors.js';
import { removeContainers } from '../teardown/remove.js';
import type { Acquisition } from './acquisition.js';
import type { Connector } from './connect.js';
import { specConflict } from './errors.js';

/** It is from before a snapshot that waits for the key, or was given only a part of that. */
const OVERTAKEN: Verdict = { action: 'replace', reason: 'a rollback or a fork had not finished with it' };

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
  const wake = (): Promise<boolean> => wakeUp(acquisition, container, entry, signal);
  const userOf = async (): Promise<string | undefined> => {
    if (!isUp(container)) return undefined;
    const other = entry.holders.find(({ id }) => id !== context.owner);
    if (other) return `process ${other.pid}`;
    await wake();
    return (await hasRunningJob(await connector.open(container), signal)) ? 'a job' : undefined;
  };

  const verdict = isRolledBack ? OVERTAKEN : await judge(acquisition, container, entry, { userOf, wake }, signal);
  if (verdict.action === 'refuse') throw specConflict(key, verdict.reason);
  if (verdict.action === 'keep' && (await wake())) {
    if (verdict.warning) acquisition.warn(verdict.warning);
    return attach(acquisition, container, entry, verdict.outdated, connector, signal);
  }
  connector.drop();
  if (want.ifAbsent !== 'create') return undefined;
  refuseToGuess(acquisition, entry);
  // A mistyped image must not cost the user what was installed in the old container.
  if (verdict.action === 'replace' && !isRolledBack && (await needsPull())) return 'needs-pull';
  const reason = verdict.action === 'keep' ? 'it could not run again' : verdict.reason;
  await removeContainers(context, key, [container], reason, signal);
  return undefined;
}

async function judge(
  acquisition: Acquisition,
  container: Container,
  entry: Entry,
  { userOf, wake }: { userOf(): Promise<string | undefined>; wake(): Promise<boolean> },
  signal: AbortSignal,
): Promise<Verdict> {
  const { context, want, checkHost, warn } = acquisition;
  const { config } = want;
  const wasOutdated = recordOf(entry)?.outdated ?? [];
  if (container.state === 'removing') return { action: 'replace', reason: 'it was being removed' };
  const mounted = container.labels[LABEL.data];
  if (mounted && entry.data?.token !== '' && entry.data?.token !== mounted)
    return { action: 'replace', reason: 'its disk data was moved or deleted' };
  // Without isolation there are no mounts to follow the move, only paths.
  const followsMove = isUp(container) && context.backend.capabilities.isolation;
  if (mounted && container.labels[LABEL.place] !== entry.data?.place && !followsMove)
    return { action: 'replace', reason: 'the state directory was moved, and it could not follow' };
  if (want.settings === 'as-they-are') return { action: 'keep', outdated: [...wasOutdated] };

  const { fingerprint, gitFault } = await checkHost();
  const { onChange } = config.spec;
  const judged = async (names: readonly string[]): Promise<Verdict> =>
    judgeChange(names, onChange, names.length > 0 && onChange !== 'refuse' ? await userOf() : undefined);
  const changed = differences(context, config, fingerprint, container);
  const resize = async (): Promise<string[] | undefined> =>
    (await wake()) ? applyLimits(acquisition, container, changed, signal) : undefined;
  const verdict = await judgeAndResize(changed, judged, resize);
  if (gitFault && verdict.action === 'replace') throw invalid(gitFault);
  if (gitFault) warn(gitFault);
  if (verdict.action === 'keep')
    return { ...verdict, outdated: [...wasOutdated.filter(config.heritage.leaves), ...verdict.outdated] };
  if (verdict.action === 'replace' && isReplacedBack(container, fingerprint)) {
    warn(
      `The sandbox is being replaced back and forth, as its users differ in ${changed.join(', ')}. Give them all the same settings, use attach() where the settings are not known, or set onChange to "refuse".`,
    );
  }
  return verdict;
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
  if (!backend.capabilities.resume || !(await backend.resume(container, signal))) return false;
  const wasPaused = container.state === 'paused';
  if (!wasPaused && workspaceOf(container) === 'memory') history.restarted(entry.id, container.id);
  emit({ type: 'resumed', key, container: container.name, reason: wasPaused ? 'it was paused' : 'it was asleep' });
  container.state = 'running';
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
  await link.prepare({ spec, mounts: knowsMounts ? spec.mounts : undefined, isNew: false }, signal);
  connector.keep();
  context.emit({ type: 'attached', key, container: container.name, reason: 'it was there already' });
  return { container, link, image, outdated, memory, isCompared };
}
