import type { Job } from '../../contract/api.js';
import type { JobLogs, JobStatus } from '../../contract/results.js';
import { type JobSummary, LOST } from '../../link/jobs.js';
import { logsOptions, waitOptions } from '../../options/call.js';
import { followOptions } from '../../options/process.js';
import { NEVER, unlessAborted } from '../../util/abort.js';
import { backoff } from '../../util/backoff.js';
import { keepingAlive, pause, within } from '../../util/timing.js';
import { refusalsOf } from '../network/refusals.js';
import type { Context } from '../shared/context.js';
import type { Link } from '../shared/link.js';

const LONGEST_POLL_MS = 1000;
const waitDelay = backoff(10, LONGEST_POLL_MS, 1.5);
const followDelay = backoff(10, 500, 1.5);

/** Runs a task in the key's container, if it has one. */
export type Look = <T>(task: (link: Link, signal: AbortSignal) => Promise<T>) => Promise<T | undefined>;

export class JobHandle implements Job {
  readonly id: string;
  readonly command: string;
  readonly #context: Context;
  readonly #look: Look;
  #final: JobStatus | undefined;

  constructor(context: Context, look: Look, { id, command }: JobSummary) {
    this.id = id;
    this.command = command;
    this.#context = context;
    this.#look = look;
  }

  async status(): Promise<JobStatus> {
    return this.#final ? { ...this.#final } : this.#control('status');
  }

  kill(): Promise<JobStatus> {
    return this.#control('kill');
  }

  async logs(options?: { offset?: number; maxBytes?: number }): Promise<JobLogs> {
    const { offset = 0, maxBytes } = logsOptions(options, 'options');
    const logs = await this.#look(async (link, signal) => {
      const [read, refused] = [await link.jobs.logs(this.id, offset, signal, maxBytes), refusalsOf(link).takeUntold()];
      return { ...read, ...(refused.length > 0 && { refused }) };
    });
    return logs ?? { output: '', nextOffset: offset, droppedBytes: 0 };
  }

  follow(options?: { offset?: number; signal?: AbortSignal }): AsyncIterable<JobLogs> {
    const { offset = 0, signal = NEVER } = followOptions(options, 'options');
    return this.#follow(offset, signal);
  }

  async wait(options?: { timeoutMs?: number; signal?: AbortSignal }): Promise<JobStatus> {
    const { timeoutMs = Infinity, signal } = waitOptions(options, 'options');
    const deadline = performance.now() + timeoutMs;
    for (let looks = 1; ; looks++) {
      // The look itself may have to wait behind other calls on the key.
      const asked = within(Math.max(deadline - performance.now(), LONGEST_POLL_MS), this.status());
      const seen = await unlessAborted(asked, signal ?? NEVER).catch((error) =>
        signal?.aborted ? undefined : Promise.reject(error),
      );
      const status = seen ?? { state: 'running', exitCode: null };
      const leftMs = deadline - performance.now();
      if (status.state !== 'running' || leftMs <= 0 || signal?.aborted) return status;
      await keepingAlive(pause(Math.min(waitDelay(looks), leftMs), signal)).catch(() => {});
    }
  }

  /** The log is read only when the last piece has been taken, so a slow reader costs the host nothing. */
  async *#follow(start: number, signal: AbortSignal): AsyncGenerator<JobLogs> {
    let [offset, looks, hasEnded] = [start, 1, false];
    try {
      while (!signal.aborted) {
        const logs = await unlessAborted(this.logs({ offset }), signal);
        const isNews = logs.nextOffset > offset || logs.refused !== undefined;
        offset = logs.nextOffset;
        if (isNews) yield logs;
        if (hasEnded) return;
        // Once it has ended, one more read gets what it printed last.
        hasEnded = !isNews && (await unlessAborted(this.status(), signal)).state !== 'running';
        looks = isNews ? 1 : looks + 1;
        if (!hasEnded) await keepingAlive(pause(followDelay(looks), signal));
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  async #control(verb: 'status' | 'kill'): Promise<JobStatus> {
    const { history } = this.#context;
    const status = (await this.#look((link, signal) => link.jobs.control(verb, this.id, signal))) ?? LOST;
    if (status.state === 'running') return status;
    this.#final ??=
      status.state === 'lost' && history.wasKilled(this.id) ? { state: 'killed', exitCode: null } : status;
    return { ...this.#final };
  }
}
