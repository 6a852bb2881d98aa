import type { Backend, Container } from '../../contract/backend.js';
import type { Snapshot } from '../../contract/snapshots.js';
import type { Spec } from '../../contract/spec.js';

export interface StoredSnapshot extends Snapshot {
  /** Its place among the key's snapshots, which no clock can change. */
  number: number;
  /** The name of the image that the sandbox was made from. */
  image: string;
  /** The copier's own account of it. */
  contents: unknown;
}

export interface CopyJob {
  scope: string;
  spec: Spec;
  /** The key's data folder. */
  source: string;
}

export interface CaptureJob extends CopyJob {
  container: Container;
  id: string;
  /** The snapshots whose files it may share. */
  others: readonly string[];
}

export interface StageJob extends CopyJob {
  snapshot: StoredSnapshot;
  /** The new data folder. */
  staged: string;
  /** It is to be this key's, whose next snapshot can then share this one's files. */
  isRollback: boolean;
}

export interface ApplyJob extends CopyJob {
  snapshot: StoredSnapshot;
  container: Container;
}

/** A backend's part in snapshots: moving files between containers and the state directory. Called under the key's lock. */
export interface Copier {
  /** Throws UNSUPPORTED if the backend's settings rule snapshots out. No I/O. */
  check(): void;
  capture(job: CaptureJob, signal: AbortSignal): Promise<Pick<StoredSnapshot, 'bytes' | 'contents' | 'leftOut'>>;
  /** Fills a new data folder with the snapshot's disk data, and with what is pending for its first container. */
  stage(job: StageJob, signal: AbortSignal): Promise<void>;
  /** The very image that the snapshot was taken on, whatever its name means by now; undefined if that is gone. */
  imageOf(snapshot: StoredSnapshot, signal: AbortSignal): Promise<string | undefined>;
  /** Gives a container what is pending. It may be repeated. Resolves to warnings. */
  apply(job: ApplyJob, signal: AbortSignal): Promise<string[]>;
}

/** A backend has its copier under this name. It is no part of `Backend`, since it rests on the state directory's layout. */
export const COPIER: unique symbol = Symbol.for('sandkeeper.copier');

export interface CopyingBackend extends Backend {
  [COPIER]?: Copier;
}
