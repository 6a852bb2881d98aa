// The snapshots that 0.2.0 kept in a key's data folder, as trees of hard links. Each is converted when it is first needed.
import { rmdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Scrub } from '../../contract/store.js';
import { isRecord } from '../../options/schema.js';
import { PART_KINDS, type Part } from '../../policy/chunks.js';
import { deleteFolder } from '../delete-folder.js';
import { namesIn, readDocument, removeFile } from '../files.js';
import { type SnapshotNote, toNote } from './notes.js';

export const SNAPSHOTS = 'snapshots';
/** What a rollback or a fork had left for the key's next container. It counts only beside its note. */
export const PENDING_TREE = 'pending';
export const PENDING_NOTE = 'pending.json';

export const treesOf = (source: string): string => join(source, SNAPSHOTS, 'trees');

export interface OldSnapshot extends SnapshotNote {
  old: {
    note: string;
    /** The folder to give a helper, and the trees' own below that. A sandbox's root may have made the latter. */
    mount: string;
    folder: string;
    imageId: string;
    /** Its owners are those of a user namespace that Podman made for the container. */
    hasOwnUsers: boolean;
    parts: (Part & { name: string })[];
    /** What the image has, and the container had not: relative paths, with a character for each byte. */
    removed: string[];
  };
}

function toPart(stored: unknown): OldSnapshot['old']['parts'] {
  if (!isRecord(stored)) return [];
  const { name, target } = stored;
  const kind = stored.kind === 'shells' ? 'own' : PART_KINDS.find((known) => known === stored.kind);
  const isSound = kind && typeof target === 'string' && typeof name === 'string' && /^[a-z0-9-]+$/.test(name);
  return isSound ? [{ name, kind, target }] : [];
}

async function read(path: string, mount: string, hasFolder: boolean): Promise<OldSnapshot | undefined> {
  const document = await readDocument(path);
  const note = toNote(document);
  if (!note || !isRecord(document) || !isRecord(document.contents)) return undefined;
  const { imageId, hasOwnUsers, parts, removed } = document.contents;
  if (typeof imageId !== 'string' || !Array.isArray(parts) || !Array.isArray(removed)) return undefined;
  const old = {
    ...{ note: path, mount, folder: hasFolder ? note.id : '.', imageId, hasOwnUsers: hasOwnUsers === true },
    // A pending snapshot's disk parts are in their place already.
    parts: parts.flatMap(toPart).filter(({ kind }) => hasFolder || kind !== 'disk'),
    removed: removed.map((gone) => String(gone).replace(/^\.\//, '')),
  };
  return { ...note, old };
}

export async function oldSnapshots(source: string): Promise<OldSnapshot[]> {
  const found: OldSnapshot[] = [];
  for (const name of (await namesIn(join(source, SNAPSHOTS))).filter((file) => file.endsWith('.json'))) {
    const snapshot = await read(join(source, SNAPSHOTS, name), treesOf(source), true);
    if (snapshot && name === `${snapshot.id}.json`) found.push(snapshot);
  }
  return found;
}

export const oldPending = (source: string): Promise<OldSnapshot | undefined> =>
  read(join(source, PENDING_NOTE), join(source, PENDING_TREE), false);

/** Its trees are leftovers from then on. */
export const dropOld = ({ old }: OldSnapshot): Promise<void> => removeFile(old.note);

export async function oldLeftovers(source: string): Promise<string[]> {
  const inData = await namesIn(source);
  const isSpent = inData.includes(PENDING_TREE) && !inData.includes(PENDING_NOTE);
  const spent = isSpent ? [join(source, PENDING_TREE)] : [];
  if (!inData.includes(SNAPSHOTS)) return spent;
  const names = await namesIn(join(source, SNAPSHOTS));
  const isStale = (name: string): boolean =>
    name.endsWith('.index') ? !names.includes(name.replace(/index$/, 'json')) : /\.(draft|staged)$/.test(name);
  const trees = (await namesIn(treesOf(source))).filter((name) => !names.includes(`${name}.json`));
  return [
    ...spent,
    ...names.filter(isStale).map((name) => join(source, SNAPSHOTS, name)),
    ...trees.map((name) => join(treesOf(source), name)),
  ];
}

/** It works on a full disk. */
export async function clearOldLeftovers(source: string, scrub: Scrub, signal: AbortSignal): Promise<void> {
  for (const path of await oldLeftovers(source)) await deleteFolder(path, scrub, signal);
  // Data with no snapshot must be able to count as empty. rmdir refuses a folder that holds one.
  for (const folder of [treesOf(source), join(source, SNAPSHOTS)]) await rmdir(folder).catch(() => {});
}
