import type { Note } from './notes.js';
import type { Holder, TrashEntry } from './results.js';
import type { Remembered } from './settings.js';
import type { Retention, Spec } from './spec.js';

export interface StoreContext {
  profile: string;
  stateDir: string;
  /** This supervisor: its pid, a dash, and random hex. */
  owner: string;
}

export interface DataLocation {
  /**
   * Changes whenever the key gets other storage, so that a container which mounts the old one is not reused.
   * Empty if that can't be told.
   */
  token: string;
  /** A host folder that holds `workspace` and `home`, or whatever names the storage to the store's own backend. */
  source: string;
  /** Changes when the same storage moves. A running container's mounts follow it, but one that has stopped can't find it. */
  place?: string | undefined;
  mark?: SnapshotMark | undefined;
}

export interface KeyRecord {
  key: string;
  /** Time since the last use. */
  idleMs: number;
  /** A persistent container was made and nobody asked for its removal: if it is gone, it was lost. */
  expectsContainer: boolean;
  image: string;
  /** For `list()`. A store that drops it loses nothing else. */
  outdated?: readonly string[];
  /** Undefined for a key that only 0.1.0 or 0.2.0 has used, as `retention` is. */
  remembered?: Remembered;
  /** What the key's last host said, without the defaults. Infinity is stored as null. */
  retention?: Partial<Retention>;
}

/** All that a store knows about one key, which it knows by a hashed id of `a-z0-9`. */
export interface Entry {
  id: string;
  /** `newer`: written in a format that this version must not touch. */
  record: KeyRecord | 'missing' | 'damaged' | 'newer';
  /** The record's last use can't be dated, as after a clock was set back. Its `idleMs` is then 0. */
  isUndated?: boolean;
  /** Changes with every `write` of the record. */
  revision: string;
  /** Live holders only. */
  holders: Holder[];
  data: (DataLocation & DataContents) | undefined;
}

/** What is known of a key's storage. Each is false when it can't be told. */
export interface DataContents {
  /** It holds only what the image gave it, and so may be deleted. */
  empty: boolean;
  /** No file of the user's was seen in it, though it may hold folders, or snapshots of nothing. No ground to delete it. */
  bare?: boolean;
}

/** Why data goes to the trash. */
export interface TrashRequest extends Pick<DataContents, 'bare'> {
  reason: Exclude<TrashEntry['reason'], 'unknown'>;
}

/** `remembered` and `retention` are those of the key's record when the data arrived. */
export interface TrashItem extends DataContents, Pick<KeyRecord, 'remembered' | 'retention'> {
  /** The id of the key that it came from. */
  id: string;
  key: string | undefined;
  /** Where a person can find it. */
  location: string;
  /** Time since its arrival; undefined if that can't be told, and then it is never deleted. Infinity once half deleted. */
  ageMs: number | undefined;
  image: string | undefined;
  /** Without one, it is deleted only by a `trashMs` that was said. */
  reason?: TrashRequest['reason'];
  mark?: SnapshotMark | undefined;
}

export type Unlock = () => Promise<void>;

/** The backend's way to empty storage that holds what only the sandbox's root may delete. */
export type Scrub = (path: string) => Promise<void>;

export interface SpareId {
  /** The supervisor that made it. */
  maker: string;
  creation: string;
}

/** Says whose a container is that was made as a spare, since its labels can't be changed. */
export interface SpareBinding {
  key: string;
  creation: string;
  /** The container's name from now on. */
  name: string;
}

/** Each spare's storage, and which key has taken which spare. */
export interface StoreSpares {
  /** Resolves to the storage of a `disk` workspace. From here on, `ownerState` must show that the maker is alive. */
  prepare(spare: SpareId, workspace: Spec['workspace'], signal: AbortSignal): Promise<DataLocation | undefined>;
  /** Every spare that may have a container, storage, or a link to a key's. */
  list(signal: AbortSignal): Promise<SpareId[]>;
  /** Makes the spare's storage the key's, and links it. A running container's mounts must follow. */
  giveData(spare: SpareId, id: string, signal: AbortSignal): Promise<void>;
  /** Lets a container that starts again find the key's storage where the spare's was. It may be repeated. */
  linkData?(spare: SpareId, id: string): Promise<void>;
  /** Deletes the spare's own storage, or the link to a key's; never the key's data. */
  dropData(spare: SpareId, signal: AbortSignal): Promise<void>;
  /** This and the next two are for a backend whose `rename` can't change labels. */
  bind?(binding: SpareBinding, signal: AbortSignal): Promise<void>;
  unbind?(binding: SpareBinding): Promise<void>;
  /** Those whose key's id and creation pass. Synchronous, so that an exit handler can finish a stop. */
  bindings?(passes: (id: string, creation: string) => boolean): SpareBinding[];
}

/** Says where the snapshots of some storage are. It goes to the trash and back with that storage. Keep it as it is, as JSON. */
export interface SnapshotMark {
  /** Their folder in the snapshot store. */
  album: string;
  /** The snapshot store, unless it is the state directory's. */
  dir?: string | undefined;
  /** One of them may hold a file of the user's. */
  hasWork: boolean;
  /** The storage is to be filled from one, and is of no use without it. */
  awaits: boolean;
}

/** What becomes of the storage that `renew` replaces: it is deleted, or goes to the trash with another mark or none. */
export type ReplacedStorage = 'delete' | { mark: SnapshotMark | undefined };

/** Ties a key's storage to its snapshots. Storage with a mark is not `empty`. Both are called under the key's lock. */
export interface StoreSnapshots {
  /** The key has storage. */
  mark(id: string, mark: SnapshotMark | undefined, signal: AbortSignal): Promise<void>;
  /** Gives the key new, empty storage with this mark. If this process dies meanwhile, the key has the old or the new. */
  renew(id: string, mark: SnapshotMark, replaced: ReplacedStorage, signal: AbortSignal): Promise<void>;
}

/** For `supervisor.notes`. An id has a key's form, and no key has it. `write` and `delete` are called under its lock. */
export interface StoreNotes {
  read(id: string, signal: AbortSignal): Promise<Note | 'newer' | undefined>;
  /** Without those that this version can't read. */
  readAll(signal: AbortSignal): Promise<Note[]>;
  write(id: string, note: Note, signal: AbortSignal): Promise<void>;
  delete(id: string, signal: AbortSignal): Promise<void>;
}

/** What processes that share sandboxes must agree on, and an engine can't tell them; see docs/backends.md. */
export interface Store {
  /** It can't look inside its storage. The supervisor then looks through the key's container, to tell `trashData`. */
  readonly isOpaque?: boolean;
  readonly spares?: StoreSpares;
  readonly snapshots?: StoreSnapshots;
  readonly notes?: StoreNotes;

  /** `scope` (at most 32 characters of `a-z0-9`) sets this install and profile apart. `salt` never leaves the process. */
  identity(): { scope: string; salt: string };

  /** One attempt at a key's exclusive lock. The lock of an owner that died is free. */
  tryLock(id: string, signal: AbortSignal): Promise<Unlock | undefined>;
  /** `unknown` when the store has no trace of the owner. */
  ownerState(owner: string, signal: AbortSignal): Promise<'alive' | 'dead' | 'unknown'>;

  /** With `quick`, the caller has no use for `data.empty`, which may then be false. */
  read(id: string, signal: AbortSignal, depth?: 'quick'): Promise<Entry>;
  /** Every key with a record or data. */
  readAll(signal: AbortSignal): Promise<Entry[]>;
  write(id: string, record: KeyRecord, signal: AbortSignal): Promise<void>;
  /** Drops the key's record. Called under its lock. */
  forget(id: string, signal: AbortSignal): Promise<void>;
  /** Makes this owner a holder of the key until `letGo`, `close` or its death. */
  hold(id: string, signal: AbortSignal): Promise<void>;
  letGo(id: string, signal: AbortSignal): Promise<void>;

  /** The key's storage, made if there is none. This and the next three are called under the key's lock. */
  prepareData(id: string, signal: AbortSignal): Promise<DataLocation>;
  /** False if there was no data. */
  trashData(id: string, signal: AbortSignal, trashing: TrashRequest): Promise<boolean>;
  /** Deletes the key's storage only if it is empty, and says whether it is gone. */
  deleteEmptyData(id: string, signal: AbortSignal): Promise<boolean>;
  /** Called only when the key has no storage. */
  restoreData(item: TrashItem, signal: AbortSignal): Promise<void>;
  /** Newest first. */
  listTrash(signal: AbortSignal): Promise<TrashItem[]>;
  deleteTrash(item: TrashItem, scrub: Scrub, signal: AbortSignal): Promise<void>;

  /** Runs `sweep` unless some process is running one, or began one that succeeded within the interval. */
  sweepIfDue(intervalMs: number, sweep: () => Promise<void>, signal: AbortSignal): Promise<void>;
  /** Drops what dead owners left behind. */
  tidy(signal: AbortSignal): Promise<void>;

  /** Ends this owner. Unless all of its containers are dealt with, others must see it as dead rather than unknown. */
  close(isClean: boolean, signal: AbortSignal): Promise<void>;
  /** The same at exit, after moving the data of unfinished resets to the trash. Never throws. */
  closeSync(isClean: boolean, resetIds: readonly string[], timeoutMs: number): void;
}
