import type { BackendSnapshots, CopyJob } from '../../contract/backend.js';
import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import type { StoredSnapshot } from '../../contract/snapshots.js';
import type { Spec } from '../../contract/spec.js';
import type { StoreSnapshots } from '../../contract/store.js';
import { keyId } from '../../policy/identity.js';
import type { Context } from '../shared/context.js';
import { newerFormat } from '../shared/errors.js';
import type { Held } from '../shared/held.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';
import { scrubWith } from './empty-trash.js';

/** One key's snapshots, as the store keeps them and the backend copies them. */
export class Archive {
  readonly id: string;
  readonly copier: BackendSnapshots;
  readonly stored: StoreSnapshots;
  readonly #context: Context;
  readonly #key: string;
  readonly #spec: Spec;

  /** Undefined if the backend has no snapshots. */
  static ifAny(context: Context, key: string, spec: Spec): Archive | undefined {
    const [stored, copier] = [context.store.snapshots, context.backend.snapshots];
    return stored && copier && new Archive(context, stored, copier, key, spec);
  }

  static of(context: Context, key: string, spec: Spec): Archive {
    const archive = Archive.ifAny(context, key, spec);
    archive?.copier.check();
    if (archive) return archive;
    throw new SandboxError(
      'UNSUPPORTED',
      `The ${context.backend.name} backend has no snapshots. Use docker() or podman(), or copy files with box.files.download().`,
    );
  }

  private constructor(context: Context, stored: StoreSnapshots, copier: BackendSnapshots, key: string, spec: Spec) {
    this.id = keyId(key);
    this.copier = copier;
    this.#context = context;
    this.stored = stored;
    this.#key = key;
    this.#spec = spec;
  }

  list(): Promise<StoredSnapshot[]> {
    return this.stored.list(this.id);
  }

  async find(idOrName: string): Promise<StoredSnapshot> {
    const found = (await this.list()).findLast(({ id, name }) => id === idOrName || name === idOrName);
    if (found) return found;
    throw new SandboxError(
      'NOT_FOUND',
      `The sandbox ${JSON.stringify(this.#key)} has no snapshot ${JSON.stringify(idOrName)}. snapshots() lists those that it has; after a reset(), restore() brings them back.`,
    );
  }

  /** Holds the key's lock for the task, and then deletes whatever it has left that no snapshot needs. */
  async change<T>(action: string, signal: AbortSignal, task: () => Promise<T>): Promise<T> {
    const { store } = this.#context;
    return this.explaining(action, async () => {
      const unlock = await lockKey(store, this.id, DATA_LOCK_MS, this.#context.signal, signal);
      try {
        if ((await store.read(this.id, signal, 'quick')).record === 'newer') throw newerFormat(this.#key);
        return await task().finally(() => this.clearLeftovers());
      } finally {
        await unlock();
      }
    });
  }

  /** Failures of the disk and of the copier become SNAPSHOT_FAILED. */
  async explaining<T>(action: string, task: () => Promise<T>, advice = 'Mend that, and try again.'): Promise<T> {
    try {
      return await task();
    } catch (error) {
      if (error instanceof SandboxError && codeOf(error) !== 'FILE_ERROR') throw error;
      const cause = messageOf(error).replace(/\.$/, '');
      const message = `Could not ${action} the sandbox ${JSON.stringify(this.#key)}: ${cause}. ${advice}`;
      throw new SandboxError('SNAPSHOT_FAILED', message, { cause: error });
    }
  }

  /** What can't be deleted now is the next sweep's. */
  async clearLeftovers(): Promise<void> {
    const scrub = scrubWith(this.#context, this.#spec.image);
    await this.stored.clearLeftovers(this.id, scrub, this.#context.signal).catch(() => {});
  }

  async job(signal: AbortSignal): Promise<CopyJob> {
    const { source } = await this.#context.store.prepareData(this.id, signal);
    const agentFolder = await this.#context.containers.doors?.forHelpers();
    return { scope: this.#context.store.identity().scope, spec: this.#spec, source, agentFolder };
  }

  /** It is a leftover until it is committed. */
  async capture({ container, image }: Held, signal: AbortSignal): Promise<StoredSnapshot> {
    const [job, earlier] = [await this.job(signal), await this.list()];
    const id = await this.stored.begin(this.id);
    const captured = await this.copier.capture({ ...job, container, id, others: earlier.map((it) => it.id) }, signal);
    return { id, name: null, createdAt: Date.now(), number: (earlier.at(-1)?.number ?? 0) + 1, image, ...captured };
  }

  /** Resolves to a new data folder with the snapshot's contents, which is a leftover until a key is given it. */
  async stage(snapshot: StoredSnapshot, isRollback: boolean, signal: AbortSignal): Promise<string> {
    const job = await this.job(signal);
    const staged = await this.stored.stage(this.id, snapshot, signal);
    await this.copier.stage({ ...job, snapshot, staged, isRollback }, signal);
    return staged;
  }
}
