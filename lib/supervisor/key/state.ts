import type { Container } from '../../contract/backend.js';
import type { Lifetime } from '../../contract/spec.js';
import type { Link } from '../link.js';
import type { Memory } from '../settings/record.js';

/** A container that this process is a holder of. */
export interface Held {
  container: Container;
  link: Link;
  /** For the key's record. */
  image: string;
  /** What the key's record said when this process last wrote it. */
  memory: Memory;
  /** False while it has only been taken as it is. */
  isCompared: boolean;
  /** The settings in which it differs from what a `when-idle` handle asked for. */
  outdated: readonly string[];
}

/** `remove` is of this process's own `turn` or `session` container; the others are of the whole key. */
export type Cleanup = 'remove' | 'stop' | 'reset';

export interface FailedCleanup {
  cleanup: Cleanup;
  /** When the user last asked for it: a retry spares what has been made since. */
  askedAt: number;
  reason: string;
  failures: number;
}

/** Where this process stands with one key. docs/architecture.md has the diagram. */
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
