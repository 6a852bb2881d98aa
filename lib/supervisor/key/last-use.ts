import { messageOf } from '../../contract/errors.js';
import type { KeyRecord } from '../../contract/store.js';
import { keyId } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import { after } from '../../util/timing.js';
import type { Context } from '../shared/context.js';

/** A held sandbox is safe from the reaper whatever its record says, so the record may lag by this much. */
const RECORD_LAG_MS = 15_000;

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
  async write(fallback: Omit<KeyRecord, 'idleMs' | 'key'>, changes: Partial<KeyRecord>): Promise<void> {
    const { store, signal, emit } = this.#context;
    const id = keyId(this.#key);
    try {
      const entry = await store.read(id, signal, 'quick');
      const record = recordOf(entry) ?? { ...fallback, key: this.#key, idleMs: Infinity };
      // Another holder may have used it later than we did.
      if (entry.record !== 'newer')
        await store.write(id, { ...record, ...changes, idleMs: Math.min(record.idleMs, this.idleMs) }, signal);
      this.#hasWarned = false;
    } catch (error) {
      if (!this.#hasWarned && !signal.aborted) emit({ type: 'warning', key: this.#key, reason: messageOf(error) });
      this.#hasWarned = true;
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
