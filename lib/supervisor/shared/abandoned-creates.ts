import type { Container } from '../../contract/backend.js';
import type { Store } from '../../contract/store.js';
import { keyId, LABEL } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import { backoff } from '../../util/backoff.js';
import { pause, withDeadline } from '../../util/timing.js';
import type { CleanupWorkers } from './cleanup-workers.js';
import { lockKey } from './key-lock.js';
import type { OwnContainers } from './own-containers.js';

/** About two minutes in all, which is as long as a create may take. */
const LOOKS = 7;
const lookDelay = backoff(1000, 64_000);
/** A stop may be waiting for it. */
const FIRST_LOOK_MS = 3000;
const LOCK_WAIT_MS = 10_000;

export interface AbandonedCreate {
  key: string;
  creation: string;
  /** Of a `turn` or `session` container. */
  isOwned: boolean;
}

/** Removes what a create made that was given up. It keeps looking, since one can land after it was called off. */
export class AbandonedCreates {
  readonly #containers: OwnContainers;
  readonly #store: Store;
  readonly #cleaners: CleanupWorkers;
  readonly #signal: AbortSignal;
  readonly #watched = new Map<string, AbandonedCreate>();

  constructor(containers: OwnContainers, store: Store, cleaners: CleanupWorkers, signal: AbortSignal) {
    this.#containers = containers;
    this.#store = store;
    this.#cleaners = cleaners;
    this.#signal = signal;
  }

  get isAnyOwned(): boolean {
    return [...this.#watched.values()].some(({ isOwned }) => isOwned);
  }

  made({ labels }: Container): boolean {
    return this.#watched.has(labels[LABEL.creation] ?? '');
  }

  /** Under the key's lock. False if the container is known to be there still. */
  async undo(create: AbandonedCreate, made: Container | 'asked-for'): Promise<boolean> {
    const tooSlow = (): Error => new Error('too slow');
    const look = (): Promise<Container | undefined> =>
      withDeadline(FIRST_LOOK_MS, tooSlow, this.#signal, (deadline) => this.#find(create, deadline));
    const container = made === 'asked-for' ? await look().catch(() => undefined) : made;
    const isRemoved = container !== undefined && (await this.#remove(container).catch(() => false));
    if (!isRemoved) this.#watch(create);
    return isRemoved || container === undefined;
  }

  /** The last look, at `close()`. What lands later is the reaper's. */
  async lookOnce(): Promise<void> {
    await Promise.allSettled([...this.#watched.values()].map((create) => this.#removeIfLanded(create)));
  }

  async #find({ key, creation }: AbandonedCreate, signal = this.#signal): Promise<Container | undefined> {
    return (await this.#containers.ofKey(keyId(key), signal)).find(({ labels }) => labels[LABEL.creation] === creation);
  }

  #watch(create: AbandonedCreate): void {
    this.#watched.set(create.creation, create);
    this.#keepLooking(create)
      .catch(() => {})
      .finally(() => this.#watched.delete(create.creation));
  }

  async #remove(container: Container): Promise<boolean> {
    return (await this.#cleaners.run((deadline) => this.#containers.remove([container], true, deadline))).size === 0;
  }

  async #keepLooking(create: AbandonedCreate): Promise<void> {
    for (let look = 1; look <= LOOKS; look++) {
      let hasLanded: boolean | undefined;
      // An engine that does not answer may still be about to do it, so that look does not count.
      while (hasLanded === undefined) {
        await pause(lookDelay(look), this.#signal);
        hasLanded = await this.#removeIfLanded(create).catch(() => undefined);
      }
      if (hasLanded) return;
    }
  }

  async #removeIfLanded(create: AbandonedCreate): Promise<boolean> {
    const container = await this.#find(create);
    if (!container) return false;
    const id = keyId(create.key);
    const unlock = await lockKey(this.#store, id, LOCK_WAIT_MS, this.#signal);
    try {
      // A persistent one has the key's name, so whoever wanted a container since has taken it for theirs.
      if (!create.isOwned && recordOf(await this.#store.read(id, this.#signal, 'quick'))?.expectsContainer) return true;
      if (await this.#remove(container)) return true;
      throw new Error('The engine would not remove it.');
    } finally {
      await unlock();
    }
  }
}
