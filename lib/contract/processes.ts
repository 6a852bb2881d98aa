import type { Readable, Writable } from 'node:stream';
import type { JobStatus, Refusal } from './results.js';

export interface TerminalSize {
  cols: number;
  rows: number;
}

export interface ProcessExit {
  outcome: 'exited' | 'interrupted' | 'lost';
  /** Null unless the process exited. */
  exitCode: number | null;
  /** As for a job. */
  limit?: NonNullable<JobStatus['limit']>;
  /** What the network rules refused while it ran. Absent if there is nothing. */
  refused?: Refusal[];
}

/** A live process. It has no timeout, and ends when its host lets go of the sandbox. */
export interface SandboxProcess {
  readonly stdin: Writable;
  /** Under a pty, all output is here. */
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Never rejects. */
  readonly exited: Promise<ProcessExit>;
  resize(cols: number, rows: number): Promise<void>;
  /** With no signal: TERM, then KILL, for it and all that it started. */
  kill(signal?: NodeJS.Signals): Promise<void>;
}
