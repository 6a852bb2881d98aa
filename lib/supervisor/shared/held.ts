import type { Container } from '../../contract/backend.js';
import type { KeyRecord } from '../../contract/store.js';
import type { Link } from './link.js';

/** What a key's record says of its settings. */
export type Memory = Pick<KeyRecord, 'remembered' | 'retention'>;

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
  /** Set where the sandbox's network runs through this process, so that letting go would end it. */
  traffic?: { readonly isCarrying: boolean };
}
