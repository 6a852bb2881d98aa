import type { Snapshot } from '../../contract/snapshots.js';
import { isRecord } from '../../options/schema.js';
import { PART_KINDS, type Part } from '../../policy/chunks.js';

export interface StoredPart extends Part {
  /** The chunks that list its chunks, in hex. */
  index: string[];
  bytes: number;
}

export interface SnapshotNote extends Snapshot {
  /** Its place among the key's snapshots, which no clock can change. */
  number: number;
  /** The name of the image that the sandbox was made from. */
  image: string;
}

export interface StoredSnapshot extends SnapshotNote {
  imageId: string;
  /** It may come from an engine that has another id for the same image. */
  isImported?: boolean;
  parts: StoredPart[];
}

const CAUSES = ['rollback', 'fork', 'import', 'pack', 'replace'] as const;

/** What the key's next container is to be given. */
export interface Pending {
  snapshot: StoredSnapshot;
  cause: (typeof CAUSES)[number];
  /** The key's storage is new, and to hold the snapshot's files and no others. */
  isWhole: boolean;
  /** The token of the storage that has to make way first. */
  replaces?: string | undefined;
  /** What is to wait with that storage in the trash. */
  displaced?: Pending | undefined;
}

/** It only carries a sandbox from one container to the next, which its user is not to notice. */
export const isUnasked = ({ cause }: Pending): boolean => cause === 'pack' || cause === 'replace';

const SNAPSHOT_ID = /^[0-9a-f]{12}$/;
export const HASH = /^[0-9a-f]{64}$/;

export function toNote(stored: unknown): SnapshotNote | undefined {
  if (!isRecord(stored)) return undefined;
  const { id, name, createdAt, bytes, number, image, mounted } = stored;
  const hasTexts = typeof id === 'string' && SNAPSHOT_ID.test(id) && typeof image === 'string';
  const hasNumbers = typeof createdAt === 'number' && typeof bytes === 'number' && typeof number === 'number';
  if (!hasTexts || !hasNumbers) return undefined;
  return {
    ...{ id, name: typeof name === 'string' ? name : null, createdAt, bytes, number, image },
    ...(Array.isArray(mounted) && { mounted: mounted.map(String) }),
  };
}

const isPart = (part: unknown): part is StoredPart =>
  isRecord(part) &&
  PART_KINDS.some((kind) => kind === part.kind) &&
  typeof part.target === 'string' &&
  typeof part.bytes === 'number' &&
  Array.isArray(part.index) &&
  part.index.every((name) => HASH.test(name));

export function toSnapshot(stored: unknown): StoredSnapshot | undefined {
  const note = toNote(stored);
  if (!note || !isRecord(stored)) return undefined;
  const { imageId, parts, isImported } = stored;
  if (typeof imageId !== 'string' || !Array.isArray(parts) || !parts.every(isPart)) return undefined;
  return { ...note, imageId, parts, ...(isImported === true && { isImported }) };
}

export function toPending(stored: unknown): Pending | undefined {
  if (!isRecord(stored)) return undefined;
  const [snapshot, cause] = [toSnapshot(stored.snapshot), CAUSES.find((known) => known === stored.cause)];
  if (!snapshot || !cause) return undefined;
  const replaces = typeof stored.replaces === 'string' ? stored.replaces : undefined;
  return { snapshot, cause, isWhole: stored.isWhole === true, replaces, displaced: toPending(stored.displaced) };
}

export const snapshotsIn = (pending: Pending | undefined): StoredSnapshot[] =>
  pending ? [pending.snapshot, ...snapshotsIn(pending.displaced)] : [];
