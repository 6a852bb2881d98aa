import { randomBytes } from 'node:crypto';
import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import type { DataLocation, Entry, SnapshotMark, StoreSnapshots } from '../../contract/store.js';
import { Unreachable } from '../../link/not-begun.js';
import { keyId } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import { isDiskFull } from '../../state/files.js';
import type { Album } from '../../state/snapshots/album.js';
import type { Pending, StoredSnapshot } from '../../state/snapshots/notes.js';
import { clearOldLeftovers, type OldSnapshot, oldSnapshots } from '../../state/snapshots/old-trees.js';
import type { Context } from '../shared/context.js';
import { newerFormat } from '../shared/errors.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';
import { albumLeftBehind, scrubWith } from './empty-trash.js';

export type Listed = StoredSnapshot | OldSnapshot;

/** One key's snapshots, for the length of one call. */
export class Archive {
  readonly context: Context;
  readonly key: string;
  readonly id: string;
  /** The key's storage, as this call has found or made it. */
  data: DataLocation | undefined;
  /** This call has left chunks that nothing needs, and is to delete them at once. */
  leavesGarbage = false;

  readonly #marks: StoreSnapshots;
  #album: Album | undefined;
  #image: string | undefined;

  /** Undefined if the backend has no snapshots. */
  static ifAny(context: Context, key: string, id = keyId(key)): Archive | undefined {
    const marks = context.backend.capabilities.isolation ? context.store.snapshots : undefined;
    return marks && new Archive(context, marks, key, id);
  }

  /** For a call that may store a snapshot. */
  static of(context: Context, key: string): Archive {
    const { backend, vaults } = context;
    const archive = Archive.ifAny(context, key);
    if (!archive) {
      const message = `The ${backend.name} backend has no snapshots. Use one with containers, or copy files with box.files.download().`;
      throw new SandboxError('UNSUPPORTED', message);
    }
    backend.snapshots?.check?.();
    if (vaults.own) return archive;
    throw new SandboxError(
      'UNSUPPORTED',
      `On the ${backend.name} backend, snapshots need a folder that outlasts this host. Give createSupervisor() a snapshotDir, or the command --snapshot-dir.`,
    );
  }

  private constructor(context: Context, marks: StoreSnapshots, key: string, id: string) {
    this.context = context;
    this.key = key;
    this.id = id;
    this.#marks = marks;
  }

  /** Undefined while the key has none. */
  get album(): Album | undefined {
    this.#album ??= this.data?.mark && this.context.vaults.albumOf(this.data.mark);
    return this.#album;
  }

  /** The key's data, if that is in the state directory. */
  get hostFolder(): string | undefined {
    return this.context.stateDir && this.data?.source;
  }

  lookAt(entry: Entry): this {
    [this.data, this.#album, this.#image] = [entry.data, undefined, recordOf(entry)?.image];
    return this;
  }

  /** Oldest first. */
  async list(): Promise<Listed[]> {
    // The old first: a conversion writes the new note before it deletes the old.
    const old = this.hostFolder ? await oldSnapshots(this.hostFolder) : [];
    const all = new Map([...old, ...((await this.album?.list()) ?? [])].map((snapshot) => [snapshot.id, snapshot]));
    return [...all.values()].sort((a, b) => a.number - b.number);
  }

  async find(idOrName: string): Promise<Listed> {
    const found = (await this.list()).findLast(({ id, name }) => id === idOrName || name === idOrName);
    if (found) return found;
    throw new SandboxError(
      'NOT_FOUND',
      `The sandbox ${JSON.stringify(this.key)} has no snapshot ${JSON.stringify(idOrName)}. snapshots() lists those that it has; after a reset(), restore() brings them back.`,
    );
  }

  /** Holds the key's lock for the task. All that follows is called under that lock. */
  async change<T>(action: string, signal: AbortSignal, task: (entry: Entry) => Promise<T>): Promise<T> {
    const { store } = this.context;
    return this.explaining(action, async () => {
      const unlock = await lockKey(store, this.id, DATA_LOCK_MS, this.context.signal, signal);
      try {
        const entry = await store.read(this.id, signal, 'quick');
        if (entry.record === 'newer') throw newerFormat(this.key);
        return await this.lookAt(entry).working(() => task(entry));
      } finally {
        await unlock();
      }
    });
  }

  /** Afterwards it deletes what the task has left that no snapshot needs. What can't be deleted now is the next sweep's. */
  async working<T>(task: () => Promise<T>): Promise<T> {
    try {
      return await task();
    } catch (error) {
      this.leavesGarbage ||= (await this.album?.hasLeftovers().catch(() => false)) === true;
      throw error;
    } finally {
      await this.tidy().catch(() => {});
    }
  }

  /** It works on a full disk. */
  async tidy(): Promise<void> {
    const { context, album, data, hostFolder } = this;
    const mark = data?.mark;
    if (album && (await album.tidy()) && !mark?.awaits) {
      await this.#setMark(undefined);
      await album.erase();
      // With the mark goes all that would lead destroy() to that store.
      this.leavesGarbage ||= mark?.dir !== context.vaults.own?.dir;
    }
    if (this.leavesGarbage) await context.vaults.sweep([mark], context.signal);
    this.leavesGarbage = false;
    if (hostFolder) await clearOldLeftovers(hostFolder, scrubWith(context, this.#image), context.signal);
  }

  /** Failures of the disk and of the agent become SNAPSHOT_FAILED. */
  async explaining<T>(action: string, task: () => Promise<T>, advice = 'Mend that, and try again.'): Promise<T> {
    try {
      return await task();
    } catch (error) {
      if (error instanceof Unreachable || (error instanceof SandboxError && codeOf(error) !== 'FILE_ERROR'))
        throw error;
      // A failure may hold names that the sandbox chose.
      const said = messageOf(error)
        .replace(/\.$/, '')
        .replace(/\p{Cc}/gu, '?');
      const cause = isDiskFull(error) ? `the disk is full (${said})` : said;
      const message = `Could not ${action} the sandbox ${JSON.stringify(this.key)}: ${cause}. ${advice}`;
      throw new SandboxError('SNAPSHOT_FAILED', message, { cause: error });
    }
  }

  /** Gives the key storage and an album, if it lacks them. */
  async open(signal: AbortSignal, place = this.context.vaults.own): Promise<Album> {
    if (this.album) return this.album;
    this.data ??= await this.context.store.prepareData(this.id, signal);
    const mark = { album: randomBytes(16).toString('hex'), dir: place?.dir, hasWork: false, awaits: false };
    const album = this.context.vaults.albumOf(mark);
    await album.make();
    await this.#setMark(mark).catch((error) => album.erase().then(() => Promise.reject(error)));
    this.#album = album;
    return album;
  }

  async amendMark(change: Partial<Pick<SnapshotMark, 'hasWork' | 'awaits'>>): Promise<void> {
    const mark = this.data?.mark;
    const amended = mark && { ...mark, ...change };
    if (amended?.hasWork !== mark?.hasWork || amended?.awaits !== mark?.awaits) await this.#setMark(amended);
  }

  /** Whether the key's storage has yet to make way for what is pending. */
  isInTheWay({ replaces }: Pending): boolean {
    return replaces !== undefined && replaces === this.data?.token;
  }

  /** Gives the key new storage for what is pending, once it has no container. The old goes to the trash, unless it `deletes`. */
  async makeWay({ replaces: _, displaced, ...pending }: Pending, signal: AbortSignal, deletes = false): Promise<void> {
    const { context, album, data } = this;
    if (!album || !data?.mark) return;
    const left = displaced && {
      ...{ ...data.mark, album: albumLeftBehind(data.mark, data.token), awaits: displaced.isWhole },
      hasWork: data.mark.hasWork && displaced.snapshot.parts.some(({ kind }) => kind === 'disk' || kind === 'memory'),
    };
    const leftAlbum = left && context.vaults.albumOf(left);
    await leftAlbum?.setPending(displaced);
    await leftAlbum?.tidy();
    await this.#marks.renew(this.id, { ...data.mark, awaits: true }, deletes ? 'delete' : { mark: left }, signal);
    await this.reread(signal);
    await album.setPending(pending);
  }

  async reread(signal: AbortSignal): Promise<Entry['data']> {
    const { data } = await this.context.store.read(this.id, signal, 'quick');
    this.data = data;
    return data;
  }

  async #setMark(mark: SnapshotMark | undefined): Promise<void> {
    await this.#marks.mark(this.id, mark, this.context.signal);
    this.data &&= { ...this.data, mark };
    if (!mark) this.#album = undefined;
  }
}
