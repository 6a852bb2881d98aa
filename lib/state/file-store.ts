import { readFileSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type {
  Entry,
  KeyRecord,
  Scrub,
  Store,
  StoreContext,
  StoreNotes,
  StoreSnapshots,
  StoreSpares,
  TrashItem,
  TrashRequest,
  Unlock,
} from '../contract/store.js';
import { throwIfShortage } from '../host/shortage.js';
import { type Origin, readOrigin, readRecord } from '../policy/record.js';
import { ageOf, stamp } from '../util/stamp.js';
import type { Bases } from './bases.js';
import { type Claim, Claims } from './claims.js';
import { DataFolders, type Depth } from './data.js';
import {
  type Document,
  decodeDocument,
  isDiskFull,
  namesIn,
  randomId,
  readDocument,
  removeFile,
  stateError,
  writeDocument,
} from './files.js';
import { fullDiskError, isFullDiskError } from './full-disk.js';
import { type Install, openInstall } from './install.js';
import { Locks } from './locks.js';
import { setMark } from './marks.js';
import { NoteFiles } from './notes.js';
import { Owners } from './owners.js';
import { Renewals } from './renewals.js';
import { Spares } from './spares.js';
import { sweepIfDue } from './sweep-gate.js';
import { type Erase, Trash } from './trash.js';

const READ_AT_ONCE = 32;

interface Parts {
  install: Install;
  owners: Owners;
  holders: Claims;
  lockClaims: Claims;
  locks: Locks;
  data: DataFolders;
  trash: Trash;
  spares: Spares;
  renewals: Renewals;
  notes: NoteFiles;
}

const originOf = (record: Document): Origin => (typeof record === 'object' ? readOrigin(record) : {});

/** The state directory. lib/state/README.md has its layout. */
export class FileStore implements Store {
  readonly #context: StoreContext;
  readonly #erase: Erase | undefined;
  #opened: Parts | undefined;

  readonly spares: StoreSpares = {
    prepare: (...args) => this.#use(({ spares }) => spares.prepare(...args)),
    list: () => this.#use(({ spares }) => spares.list()),
    giveData: (spare, id) => this.#use(({ spares }) => spares.giveData(spare, id)),
    linkData: (...args) => this.#use(({ spares }) => spares.linkData(...args)),
    dropData: (...args) => this.#use(({ spares }) => spares.dropData(...args)),
    bind: (...args) => this.#use(({ spares }) => spares.bind(...args)),
    unbind: (...args) => this.#use(({ spares }) => spares.unbind(...args)),
    bindings: (passes) => {
      try {
        return this.#parts.spares.bindings(passes);
      } catch (error) {
        throw stateError(this.#context.stateDir, error);
      }
    },
  };

  readonly snapshots: StoreSnapshots = {
    mark: (id, mark, signal) => this.#use(({ data }) => setMark(data.sourceOf(id), mark, () => this.#draft(signal))),
    renew: (id, mark, replaced, signal) =>
      this.#use(async ({ renewals, trash }) => {
        await renewals.begin(id, mark, replaced, signal);
        const location = renewals.finish(id);
        // What this user can't delete is the next sweep's.
        if (location) await trash.delete({ location }, async () => {}, signal).catch(() => {});
      }),
  };

  readonly notes: StoreNotes = {
    read: (id) => this.#use(({ notes }) => notes.read(id)),
    readAll: () => this.#use(({ notes }) => notes.readAll()),
    write: (id, note, signal) => this.#use(async ({ notes }) => notes.write(id, note, await this.#draft(signal))),
    delete: (id) => this.#use(({ notes }) => notes.delete(id)),
  };

  constructor(context: StoreContext, erase?: Erase) {
    this.#erase = erase;
    this.#context = context;
  }

  get bases(): Bases {
    return this.#parts.data.bases;
  }

  identity(): { scope: string; salt: string } {
    return this.#parts.install;
  }

  tryLock(id: string, signal: AbortSignal): Promise<Unlock | undefined> {
    return this.#use(async ({ locks, renewals }) => {
      const unlock = await locks.tryLock(id, signal);
      try {
        if (unlock) renewals.finish(id);
        return unlock;
      } catch (error) {
        await unlock?.();
        throw error;
      }
    });
  }

  ownerState(owner: string): ReturnType<Store['ownerState']> {
    return this.#use(async ({ owners }) => owners.stateOf(owner));
  }

  read(id: string, _signal?: AbortSignal, depth?: 'quick'): Promise<Entry> {
    return this.#use(async ({ holders }) => this.#entry(id, await holders.live(id), depth ?? 'whole'));
  }

  readAll(): Promise<Entry[]> {
    return this.#use(async ({ holders, data, install, renewals }) => {
      const records = (await namesIn(join(install.root, 'records'))).map((name) => name.replace(/\.json$/, ''));
      const claims = await holders.live();
      const names = new Set([
        ...records,
        ...(await data.ids()),
        ...(await renewals.ids()),
        ...claims.map(({ id }) => id),
      ]);
      const ids = [...names].filter((name) => /^[0-9a-f]{32}$/.test(name));
      const entries: Entry[] = [];
      for (let start = 0; start < ids.length; start += READ_AT_ONCE) {
        entries.push(
          ...(await Promise.all(
            ids.slice(start, start + READ_AT_ONCE).map((id) => this.#entry(id, claims, 'emptiness')),
          )),
        );
      }
      return entries;
    });
  }

  write(id: string, { idleMs, ...record }: KeyRecord, signal: AbortSignal): Promise<void> {
    return this.#use(async ({ install }) => {
      const [draft] = await Promise.all([
        this.#draft(signal),
        mkdir(join(install.root, 'records'), { recursive: true, mode: 0o700 }),
      ]);
      await writeDocument(this.#recordPath(id), draft, { ...record, usedAt: stamp(idleMs), revision: randomId() });
    });
  }

  forget(id: string): Promise<void> {
    return this.#use(() => removeFile(this.#recordPath(id)));
  }

  hold(id: string, signal: AbortSignal): Promise<void> {
    return this.#use(({ holders }) => holders.add(id, signal));
  }

  letGo(id: string): Promise<void> {
    return this.#use(({ holders }) => holders.remove(id));
  }

  prepareData(id: string, signal: AbortSignal): ReturnType<Store['prepareData']> {
    return this.#use(async ({ data }) => data.prepare(id, await this.#draft(signal)));
  }

  trashData(id: string, _signal: AbortSignal, { reason }: TrashRequest): Promise<boolean> {
    return this.#use(async () => this.#trashDataSync(id, reason) !== undefined);
  }

  deleteEmptyData(id: string, signal: AbortSignal): Promise<boolean> {
    return this.#use(({ data, trash }) =>
      data.deleteIfEmpty(id, (source) => trash.discard(source, id, originOf(this.#recordSync(id)), signal)),
    );
  }

  restoreData({ location, id }: TrashItem): Promise<void> {
    return this.#use(({ data }) => data.moveIn(location, id));
  }

  listTrash(): Promise<TrashItem[]> {
    return this.#use(({ trash }) => trash.list((id) => originOf(this.#recordSync(id))));
  }

  deleteTrash(item: TrashItem, scrub: Scrub, signal: AbortSignal): Promise<void> {
    return this.#use(({ trash }) => trash.delete(item, scrub, signal));
  }

  sweepIfDue(intervalMs: number, sweep: () => Promise<void>, signal: AbortSignal): Promise<void> {
    return this.#use(({ install }) => sweepIfDue(install.root, () => this.#draft(signal), intervalMs, sweep));
  }

  tidy(signal: AbortSignal): Promise<void> {
    return this.#use(async ({ owners, holders, lockClaims, install, data }) => {
      const drafts = join(install.root, 'drafts');
      for (const name of await namesIn(drafts)) {
        if (owners.stateOf(name.split('.')[0] ?? '') !== 'alive')
          await rm(join(drafts, name), { recursive: true, force: true });
      }
      await holders.dropDead();
      await lockClaims.dropDead();
      await owners.dropDead();
      for (const path of await data.links.strays()) await this.#tidyStray(path, signal);
    });
  }

  async close(isClean: boolean): Promise<void> {
    this.closeSync(isClean, []);
  }

  closeSync(isClean: boolean, resetIds: readonly string[]): void {
    const parts = this.#opened;
    if (!parts) return;
    const steps = [
      ...resetIds.map((id) => () => this.#trashDataSync(id, 'reset')),
      () => parts.holders.removeAllSync(),
      () => parts.lockClaims.removeAllSync(),
      () => parts.owners.end(!isClean),
    ];
    for (const step of steps) {
      try {
        step();
      } catch {}
    }
  }

  get #parts(): Parts {
    if (this.#opened) return this.#opened;
    const { stateDir, profile, owner } = this.#context;
    try {
      const install = openInstall(stateDir, profile);
      const owners = new Owners(install.root, owner);
      const lockClaims = new Claims(join(install.root, 'locks'), owners, owner);
      const holders = new Claims(join(install.root, 'holders'), owners, owner);
      const folders = { data: new DataFolders(install), trash: new Trash(install.root, this.#erase) };
      const common = { root: install.root, ...folders, draft: (signal: AbortSignal) => this.#draft(signal) };
      const spares = new Spares(common);
      const trashData = (id: string, isDoomed: boolean) => this.#trashDataSync(id, 'rollback', isDoomed);
      const renewals = new Renewals({ ...common, trashData });
      const locks = new Locks(lockClaims);
      const notes = new NoteFiles(install.root);
      this.#opened = { install, owners, holders, lockClaims, locks, ...folders, spares, renewals, notes };
      return this.#opened;
    } catch (error) {
      throw stateError(stateDir, error);
    }
  }

  async #use<T>(task: (parts: Parts) => T | Promise<T>): Promise<T> {
    try {
      return await task(this.#parts);
    } catch (error) {
      const { stateDir } = this.#context;
      if (!isDiskFull(error) && !isFullDiskError(error)) throw stateError(stateDir, error);
      throw await fullDiskError(
        stateDir,
        this.#opened?.install.root,
        isDiskFull(error) ? error : (error as Error).cause,
      );
    }
  }

  async #entry(id: string, claims: readonly Claim[], depth: Depth): Promise<Entry> {
    const [document, data] = await Promise.all([
      readDocument(this.#recordPath(id)),
      this.#parts.data.describe(this.#parts.renewals.sourceOf(id), depth),
    ]);
    const holders = claims
      .filter((claim) => claim.id === id)
      .map(({ owner }) => ({ id: owner, pid: Number.parseInt(owner, 10) }));
    if (typeof document !== 'object') return { id, record: document, revision: document, holders, data };
    return { id, ...readRecord(document, ageOf(document.usedAt)), revision: String(document.revision), holders, data };
  }

  #trashDataSync(id: string, reason: TrashRequest['reason'], isDoomed = false): string | undefined {
    const { data, trash } = this.#parts;
    const record = this.#recordSync(id);
    return record === 'newer' ? undefined : trash.add(data.sourceOf(id), id, { ...originOf(record), reason }, isDoomed);
  }

  /** A folder that has lost its link may hold a user's files, so it goes to the trash. */
  async #tidyStray(path: string, signal: AbortSignal): Promise<void> {
    const { locks, data, trash } = this.#parts;
    const id = basename(path);
    const unlock = await locks.tryLock(id, signal);
    try {
      const record = this.#recordSync(id);
      if (!unlock || record === 'newer') return;
      if (path !== data.pathOf(id) && path !== data.sourceOf(id)) trash.add(path, id, originOf(record));
      data.links.dropTraces(path);
    } finally {
      await unlock?.();
    }
  }

  #recordSync(id: string): Document {
    try {
      return decodeDocument(readFileSync(this.#recordPath(id), 'utf8'));
    } catch (error) {
      throwIfShortage(error);
      return 'missing';
    }
  }

  #recordPath(id: string): string {
    return join(this.#parts.install.root, 'records', `${id}.json`);
  }

  /** An unused path, named for this owner so that it is tidied if the owner dies. */
  async #draft(signal: AbortSignal): Promise<string> {
    const folder = join(this.#parts.install.root, 'drafts');
    this.#parts.owners.register(signal);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    return join(folder, `${this.#context.owner}.${randomId()}`);
  }
}
