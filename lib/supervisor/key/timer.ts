import { unlessAborted } from '../../util/abort.js';
import { backoff } from '../../util/backoff.js';
import { formatDuration } from '../../util/durations.js';
import { after } from '../../util/timing.js';
import { hasRunningJob } from '../shared/link.js';
import { releaseMsFor } from '../shared/retention.js';
import type { Hold } from './hold.js';

const JOB_CHECK_MS = 1000;
const RECONNECT_GAP_MS = 1000;
const retryDelay = backoff(1000, 60_000);

/** Runs a task at a place in the key's order. Its signal aborts when a stop has waited long enough. */
export type Schedule = (task: (signal: AbortSignal, hasCallCome: () => boolean) => Promise<unknown>) => void;

/** What happens to a key that gets no calls: a failed cleanup or a broken link is tried again, and an idle sandbox is let go. */
export class KeyTimer {
  cancel = (): void => {};

  readonly #hold: Hold;
  readonly #schedule: Schedule;
  /** Jobs are not looked at again before this, however short `idleMs` is. */
  #recheckAt = 0;
  readonly #reconnect: () => unknown;
  #unreachableSince: number | undefined;

  constructor(hold: Hold, schedule: Schedule, reconnect: () => unknown) {
    this.#reconnect = reconnect;
    this.#hold = hold;
    this.#schedule = schedule;
  }

  /** A sandbox with no place under `maxSandboxes` was only looked at, and is let go at once. */
  arm(hasPlace: boolean): void {
    const hold = this.#hold;
    const idleMs = releaseMsFor(hold.context, hold.held?.memory);
    this.cancel();
    if (hold.state.name === 'held') this.#unreachableSince = undefined;
    if (hold.failed) {
      const delayMs = retryDelay(hold.failed.failures);
      this.cancel = after(delayMs, () => this.#schedule(() => hold.change(() => hold.retryFailedCleanup())));
    } else if (this.#isAwaited()) {
      this.cancel = after(RECONNECT_GAP_MS, this.#reconnect);
    } else if (!hasPlace && hold.lifetime === 'persistent') {
      this.#releaseIn(0, 'it was only looked at, and there was no room for it (maxSandboxes)', false);
    } else {
      const leftMs = Math.max(idleMs - hold.lastUse.idleMs, this.#recheckAt - performance.now());
      this.#releaseIn(leftMs, `unused for ${formatDuration(idleMs)} (idleMs)`, true);
    }
  }

  /** Whether a container of our own, which we can't reach, may still be waiting for us. */
  #isAwaited(): boolean {
    const { state, lifetime, context } = this.#hold;
    if (state.name !== 'unreachable' || lifetime === 'persistent') return false;
    this.#unreachableSince ??= performance.now();
    return performance.now() - this.#unreachableSince < (context.backend.capabilities.reconnectMs ?? 0);
  }

  #releaseIn(delayMs: number, reason: string, waitsForWork: boolean): void {
    const hold = this.#hold;
    this.cancel = after(delayMs, () =>
      this.#schedule(async (signal, hasCallCome) => {
        if (waitsForWork && (await this.#hasWorkThatNeedsUs(signal))) return hold.lastUse.begin()();
        if (!hasCallCome()) await hold.change(() => hold.leave('release', { reason }));
      }),
    );
  }

  /** Letting go removes a container that is not persistent, and ends the network of one with rules. */
  async #hasWorkThatNeedsUs(signal: AbortSignal): Promise<boolean> {
    const { state, lifetime } = this.#hold;
    if (state.name !== 'held') return false;
    const { traffic } = state.held;
    if (lifetime === 'persistent' && !traffic) return false;
    this.#recheckAt = performance.now() + JOB_CHECK_MS;
    return traffic?.isCarrying || unlessAborted(hasRunningJob(state.held.link, signal), signal);
  }
}
