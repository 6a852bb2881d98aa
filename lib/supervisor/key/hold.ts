import PQueue from 'p-queue';
import type { Lifetime } from '../../contract/spec.js';
import type { KeyRecord } from '../../contract/store.js';
import { keyId, lifetimeOf } from '../../policy/identity.js';
import { graceSecondsOf } from '../../policy/lifecycle.js';
import type { Context } from '../context.js';
import { retentionFor } from '../retention.js';
import { LastUse } from './last-use.js';
import { type FailedCleanup, type Held, type KeyState, restingState } from './state.js';

export interface HoldHooks {
  /** This process no longer holds the key. */
  onLetGo(): void;
  /** A change that no caller waits on has ended. */
  onChange(): void;
}

/** This process's hold on one key: its state, and the rule that changes to it go one at a time. */
export class Hold {
  readonly context: Context;
  readonly key: string;
  readonly id: string;
  readonly lastUse: LastUse;
  /** Set only inside `change`, except that a link may be lost at any time. */
  state: KeyState = { name: 'free' };

  readonly #hooks: HoldHooks;
  readonly #changes = new PQueue({ concurrency: 1 });

  constructor(context: Context, key: string, hooks: HoldHooks) {
    this.context = context;
    this.key = key;
    this.id = keyId(key);
    this.#hooks = hooks;
    this.lastUse = new LastUse(context, key, () => this.changeInBackground(() => this.recordUse()));
  }

  get held(): Held | undefined {
    return 'held' in this.state ? this.state.held : undefined;
  }

  get failed(): FailedCleanup | undefined {
    return 'failed' in this.state ? this.state.failed : undefined;
  }

  get lifetime(): Lifetime | undefined {
    if (this.held) return lifetimeOf(this.held.container);
    return this.state.name === 'acquiring' ? this.state.lifetime : undefined;
  }

  get isChanging(): boolean {
    return this.#changes.size + this.#changes.pending > 0;
  }

  change<T>(task: () => Promise<T>): Promise<T> {
    return this.#changes.add(task);
  }

  changeInBackground(task: () => Promise<unknown>): void {
    const done = (): void => void setImmediate(this.#hooks.onChange).unref();
    this.change(task).then(done, done);
  }

  /** Ends a change. With no container left, this process stops being a holder. */
  async settle(held: Held | undefined, failed?: FailedCleanup): Promise<void> {
    const { store, signal } = this.context;
    this.state = restingState(held, failed);
    if (signal.aborted) this.abandon();
    if (held) return;
    this.#hooks.onLetGo();
    this.lastUse.stop();
    // A claim that can't be dropped ends with this process.
    await store.letGo(this.id, signal).catch(() => {});
  }

  /** Leaves a persistent container running. */
  async letGo(held: Held, reason: string): Promise<void> {
    const { emit } = this.context;
    this.state = { name: 'releasing', held };
    const closing = held.link.close(graceSecondsOf(retentionFor(this.context, held.memory), this.lastUse.idleMs));
    await this.recordUse();
    await Promise.all([closing, this.settle(undefined)]);
    emit({ type: 'released', key: this.key, container: held.container.name, reason });
  }

  /** The container can't be reached, so the next call must ask the engine. */
  markUnreachable(held: Held): void {
    if (held.link.isClosed) return;
    held.link.destroy();
    if (this.state.name === 'held' && this.held === held) this.state = { name: 'unreachable', held };
    this.context.emit({ type: 'lost', key: this.key, container: held.container.name, reason: 'it stopped answering' });
    // A container of our own stays held until the engine says that it is gone.
    this.changeInBackground(async () => {
      if (this.held === held && this.lifetime === 'persistent') await this.settle(undefined, this.failed);
    });
  }

  /** Never throws. `changes` go into the record as well. */
  async recordUse(changes: Partial<KeyRecord> = {}): Promise<void> {
    if (!this.held) return;
    const { image, memory } = this.held;
    await this.lastUse.write({ ...memory, image, expectsContainer: this.lifetime === 'persistent' }, changes);
  }

  /** The supervisor's time is up. */
  abandon(): void {
    this.held?.link.destroy();
    this.lastUse.stop();
  }
}
