import type { Container, ContainerAnatomy } from '../../contract/backend.js';
import type { Captured, Sink } from '../../link/snapshots.js';
import type { CutPart, Part } from '../../policy/chunks.js';
import { workspaceOf } from '../../policy/identity.js';
import { dataFolders } from '../../policy/layout.js';
import { refuseMountedWorkspace } from '../../policy/snapshot-mounts.js';
import { randomId } from '../../state/files.js';
import type { Album } from '../../state/snapshots/album.js';
import type { StoredPart, StoredSnapshot } from '../../state/snapshots/notes.js';
import type { Context } from '../shared/context.js';
import type { Held } from '../shared/held.js';
import type { Archive } from './archive.js';
import { inTime, progressOf } from './progress.js';

const ALWAYS: readonly Part[] = [
  { kind: 'root', target: '/' },
  { kind: 'own', target: '/var/lib/sandkeeper' },
];

export type Source = Pick<Held, 'container' | 'link' | 'image'>;

export interface Capture extends Pick<Captured, 'installs' | 'unread'> {
  snapshot: StoredSnapshot;
}

export async function anatomyOf(
  { backend }: Context,
  { container, image }: Omit<Source, 'link'>,
  signal: AbortSignal,
): Promise<ContainerAnatomy> {
  if (backend.snapshots) return backend.snapshots.anatomyOf(container, signal);
  const folders = dataFolders([]).map(({ target }) => ({ kind: workspaceOf(container), target }));
  // Of one that has slept, the time of its creation is not known.
  const createdAt = backend.capabilities.resume ? 0 : (container.changedAt ?? 0);
  return { imageId: image, createdAt, folders, mounted: [] };
}

/** Counts what chunks add to an album, and tells of its progress. */
export class Recording implements Sink {
  known: Buffer = Buffer.alloc(0);

  readonly #album: Album;
  readonly #onBytes: (bytes: number) => void;
  #added = 0;

  constructor({ context, key }: Archive, album: Album, verb: string) {
    this.#album = album;
    this.#onBytes = progressOf(context, key, verb);
  }

  async put(hash: Buffer, bytes: Buffer): Promise<void> {
    const added = await this.#album.put(hash, bytes);
    this.#added += added;
    this.#onBytes(bytes.length);
  }

  async finish(cut: readonly CutPart[]): Promise<Pick<StoredSnapshot, 'parts' | 'bytes'>> {
    const parts: StoredPart[] = [];
    for (const each of cut) {
      const { part, added } = await this.#album.index(each);
      this.#added += added;
      parts.push(part);
    }
    return { parts, bytes: this.#added };
  }
}

export const newNote = (number = 0): Pick<StoredSnapshot, 'id' | 'name' | 'createdAt' | 'number'> => ({
  ...{ id: randomId(), name: null },
  ...{ createdAt: Date.now(), number },
});

/** A host that takes a snapshot each turn must not make a key look as if the user had written to it. */
async function noteWork(archive: Archive, container: Container, looks: () => Promise<boolean>): Promise<void> {
  const { store, signal } = archive.context;
  if (archive.data?.mark?.hasWork) return;
  const isSeen = workspaceOf(container) === 'disk' && !store.isOpaque;
  const isBare = isSeen ? (await store.read(archive.id, signal)).data?.bare : await looks().catch(() => false);
  await archive.amendMark({ hasWork: !isBare });
}

/** Stores the parts that pass. Until a note of the album names the snapshot, it lasts only for the archive's call. */
export async function capture(
  archive: Archive,
  source: Source,
  signal: AbortSignal,
  passes?: (part: Part) => boolean,
): Promise<Capture> {
  const { container, link, image } = source;
  const { imageId, createdAt, folders, mounted } = await anatomyOf(archive.context, source, signal);
  if (!passes) refuseMountedWorkspace(mounted);
  const parts = [...ALWAYS, ...folders].filter((part) => passes?.(part) ?? true);
  const album = await archive.open(signal);
  const earlier = await archive.list();
  const [recording, base] = [new Recording(archive, album, 'Saving'), earlier.findLast((it) => 'parts' in it)];
  // Without a base, more is sent.
  if (base && 'parts' in base) recording.known = await album.lend(base).catch(() => recording.known);
  const { installs, unread, ...cut } = await inTime(signal, (either) =>
    link.snapshots.capture(parts, createdAt, recording, either),
  );
  const targets = parts.filter(({ kind }) => kind === 'disk' || kind === 'memory').map(({ target }) => target);
  if (targets.length > 0) await noteWork(archive, container, () => link.looks.areBare(targets, signal));
  if (unread > 0) {
    const reason = `${unread} changed files of the container's own disk are not saved: its user may not read them.`;
    archive.context.emit({ type: 'warning', key: archive.key, reason });
  }
  const snapshot = {
    ...{ ...newNote((earlier.at(-1)?.number ?? 0) + 1), image, imageId },
    ...{ ...(await recording.finish(cut.parts)), ...(mounted.length > 0 && { mounted }) },
  };
  return { snapshot, installs, unread };
}
