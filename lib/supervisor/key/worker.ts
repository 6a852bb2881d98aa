import PQueue from 'p-queue';
import type { DestroyReport, LifecycleReport, RestoreReport } from '../../contract/results.js';
import { Unreachable } from '../../link/not-begun.js';
import { unlessAborted } from '../../util/abort.js';
import { deferred, keepingAlive } from '../../util/timing.js';
import type { Access, Want } from '../settings/want.js';
import type { Context } from '../shared/context.js';
import type { Held } from '../shared/held.js';
import { eraseTrash, explainUnfinished } from '../teardown/destroy.js';
import { ensureHeld } from './ensure.js';
import type { Features } from './features.js';
import { Hold } from './hold.js';
import { type Call, InFlight, type Killer } from './in-flight.js';
import type { Places } from './places.js';
import { describeData, describeKey } from './report.js';
import { type RestoreOrder, restoreKey } from './restore.js';
import type { Cleanup } from './state.js';
import { KeyTimer, type Schedule } from './timer.js';
import { type Transfer, Transfers } from './transfers.js';

const MAX_TRIES = 4;

export interface WorkerHooks extends Features {
  /** A call has got its container, or has ended. */
  onProgress(): void;
  /** The worker holds and awaits nothing, and can be dropped. */
  onEmpty(): void;
}

export type Task<T> = (held: Held, signal: AbortSignal, onProgress: (bytes: number) => void) => Promise<T>;

export interface Lasting {
  /** Settles when the link ends, at the latest. */
  ended: Promise<unknown>;
}

/** Puts one key's calls in order. Each method takes its place before it first awaits. */
export class KeyWorker {
  readonly hold: Hold;

  readonly #places: Places;
  readonly #hooks: WorkerHooks;
  readonly #order = new PQueue({ concurrency: 1 });
  readonly #inFlight = new InFlight();
  readonly #transfers = new Transfers();
  readonly #stopsAsked = new Set<{ cleanup: Cleanup }>();
  readonly #timer: KeyTimer;
  #open = 0;
  #lasting = 0;
  #lastAccess: Access | undefined;

  constructor(context: Context, key: string, places: Places, hooks: WorkerHooks) {
    this.#places = places;
    this.#hooks = hooks;
    this.hold = new Hold(context, key, { onLetGo: () => places.free(this), onChange: () => this.#review() });
    const schedule: Schedule = (task) => {
      const signal = this.#inFlight.overtaken;
      // A failed removal is on the books, and a failed look at the jobs is made again.
      this.#track(this.#order.add(() => task(signal, () => this.#open > 1))).catch(() => {});
    };
    this.#timer = new KeyTimer(this.hold, schedule, () => this.#reconnect());
  }

  get isIdle(): boolean {
    return this.#open === 0 && !this.hold.failed;
  }

  /** The cleanups that have been asked for and have not succeeded yet. */
  get unfinishedCleanups(): Cleanup[] {
    const { failed } = this.hold;
    return [...this.#stopsAsked, ...(failed ? [failed] : [])].map(({ cleanup }) => cleanup);
  }

  /** Takes its place only to get a container; then it runs beside other calls. Undefined if it never began. */
  command<T extends { outcome: string }>(
    access: Access,
    signal: AbortSignal | undefined,
    task: (held: Held, signal: AbortSignal) => Promise<T>,
  ): Promise<T | undefined> {
    const wasInterrupted = (ending: T | undefined): boolean => (ending?.outcome ?? 'interrupted') === 'interrupted';
    return this.#inFlight.killable(signal, wasInterrupted, (call) =>
      this.#use(() => {
        const admitted = this.#track(this.#order.add(() => this.#admit(access, call)));
        return this.#retrying(admitted, access, call, (held) => task(held, call.signal));
      }),
    );
  }

  /** It gives way to a kill as a command does, but is not counted as one. */
  async prewarm(access: Access): Promise<void> {
    await this.#inFlight.killable(
      undefined,
      () => false,
      (call) =>
        this.#use(() => unlessAborted(this.#track(this.#order.add(() => this.#admit(access, call))), call.signal)),
    );
  }

  /** A file or job call, done whole at its place unless it is a long transfer. Undefined if there is no container. */
  call<T>(access: Access, task: Task<T>, transfer?: Transfer): Promise<T | undefined> {
    const run = async (call: Call, stepAside: () => void): Promise<T | undefined> => {
      const admitted = this.#admit(access, call);
      await unlessAborted(admitted, call.signal);
      const attempts = (onProgress: (bytes: number) => void): Promise<T | undefined> =>
        this.#retrying(admitted, access, call, (held) =>
          unlessAborted(task(held, call.signal, onProgress), call.signal),
        );
      return transfer ? this.#transfers.run(transfer, stepAside, attempts) : attempts(() => {});
    };
    return this.#inFlight.fileOrJobCall((call) =>
      this.#use(async () => {
        const { result } = await this.#order.add(async () => {
          const steppedAside = deferred();
          const result = run(call, steppedAside.resolve);
          await Promise.race([steppedAside.promise, Promise.allSettled([result])]);
          return { result };
        });
        return result;
      }),
    );
  }

  /** Opens what stays open, such as a process. It counts as use until it has `ended`, but no call waits for that. */
  open<T extends Lasting>(access: Access, task: Task<T>): Promise<T | undefined> {
    return this.call(access, async (...args) => {
      const opened = await task(...args);
      this.#lasting++;
      const ended = opened.ended.finally(() => this.#lasting--);
      this.#use(() => ended).catch(() => {});
      return opened;
    });
  }

  /** What this process holds, for a look that is no call on the key. */
  peek(): Held | undefined {
    if (this.hold.state.name === 'free') this.#review();
    return this.hold.held;
  }

  /** Later calls also wait for `killedElsewhere`, which might otherwise take their commands for another holder's. */
  interrupt(killedElsewhere: Promise<number> = Promise.resolve(0)): Promise<LifecycleReport> {
    const killed = this.#inFlight.killCommands('interrupt');
    killedElsewhere.catch(() => {});
    return this.#enqueue(async () => {
      const commandsKilled = (await killed) + (await killedElsewhere);
      return { ...(await describeKey(this.hold)), commandsKilled };
    });
  }

  async leave(call: 'endTurn' | 'release'): Promise<LifecycleReport> {
    const { hold } = this;
    const earlier = this.#inFlight.ended();
    const report = await this.#enqueue(async () => {
      // With nothing to remove, later calls need not wait behind this one.
      if (call === 'endTurn' && hold.lifetime !== 'turn') return undefined;
      await earlier;
      const isUp = hold.lifetime === 'persistent' && (await hold.held?.link.ping());
      const removed = await hold.change(() => hold.leave(call, { reason: `${call}() was called`, isAsked: true }));
      if (!removed) return describeKey(hold, isUp);
      return removed.data === 'none' ? removed : { ...removed, data: await describeData(hold) };
    });
    return report ?? keepingAlive(this.#track(earlier.then(() => describeKey(hold))));
  }

  stop(cleanup: 'stop' | 'reset'): Promise<LifecycleReport> {
    return this.#stop(cleanup, cleanup, (stopped) => stopped);
  }

  destroy(): Promise<DestroyReport> {
    return this.#stop('destroy', 'reset', (reset) =>
      reset.then((report) => eraseTrash(this.hold.context, this.hold.key, report), explainUnfinished),
    );
  }

  /** For work on the key's data that needs no container. Later calls wait for all of it, and a stop only so long. */
  withoutContainer<T>(task: (hold: Hold, signal: AbortSignal) => Promise<T>): Promise<T> {
    const { hold } = this;
    const change = ({ signal }: Call): Promise<T> =>
      unlessAborted(
        hold.change(() => task(hold, signal)),
        signal,
      );
    return this.#inFlight.fileOrJobCall((call) => this.#enqueue(() => change(call)));
  }

  /** Returns a function that kills the commands made so far and no later one, for a call that first checks its order. */
  aimAtCommands(): () => Promise<number> {
    return this.#inFlight.aimAtCommands();
  }

  restore(order: RestoreOrder): Promise<RestoreReport> {
    const { hold } = this;
    const earlier = this.#inFlight.ended();
    return this.#enqueue(async () => {
      await earlier;
      return (await hold.change(() => restoreKey(hold, order))) ?? { ...(await describeKey(hold)), restored: false };
    });
  }

  /** Makes room for another key. Only for a worker that is idle. */
  async evict(): Promise<void> {
    const { hold } = this;
    const reason = 'another sandbox needed its place (maxSandboxes)';
    await this.#enqueue(() => hold.change(() => hold.leave('release', { reason })));
  }

  async close(): Promise<void> {
    const { hold } = this;
    await this.#killing('close', async (dying) => {
      // Letting go would end them too, but without a word of their last output.
      if (hold.lifetime === 'persistent') await dying;
      await hold.change(() => hold.leave('release', { reason: 'the supervisor was closed', isAsked: true, dying }));
    });
  }

  abandon(): void {
    this.#inFlight.abandon();
    this.#timer.cancel();
    this.hold.abandon();
  }

  async #reconnect(): Promise<void> {
    const access = this.#lastAccess;
    if (access)
      await this.call({ ...access, settings: 'as-they-are', ifAbsent: 'leave', purpose: 'look' }, async () => {});
  }

  async #admit(access: Access, call: Call): Promise<Held | undefined> {
    call.signal.throwIfAborted();
    this.#lastAccess = access;
    const want: Want = {
      ...{ ...access, signal: call.signal, endPull: call.endPull, endCreate: call.endCreate },
      takePlace: () => this.#places.take(this, access.purpose),
      onNewData: (...args) => this.#hooks.onNewData(this.hold, ...args),
      isBusy: () => this.#lasting > 0 || this.#inFlight.isAnyAdmittedBut(call),
    };
    const held = await this.hold.change(() => ensureHeld(this.hold, want, this.#hooks)).finally(this.#hooks.onProgress);
    call.isAdmitted = held !== undefined;
    return held;
  }

  /** Unreachable means that nothing was begun, so the task may be tried again: on another connection, then on another link. */
  async #retrying<T>(
    first: Promise<Held | undefined>,
    access: Access,
    call: Call,
    task: (held: Held) => Promise<T>,
  ): Promise<T | undefined> {
    let admitted = first;
    for (let tries = 1; ; tries++) {
      const held = await unlessAborted(admitted, call.signal);
      try {
        return held && (await task(held));
      } catch (error) {
        if (!(error instanceof Unreachable)) throw error;
        if (error.cause || tries === MAX_TRIES) throw error.explain();
        if (held && !(await unlessAborted(held.link.isReachable(), call.signal))) this.hold.markUnreachable(held);
        // Not through the order, where a call that waits for this one may be next.
        admitted = this.#track(this.#admit(access, call));
      }
    }
  }

  #stop<T>(
    call: Killer,
    cleanup: 'stop' | 'reset',
    finish: (stopped: Promise<LifecycleReport>) => Promise<T>,
  ): Promise<T> {
    const { hold } = this;
    const asked = { cleanup };
    this.#stopsAsked.add(asked);
    return this.#killing(call, (dying) => {
      const cleaned = hold
        .change(() => hold.cleanUp(cleanup, { reason: `${call}() was called`, isAsked: true, dying }))
        .finally(() => this.#stopsAsked.delete(asked));
      return finish(
        cleaned.then(async (report) => ({ ...report, commandsKilled: report.commandsKilled + (await dying) })),
      );
    });
  }

  /** Kills the commands now, and runs the task once the earlier file and job calls have ended or had their time. */
  #killing<T>(killer: Killer, task: (dying: Promise<number>) => Promise<T>): Promise<T> {
    const dying = this.#inFlight.killCommands(killer);
    const earlier = this.#inFlight.ended('others');
    const stopOvertaking = this.#inFlight.overtake(killer, this.hold.context.signal);
    return this.#enqueue(async () => {
      await earlier;
      stopOvertaking();
      this.#hooks.beforeStop(this.hold);
      return task(dying);
    });
  }

  #use<T>(task: () => Promise<T>): Promise<T> {
    const endUse = this.hold.lastUse.begin();
    return keepingAlive(this.#track(task().finally(endUse)));
  }

  #enqueue<T>(task: () => Promise<T>): Promise<T> {
    return keepingAlive(this.#track(this.#order.add(task).finally(this.#hooks.onProgress)));
  }

  /** Keeps the worker in being, and its timer off, until the work has settled. */
  #track<T>(work: Promise<T>): Promise<T> {
    this.#open++;
    this.#timer.cancel();
    const settled = (): void => {
      this.#open--;
      this.#review();
    };
    work.then(settled, settled);
    return work;
  }

  #review(): void {
    const { hold } = this;
    if (this.#open > 0 || hold.context.signal.aborted) return;
    if (hold.state.name !== 'free') {
      this.#timer.arm(this.#places.has(this));
    } else if (!hold.isChanging) {
      this.#timer.cancel();
      hold.abandon();
      this.#hooks.onEmpty();
    }
  }
}
