import { messageOf } from '../../contract/errors.js';
import type { KeyRecord, Unlock } from '../../contract/store.js';
import { keyId } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import { after } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import { DATA_LOCK_MS, lockKey, lockKeyIfFree } from '../shared/key-lock.js';

/** A held sandbox is safe from the reaper whatever its record says, so the record may lag by this much. */
const RECORD_LAG_MS = 15_000;
/** Whoever has the key's lock for longer is using the key, and records that itself. */
const USE_LOCK_MS = 200;

/** What a call adds to the record, as that is by then. */
export interface Amendment {
  to(record: KeyRecord): Partial<KeyRecord>;
  /** Ends the wait for the key's lock. */
  signal: AbortSignal;
}

/** When this process last used a key, and the copy of that which other processes see. */
export class LastUse {
  readonly #context: Context;
  readonly #key: string;
  readonly #writeSoon: () => void;
  #users = 0;
  #endedAt = performance.now();
  /** By the wall clock, which unlike the other runs on while a laptop sleeps. */
  #refreshedAt = Date.now();
  #cancel: (() => void) | undefined;
  #hasWarned = false;

  constructor(context: Context, key: string, writeSoon: () => void) {
    this.#context = context;
    this.#key = key;
    this.#writeSoon = writeSoon;
  }

  get idleMs(): number {
    return this.#users > 0 ? 0 : performance.now() - this.#endedAt;
  }

  /** Returns the function that ends this use. */
  begin(): () => void {
    this.#users++;
    // After a long pause the record is far behind, and this process may end before the timer fires.
    if (Math.abs(Date.now() - this.#refreshedAt) > 2 * RECORD_LAG_MS) this.#refresh();
    this.#schedule();
    return () => {
      this.#users--;
      this.#endedAt = performance.now();
    };
  }

  /** Never throws. `fallback` mends a record that is missing or damaged. */
  async write(fallback: Omit<KeyRecord, 'idleMs' | 'key'> | undefined, amendment?: Amendment): Promise<void> {
    const { store, signal, emit } = this.#context;
    const id = keyId(this.#key);
    let unlock: Unlock | undefined;
    try {
      // The record is written whole, so without the lock this could undo another process's settings.
      unlock = await (amendment
        ? lockKey(store, id, DATA_LOCK_MS, signal, amendment.signal)
        : lockKeyIfFree(store, id, USE_LOCK_MS, signal));
      if (!unlock) return this.#schedule();
      const entry = await store.read(id, signal, 'quick');
      const record = recordOf(entry) ?? (fallback && { ...fallback, key: this.#key, idleMs: Infinity });
      if (!record) return;
      // Another holder may have used it later than we did.
      const idleMs = Math.min(record.idleMs, this.idleMs);
      if (entry.record !== 'newer') await store.write(id, { ...record, ...amendment?.to(record), idleMs }, signal);
      this.#hasWarned = false;
    } catch (error) {
      if (signal.aborted || amendment?.signal.aborted) return;
      if (!this.#hasWarned) emit({ type: 'warning', key: this.#key, reason: messageOf(error) });
      this.#hasWarned = true;
    } finally {
      await unlock?.();
    }
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #schedule(): void {
    this.#cancel ??= after(RECORD_LAG_MS, () => {
      this.#cancel = undefined;
      if (this.#users > 0) this.#schedule();
      this.#refresh();
    });
  }

  #refresh(): void {
    this.#refreshedAt = Date.now();
    this.#writeSoon();
  }
}
