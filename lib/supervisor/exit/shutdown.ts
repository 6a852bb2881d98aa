import type { Labels } from '../../contract/backend.js';
import { messageOf } from '../../contract/errors.js';
import type { CloseReport } from '../../contract/results.js';
import { LABEL } from '../../policy/identity.js';
import { formatDuration } from '../../util/durations.js';
import { keepingAlive, within } from '../../util/timing.js';
import type { KeyWorkers } from '../key/workers.js';
import type { Pool } from '../pool/pool.js';
import type { Reaper } from '../reaper/reaper.js';
import type { Context } from '../shared/context.js';
import { joinExit, noteTimeSpentSince, type Participant, shutdownBegan, usable } from '../shared/exit-hooks.js';

/** How a supervisor ends: by `close()`, or synchronously when the process does. Both share one deadline. */
export class Shutdown implements Participant {
  readonly shutdownMs: number;
  isClosed = false;
  /** Calls of `stopAll()` that have not yet found all of their keys. */
  stopAllsInFlight = 0;
  /** Calls of `stopAll()` that have not ended. They never reject. */
  readonly stopAlls = new Set<Promise<unknown>>();

  readonly #context: Context;
  readonly #workers: KeyWorkers;
  readonly #reaper: Reaper;
  readonly #pool: Pool;
  #leaveExit: (() => void) | undefined;
  #closing: Promise<CloseReport> | undefined;
  #closingSince = Infinity;
  #joinedSweep: Promise<void> | undefined;

  constructor(context: Context, workers: KeyWorkers, reaper: Reaper, pool: Pool) {
    this.shutdownMs = context.settings.shutdownMs;
    this.#context = context;
    this.#workers = workers;
    this.#reaper = reaper;
    this.#pool = pool;
  }

  /** Called on every use, before any I/O. */
  arm(): void {
    if (this.#context.settings.exitHooks) this.#leaveExit ??= joinExit(this);
  }

  close(): Promise<CloseReport> {
    this.isClosed = true;
    this.#closing ??= keepingAlive(this.#close());
    return this.#closing;
  }

  busySince(): number {
    return Math.min(this.#closingSince, this.#context.cleaners.busySince);
  }

  /** A short script would otherwise always end before its sweep did. The sweep gets half of the time. */
  beforeExit(): void {
    const { running } = this.#reaper;
    if (!running || running === this.#joinedSweep) return;
    this.#joinedSweep = running;
    const since = shutdownBegan();
    const leftMs = since + this.shutdownMs / 2 - performance.now();
    void keepingAlive(within(leftMs, running)).then(() => noteTimeSpentSince(since));
  }

  finishSync(timeoutMs: number): void {
    const { containers, store, owner, abandonedCreates } = this.#context;
    const deadline = performance.now() + timeoutMs;
    const workers = this.#workers.all;
    const idsAwaiting = (...cleanups: string[]): string[] =>
      workers
        .filter((worker) => worker.unfinishedCleanups.some((cleanup) => cleanups.includes(cleanup)))
        .map(({ hold }) => hold.id);
    const ownsAny =
      abandonedCreates.isAnyOwned ||
      workers.some(({ hold }) => hold.lifetime === 'turn' || hold.lifetime === 'session');
    const wanted: Labels[] =
      this.stopAllsInFlight > 0
        ? [{}]
        : [
            ...(ownsAny ? [{ [LABEL.owner]: owner }] : []),
            ...idsAwaiting('stop', 'reset').map((id) => ({ [LABEL.id]: id })),
          ];
    const resetIds = idsAwaiting('reset');
    this.isClosed = true;
    let isClean = false;
    try {
      for (const { hold } of workers) void hold.held?.link.files.endWrites();
      isClean = containers.removeSync(wanted, timeoutMs);
      this.#pool.removeSync(deadline - performance.now());
    } finally {
      this.#dropEverything();
      store.closeSync(isClean, isClean ? resetIds : [], deadline - performance.now());
    }
  }

  async #close(): Promise<CloseReport> {
    this.#closingSince = Math.min(shutdownBegan(), this.#context.cleaners.busySince);
    const leftMs = (): number => this.#closingSince + usable(this.shutdownMs) - performance.now();
    this.#reaper.stop();
    const timeUp = `It was not done within shutdownMs (${formatDuration(this.shutdownMs)}).`;
    const unfinished = new Map(this.#workers.all.map(({ hold }) => [hold.key, timeUp]));
    const releases = this.#workers.all.map((worker) =>
      worker.close().then(
        () => unfinished.delete(worker.hold.key),
        (error) => unfinished.set(worker.hold.key, messageOf(error)),
      ),
    );
    const inTime = await within(
      leftMs(),
      Promise.all([...releases, ...this.stopAlls, this.#reaper.running, this.#pool.close()])
        .then(() => this.#context.abandonedCreates.lookOnce())
        .then(() => true),
    );
    for (const worker of this.#workers.all) {
      if (worker.unfinishedCleanups.length > 0) unfinished.set(worker.hold.key, worker.hold.failed?.reason ?? timeUp);
    }
    if (this.stopAllsInFlight > 0) unfinished.set('*', `stopAll() had not yet found every key. ${timeUp}`);
    else if (!this.#pool.isEmpty) unfinished.set('*', `Not every spare of the pool was removed. ${timeUp}`);
    const report = { unfinished: [...unfinished].map(([key, reason]) => ({ key, reason })) };
    this.#dropEverything();

    const controller = new AbortController();
    await within(leftMs(), this.#context.store.close(unfinished.size === 0, controller.signal)).catch(() => {});
    controller.abort();
    if (!inTime) noteTimeSpentSince(this.#closingSince);
    this.#leaveExit?.();
    return report;
  }

  #dropEverything(): void {
    this.#reaper.stop();
    this.#context.abort();
    this.#pool.abandon();
    for (const worker of this.#workers.all) worker.abandon();
    this.#context.containers.doors?.removeOwnedSync();
  }
}
