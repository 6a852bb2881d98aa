import { messageOf } from '../../contract/errors.js';
import type { ReapReport } from '../../contract/results.js';
import { after } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import { Sweep } from './sweep.js';

/** Sweeps in the background: on first use, then each interval, unless another process has. */
export class Reaper {
  /** The background sweep in flight. Never rejects. */
  running: Promise<void> | undefined;

  readonly #context: Context;
  #state: 'new' | 'started' | 'stopped' = 'new';
  #cancel = (): void => {};
  #isFailing = false;

  constructor(context: Context) {
    this.#context = context;
  }

  start(): void {
    const { sweepIntervalMs } = this.#context.settings;
    if (this.#state !== 'new' || sweepIntervalMs === undefined) return;
    this.#state = 'started';
    this.#tick(sweepIntervalMs);
  }

  stop(): void {
    this.#state = 'stopped';
    this.#cancel();
  }

  async sweep(reason: string): Promise<ReapReport> {
    const report = await new Sweep(this.#context).run(false);
    this.#context.signal.throwIfAborted();
    this.#context.emit({ type: 'sweep', reason, ...report });
    return report;
  }

  #tick(intervalMs: number): void {
    const { store, signal, emit } = this.#context;
    const sweepIfDue = async (): Promise<void> => {
      try {
        await store.sweepIfDue(intervalMs, async () => void (await this.sweep('a sweep was due')), signal);
        this.#isFailing = false;
      } catch (error) {
        // Only the first failure of a series: an engine that is down would otherwise be news every interval.
        if (!this.#isFailing && !signal.aborted)
          emit({ type: 'warning', reason: `The reaper could not sweep. ${messageOf(error)}` });
        this.#isFailing = true;
      }
    };
    this.running = sweepIfDue().then(() => {
      this.running = undefined;
      if (this.#state === 'started') this.#cancel = after(intervalMs, () => this.#tick(intervalMs));
    });
  }
}
