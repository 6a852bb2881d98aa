// What the agent, the snapshot store and an archive agree on. lib/state/README.md describes the format.
import { createHash } from 'node:crypto';
import type { OwnFolder } from '../contract/backend.js';

export const HASH_BYTES = 32;
export const MOST_CHUNK_BYTES = 2 * 2 ** 20;
/** Of one snapshot. A chunk seldom holds less than 256 KiB. */
export const MOST_CHUNKS = 1_000_000;
export const MOST_PARTS = 64;
/** Of one part, as the agent has them too. */
export const MOST_ENTRIES = 5_000_000;
export const MOST_DEPTH = 1024;

/** One tree of a snapshot. `root`: how the container's own disk differs from its image. `own`: the shells' state. */
export interface Part {
  kind: OwnFolder['kind'] | 'root' | 'own';
  target: string;
}

export const PART_KINDS: readonly Part['kind'][] = ['root', 'own', 'disk', 'memory', 'volume'];

/** A part with the names of its chunks. */
export interface CutPart extends Part {
  /** One after the other. */
  hashes: Buffer;
  /** About what its files take on a disk. */
  bytes: number;
}

export const hashOf = (bytes: Uint8Array): Buffer => createHash('sha256').update(bytes).digest();

export function* eachHash(hashes: Buffer): Generator<Buffer> {
  for (let start = 0; start + HASH_BYTES <= hashes.length; start += HASH_BYTES)
    yield hashes.subarray(start, start + HASH_BYTES);
}
