import PQueue from 'p-queue';
import type { Container } from '../../contract/backend.js';
import { messageOf } from '../../contract/errors.js';
import type { LifecycleReport } from '../../contract/results.js';
import type { Lifetime } from '../../contract/spec.js';
import type { Entry } from '../../contract/store.js';
import { keyId, lifetimeOf } from '../../policy/identity.js';
import { effectOf, graceSecondsOf } from '../../policy/lifecycle.js';
import type { Context } from '../shared/context.js';
import { isFinal } from '../shared/errors.js';
import type { Held } from '../shared/held.js';
import { retentionFor } from '../shared/retention.js';
import { removeSandbox } from '../teardown/remove.js';
import { stopKey } from '../teardown/stop.js';
import { type Amendment, LastUse } from './last-use.js';
import { type Cleanup, covers, type FailedCleanup, type KeyState, restingState } from './state.js';

export interface HoldHooks {
  /** This process no longer holds the key. */
  onLetGo(): void;
  /** A change that no caller waits on has ended. */
  onChange(): void;
}

export interface Cause {
  reason: string;
  /** The caller asked for it, so the next container is no surprise. */
  isAsked?: boolean;
  /** The commands that this call has killed. */
  dying?: Promise<unknown>;
  /** For a retry: containers that have changed since are spared. */
  askedAt?: number;
}

/**
 * This process's hold on one key. Every change of the key's state is a method here, and runs inside `change`, one at a
 * time; only a link may be lost at any time.
 */
export class Hold {
  readonly context: Context;
  readonly key: string;
  readonly id: string;
  readonly lastUse: LastUse;

  #state: KeyState = { name: 'free' };
  readonly #hooks: HoldHooks;
  readonly #changes = new PQueue({ concurrency: 1 });

  constructor(context: Context, key: string, hooks: HoldHooks) {
    this.context = context;
    this.key = key;
    this.id = keyId(key);
    this.#hooks = hooks;
    this.lastUse = new LastUse(context, key, () => this.changeInBackground(() => this.recordUse()));
  }

  get state(): KeyState {
    return this.#state;
  }

  get held(): Held | undefined {
    return 'held' in this.#state ? this.#state.held : undefined;
  }

  get failed(): FailedCleanup | undefined {
    return 'failed' in this.#state ? this.#state.failed : undefined;
  }

  get lifetime(): Lifetime | undefined {
    if (this.held) return lifetimeOf(this.held.container);
    return this.#state.name === 'acquiring' ? this.#state.lifetime : undefined;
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

  /** Gives up the link that it has, and holds what `get` finds. `get` is told of a container of our own that may still be there. */
  async acquire<T extends { held: Held }>(
    lifetime: Lifetime,
    get: (own: Held | undefined) => Promise<T | undefined>,
  ): Promise<T | undefined> {
    let held = this.lifetime === 'persistent' ? undefined : this.held;
    this.held?.link.destroy();
    this.#state = { name: 'acquiring', lifetime, held };
    try {
      const acquired = await get(held);
      acquired?.held.link.onLost(() => this.markUnreachable(acquired.held));
      held = acquired?.held;
      return acquired;
    } finally {
      await this.#settle(held);
    }
  }

  /** `endTurn()`, `release()`, and all that acts as they do. Undefined if this process had nothing to remove. */
  async leave(call: 'endTurn' | 'release', cause: Cause): Promise<LifecycleReport | undefined> {
    await this.retryFailedCleanup();
    const { held } = this;
    const effect = held ? effectOf(call, lifetimeOf(held.container)) : 'nothing';
    if (effect === 'remove') return this.cleanUp('remove', cause);
    if (held && effect === 'let-go') await this.letGo(held, cause.reason);
    return undefined;
  }

  /** Its success settles an earlier failure that it covers. Its own failure stays on the books, to be tried again. */
  async cleanUp(cleanup: Cleanup, cause: Cause): Promise<LifecycleReport> {
    const { context, key, held, failed } = this;
    const { reason, dying, askedAt = Infinity } = cause;
    const beganAt = Date.now();
    const uncovered = failed && !covers(cleanup, failed.cleanup) ? failed : undefined;
    const wasThere = ({ changedAt = 0, state }: Container): boolean => changedAt <= askedAt || state === 'stopped';
    this.#state = { name: 'removing', held, failed };
    if (cause.isAsked) context.history.removedOnRequest(this.id);
    try {
      const report =
        cleanup === 'remove'
          ? await this.#removeOwn(cause)
          : await stopKey(context, { key, reason, held, dying, passes: wasThere, trash: cleanup === 'reset' });
      await this.#settle(undefined, uncovered);
      return report;
    } catch (error) {
      const failures = (failed?.failures ?? 0) + 1;
      const own = { cleanup, askedAt: Math.min(askedAt, beganAt), reason: messageOf(error), failures };
      await this.#settle(held, uncovered ?? (isFinal(error) ? undefined : own));
      throw error;
    }
  }

  /** Comes before anything else that is done with the key, so that nothing runs in a container which should be gone. */
  async retryFailedCleanup(): Promise<void> {
    if (!this.failed) return;
    const { cleanup, askedAt } = this.failed;
    const reason = cleanup === 'remove' ? 'an earlier removal had failed' : `${cleanup}() was called`;
    await this.cleanUp(cleanup, { reason, askedAt });
  }

  /** Removes every container of a key whose data is about to be replaced, under its lock. A failure is not retried. */
  async vacate(entry: Entry, { reason, dying }: Cause): Promise<Omit<LifecycleReport, 'data'>> {
    const { context, key, held } = this;
    this.#state = { name: 'removing', held, failed: undefined };
    const removal = { key, reason, held, dying, others: { entry, passes: () => true } };
    const { commandsKilled, jobsKilled, container } = await removeSandbox(context, removal).catch(async (error) => {
      await this.#settle(held);
      throw error;
    });
    context.history.removedOnRequest(this.id);
    await this.#settle(undefined);
    return { commandsKilled, jobsKilled, container };
  }

  async #removeOwn({ reason, dying }: Cause): Promise<LifecycleReport> {
    const { context, key, held } = this;
    const { commandsKilled, jobsKilled, container, workspace } = await removeSandbox(context, {
      key,
      reason,
      held,
      dying,
    });
    await this.recordUse(undefined, container === 'absent');
    return { commandsKilled, jobsKilled, container, data: workspace === 'memory' ? 'none' : 'kept' };
  }

  /** Ends a change. With no container left, this process stops being a holder. */
  async #settle(held: Held | undefined, failed?: FailedCleanup): Promise<void> {
    const { store, signal } = this.context;
    this.#state = restingState(held, failed);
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
    this.#state = { name: 'releasing', held };
    const closing = held.link.close(graceSecondsOf(retentionFor(this.context, held.memory), this.lastUse.idleMs));
    await this.recordUse();
    await Promise.all([closing, this.#settle(undefined)]);
    emit({ type: 'released', key: this.key, container: held.container.name, reason });
  }

  /** The container can't be reached, so the next call must ask the engine. */
  markUnreachable(held: Held): void {
    if (held.link.isClosed) return;
    held.link.destroy();
    if (this.#state.name === 'held' && this.held === held) this.#state = { name: 'unreachable', held };
    this.context.emit({ type: 'lost', key: this.key, container: held.container.name, reason: 'it stopped answering' });
    // A container of our own stays held until the engine says that it is gone.
    this.changeInBackground(async () => {
      if (this.held === held && this.lifetime === 'persistent') await this.#settle(undefined, this.failed);
    });
  }

  /** Never throws. It takes the key's lock. With its container lost, a missing record may be the work of `destroy()`. */
  async recordUse(amendment?: Amendment, isLost = this.#state.name === 'unreachable'): Promise<void> {
    if (!this.held) return;
    const { image, memory } = this.held;
    const fallback = { ...memory, image, expectsContainer: this.lifetime === 'persistent' };
    await this.lastUse.write(isLost ? undefined : fallback, amendment);
  }

  /** The supervisor's time is up. */
  abandon(): void {
    this.held?.link.destroy();
    this.lastUse.stop();
  }
}
