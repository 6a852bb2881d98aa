import type { Container } from '../../contract/backend.js';
import { messageOf } from '../../contract/errors.js';
import type { LifecycleReport } from '../../contract/results.js';
import { lifetimeOf } from '../../policy/identity.js';
import { effectOf } from '../../policy/lifecycle.js';
import type { Hold } from '../key/hold.js';
import type { Cleanup } from '../key/state.js';
import { isFinal } from './errors.js';
import { removeSandbox } from './remove.js';
import { stopKey } from './stop.js';

const THOROUGHNESS: readonly Cleanup[] = ['remove', 'stop', 'reset'];

export interface Cause {
  reason: string;
  /** The caller asked for it, so the next container is no surprise. */
  isAsked?: boolean;
  /** The commands that this call has killed. */
  dying?: Promise<unknown>;
  /** For a retry: containers that have changed since are spared. */
  askedAt?: number;
}

/** `endTurn()`, `release()`, and all that acts as they do. Undefined if this process had nothing to remove. */
export async function leave(
  hold: Hold,
  call: 'endTurn' | 'release',
  cause: Cause,
): Promise<LifecycleReport | undefined> {
  await retryFailedCleanup(hold);
  const { held } = hold;
  const effect = held ? effectOf(call, lifetimeOf(held.container)) : 'nothing';
  if (effect === 'remove') return cleanUp(hold, 'remove', cause);
  if (held && effect === 'let-go') await hold.letGo(held, cause.reason);
  return undefined;
}

/** Its success settles an earlier failure that it covers. Its own failure stays on the books, to be tried again. */
export async function cleanUp(hold: Hold, cleanup: Cleanup, cause: Cause): Promise<LifecycleReport> {
  const { context, key, held, failed } = hold;
  const { reason, dying, askedAt = Infinity } = cause;
  const beganAt = Date.now();
  const uncovered = failed && THOROUGHNESS.indexOf(failed.cleanup) > THOROUGHNESS.indexOf(cleanup) ? failed : undefined;
  const wasThere = ({ changedAt = 0, state }: Container): boolean => changedAt <= askedAt || state === 'stopped';
  hold.state = { name: 'removing', held, failed };
  if (cause.isAsked) context.history.removedOnRequest(hold.id);
  try {
    const report =
      cleanup === 'remove'
        ? await removeOwn(hold, cause)
        : await stopKey(context, { key, reason, held, dying, passes: wasThere, trash: cleanup === 'reset' });
    await hold.settle(undefined, uncovered);
    return report;
  } catch (error) {
    const failures = (failed?.failures ?? 0) + 1;
    const own = { cleanup, askedAt: Math.min(askedAt, beganAt), reason: messageOf(error), failures };
    await hold.settle(held, uncovered ?? (isFinal(error) ? undefined : own));
    throw error;
  }
}

/** Comes before anything else that is done with the key, so that nothing runs in a container which should be gone. */
export async function retryFailedCleanup(hold: Hold): Promise<void> {
  if (!hold.failed) return;
  const { cleanup, askedAt } = hold.failed;
  const reason = cleanup === 'remove' ? 'an earlier removal had failed' : `${cleanup}() was called`;
  await cleanUp(hold, cleanup, { reason, askedAt });
}

async function removeOwn(hold: Hold, { reason, dying }: Cause): Promise<LifecycleReport> {
  const {
    spared: _,
    workspace,
    ...report
  } = await removeSandbox(hold.context, { key: hold.key, reason, held: hold.held, dying });
  await hold.recordUse();
  return { ...report, data: workspace === 'memory' ? 'none' : 'kept' };
}
