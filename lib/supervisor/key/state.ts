import type { Lifetime } from '../../contract/spec.js';
import type { Held } from '../shared/held.js';

/** `remove` is of this process's own `turn` or `session` container; the others are of the whole key. */
export type Cleanup = 'remove' | 'stop' | 'reset';

const THOROUGHNESS: readonly Cleanup[] = ['remove', 'stop', 'reset'];

/** Whether one cleanup does all that another would. */
export const covers = (one: Cleanup, other: Cleanup): boolean =>
  THOROUGHNESS.indexOf(one) >= THOROUGHNESS.indexOf(other);

export interface FailedCleanup {
  cleanup: Cleanup;
  /** When the user last asked for it: a retry spares what has been made since. */
  askedAt: number;
  reason: string;
  failures: number;
}

/** Where this process stands with one key. lib/supervisor/README.md has the diagram. */
export type KeyState =
  | { name: 'free' }
  /** `held` is a container of our own that stopped answering, and is being asked after. */
  | { name: 'acquiring'; lifetime: Lifetime; held: Held | undefined }
  | { name: 'held'; held: Held }
  /** The link is dead, and only the engine can say whether the container is. */
  | { name: 'unreachable'; held: Held }
  | { name: 'releasing'; held: Held }
  | { name: 'removing'; held: Held | undefined; failed: FailedCleanup | undefined }
  | { name: 'awaiting-retry'; held: Held | undefined; failed: FailedCleanup };

/** The state between changes. */
export function restingState(held: Held | undefined, failed?: FailedCleanup): KeyState {
  if (failed) return { name: 'awaiting-retry', held, failed };
  if (!held) return { name: 'free' };
  return { name: held.link.isClosed ? 'unreachable' : 'held', held };
}
