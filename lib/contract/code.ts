import type { ExecResult } from './results.js';
import type { EnvValues } from './spec.js';

/** One thing that a cell showed, in each format that it has. */
export interface CodeOutput {
  /** It is the value of the cell's last expression. Otherwise the cell displayed it, as it does a plot. */
  isMain: boolean;
  text?: string;
  html?: string;
  markdown?: string;
  latex?: string;
  svg?: string;
  javascript?: string;
  /** In base64. */
  png?: string;
  /** In base64. */
  jpeg?: string;
  /** In base64. */
  pdf?: string;
  json?: unknown;
  /** Any other formats, by their MIME types. */
  other?: Record<string, unknown>;
}

export interface CodeError {
  name: string;
  message: string;
  /** Plain text. Empty if there is none. */
  traceback: string;
}

export interface CodeResult extends Pick<ExecResult, 'recreated' | 'recreatedAs' | 'refused' | 'limit' | 'durationMs'> {
  /** `finished`: by itself, be it with an exception. `crashed`: its kernel died. `lost`: the kernel was ended from outside. */
  outcome: 'finished' | 'timeout' | 'interrupted' | 'crashed' | 'lost';
  results: CodeOutput[];
  stdout: string;
  stderr: string;
  /** Null only if the cell finished and raised nothing. */
  error: CodeError | null;
  /** Counts a kernel's cells from 1. Null if the kernel did not say that it had begun this one. */
  executionCount: number | null;
  /** Some output was dropped to stay within the limits. */
  truncated: boolean;
  /** The context's last kernel had ended, so the cell began without its variables. */
  kernelRestarted: boolean;
  /** The kernel ended with this cell, so the next one begins without its variables. */
  kernelEnded: boolean;
}

export interface RunCodeOptions {
  /** Cells of one context share their variables, and run one at a time. It is created on first use. */
  context?: string;
  /** Interrupts the cell. It does not count the start of a kernel. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** For this cell only. */
  env?: EnvValues;
  /** If a kernel has to be started, it starts from this shell's state. */
  shell?: string | false;
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
  onResult?: (result: CodeOutput) => unknown;
}

export interface CodeContext {
  name: string;
  /** Where its kernels start. */
  cwd: string;
}

/** Only `create` ever creates a container. */
export interface CodeContexts {
  /** Resolves once its kernel is ready. A context that exists keeps its directory and its variables. */
  create(name: string, options?: { cwd?: string; shell?: string | false }): Promise<CodeContext>;
  list(): Promise<CodeContext[]>;
  /** Kills its kernel and all that it started. The next cell gets a new one. */
  restart(name: string): Promise<void>;
  /** The same, and forgets the context. */
  remove(name: string): Promise<void>;
}
