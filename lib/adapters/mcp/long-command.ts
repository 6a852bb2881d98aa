import { randomBytes } from 'node:crypto';
import { messageOf } from '../../contract/errors.js';
import type { Job, JobLogs, JobStatus } from '../../index.js';
import { withoutUnfinishedCharacter } from '../../link/capture.js';
import { NEVER, unlessAborted } from '../../util/abort.js';
import { within } from '../../util/timing.js';

const KEPT_BYTES = 1024 * 1024;

/** What the job tools need of a job. `notes` says why it ended. */
export type ToolJob = Omit<Job, 'follow'> & { readonly notes?: readonly string[] };

/** From the first whole character. */
export function withoutBrokenStart(bytes: Buffer): Buffer {
  const start = bytes.findIndex((byte) => (byte & 0xc0) !== 0x80);
  return bytes.subarray(start < 0 ? bytes.length : start);
}

/** How a command ended, in a job's terms. */
export interface Summary {
  status: JobStatus;
  notes: string[];
}

/** A command of `exec` or a cell of `run_code`, which keeps its output so that it can go on as a job. */
export class LongCommand<Result = unknown> implements ToolJob {
  readonly id = `exec-${randomBytes(4).toString('hex')}`;
  readonly command: string;
  readonly result: Promise<Result>;
  notes: string[] = [];
  readonly #ended: Promise<JobStatus>;
  readonly #killing = new AbortController();
  #status: JobStatus = { state: 'running', exitCode: null };
  #chunks: Buffer[] = [];
  #firstOffset = 0;
  #endOffset = 0;

  constructor(
    command: string,
    run: (signal: AbortSignal, onOutput: (text: string) => void) => Promise<Result>,
    summarize: (result: Result) => Summary,
  ) {
    this.command = command.slice(0, 1000);
    this.result = run(this.#killing.signal, (text) => this.#keep(text));
    this.#ended = this.result.then(
      (result) => this.#end(summarize(result)),
      (error) => {
        const state = this.#killing.signal.aborted ? 'killed' : 'lost';
        return this.#end({ status: { state, exitCode: null }, notes: [messageOf(error)] });
      },
    );
  }

  get isRunning(): boolean {
    return this.#status.state === 'running';
  }

  async status(): Promise<JobStatus> {
    return this.#status;
  }

  async logs({ offset = 0, maxBytes = Infinity }: { offset?: number; maxBytes?: number } = {}): Promise<JobLogs> {
    const start = Math.max(offset, this.#firstOffset);
    const rest = Buffer.concat(this.#chunks).subarray(start - this.#firstOffset);
    const page = withoutUnfinishedCharacter(rest.subarray(0, maxBytes));
    return { output: page.toString(), nextOffset: start + page.length, droppedBytes: start - offset };
  }

  async wait({ timeoutMs = Infinity, signal = NEVER }: { timeoutMs?: number; signal?: AbortSignal } = {}) {
    await within(timeoutMs, unlessAborted(this.#ended, signal)).catch(() => {});
    return this.#status;
  }

  kill(): Promise<JobStatus> {
    this.#killing.abort();
    return this.#ended;
  }

  #end({ status, notes }: Summary): JobStatus {
    [this.#status, this.notes] = [status, notes];
    return status;
  }

  #keep(text: string): void {
    this.#chunks.push(Buffer.from(text));
    this.#endOffset += Buffer.byteLength(text);
    if (this.#endOffset - this.#firstOffset < 2 * KEPT_BYTES && this.#chunks.length < 4096) return;
    const kept = withoutBrokenStart(Buffer.concat(this.#chunks).subarray(-KEPT_BYTES));
    [this.#chunks, this.#firstOffset] = [[kept], this.#endOffset - kept.length];
  }
}
