import type { Want } from '../settings/want.js';
import type { Held } from '../shared/held.js';
import type { Hold } from './hold.js';

/** All that a key's lifecycle knows of what is built on it, such as network rules and forwarded ports. */
export interface Features {
  /** As `Want.onNewData`. */
  onNewData(hold: Hold, held: Held, want: Want): Promise<void>;
  /** A call has its container, and is about to begin. */
  beforeCall(hold: Hold, held: Held, want: Want): Promise<void>;
  /** The key is about to be stopped, or the supervisor closed. */
  beforeStop(hold: Hold): void;
}
