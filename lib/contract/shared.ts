import type { Readable } from 'node:stream';
import type { UserOption } from './files.js';
import type { ProcessExit, TerminalSize } from './processes.js';
import type { EnvValues } from './spec.js';

export interface SharedOptions extends UserOption {
  cwd?: string;
  env?: EnvValues;
  /** The shell whose state it starts from; false for none. */
  shell?: string | false;
  /** Gives it a terminal of this size. */
  pty?: TerminalSize;
  /** Keeps its input open for `write()`. A terminal's always is. */
  stdin?: boolean;
  /** The sandbox kills it after this long, with or without a host. Default: never. */
  timeoutMs?: number;
  /** Any text of up to 16 KiB, for `list()`. */
  label?: string;
}

export interface SharedExit extends Omit<ProcessExit, 'outcome'> {
  /** After `detached` and `lost`, the process may still run. */
  outcome: ProcessExit['outcome'] | 'timeout' | 'detached';
}

/** One listener of a shared process. Read both streams: the slowest listener holds the process back. */
export interface Attachment {
  readonly pid: number;
  /** Under a pty, all output is here. */
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Never rejects. Both streams end with it. */
  readonly exited: Promise<SharedExit>;
  /** Stops listening, and leaves the process running. */
  detach(): void;
}

/** Processes that outlive their host, and that any holder can talk to. A pid that is none of them is NOT_FOUND. */
export interface SharedProcesses {
  start(command: string, options?: SharedOptions): Promise<Attachment>;
  /** Those that run, by pid. The sandbox can make a label say anything. */
  list(): Promise<{ pid: number; label: string }[]>;
  /** Hears its output from now on. */
  attach(pid: number): Promise<Attachment>;
  /** Resolves once the process has taken the bytes. `end` closes its input after them, unless that is a terminal. After an abort, it may have got a part. */
  write(pid: number, data: string | Uint8Array, options?: { end?: boolean; signal?: AbortSignal }): Promise<void>;
  resize(pid: number, cols: number, rows: number): Promise<void>;
  /** SIGKILL, the default, ends all that it has started too, and resolves once they are dead. */
  kill(pid: number, signal?: NodeJS.Signals): Promise<void>;
}
