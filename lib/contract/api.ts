import type { Readable, Writable } from 'node:stream';
import type { Backend, Diagnosis } from './backend.js';
import type { CodeContexts, CodeResult, RunCodeOptions } from './code.js';
import type { SandboxEvent } from './events.js';
import type { Files, UserOption } from './files.js';
import type { NetworkRules } from './network.js';
import type { Notes } from './notes.js';
import type { Ports } from './ports.js';
import type { SandboxProcess, TerminalSize } from './processes.js';
import type { Project } from './project.js';
import type {
  CloseReport,
  DestroyReport,
  ExecResult,
  JobLogs,
  JobStatus,
  LifecycleReport,
  ReapReport,
  RestoreReport,
  SandboxInfo,
  SandboxInspection,
  TrashEntry,
} from './results.js';
import type { KeySettings } from './settings.js';
import type { SharedProcesses } from './shared.js';
import type { ArchiveReport, Snapshot } from './snapshots.js';
import type { EgressOptions, EnvValues, Retention, SandboxOptions } from './spec.js';

/** docs/options.md has every default. */
export interface SupervisorOptions {
  profile?: string;
  stateDir?: string;
  /** Where snapshots and packed keys are stored. Several hosts can share one. */
  snapshotDir?: string;
  backend?: Backend;
  sandbox?: SandboxOptions;
  retention?: Partial<Retention>;
  /**
   * `options`: `sandbox` and `retention` replace what a key remembers, except that an unsaid `network` or `image` stays.
   * `record`: they change only what they name. `defaults`: nothing that a key remembers counts.
   */
  startFrom?: 'options' | 'record' | 'defaults';
  reaper?: { intervalMs?: number } | boolean;
  maxSandboxes?: number;
  /** Containers that are started ahead, with the settings in `sandbox`, for new keys to take. */
  pool?: { size: number };
  /** Where the values of `forwardEnv` and `passthroughEnv` come from. */
  hostEnv?: Readonly<Record<string, string | undefined>>;
  exitHooks?: boolean;
  shutdownMs?: number;
  onEvent?: (event: SandboxEvent) => unknown;
}

export interface SpawnOptions extends UserOption {
  /** For this call only. */
  cwd?: string;
  /** For this call only. */
  env?: EnvValues;
  /** A name for a separate directory and variables; false keeps no state. */
  shell?: string | false;
}

export interface ExecOptions extends SpawnOptions {
  stdin?: string | Uint8Array | Readable;
  /** Gets the bytes, in place of the result and `onStdout`. It holds the command back while it is full, and is not ended. */
  stdout?: Writable;
  /** The same for stderr. */
  stderr?: Writable;
  timeoutMs?: number;
  signal?: AbortSignal;
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
  /** The most that the result keeps of each stream. The callbacks get everything. */
  maxOutputBytes?: number;
  /** stderr joins stdout at the source, so their order is exact. */
  mergeOutput?: boolean;
  /** A line stands where bytes were dropped, and says how many. */
  truncationMarker?: boolean;
}

export interface StartOptions extends SpawnOptions {
  /** Kills the process. */
  signal?: AbortSignal;
  /** Gives it a terminal of this size. */
  pty?: TerminalSize;
  /** If it ends by itself, what it has left running goes on, as after a command. */
  keepBackground?: boolean;
}

export interface Job {
  readonly id: string;
  /** The first 1,000 characters of the command. */
  readonly command: string;
  status(): Promise<JobStatus>;
  /** With `maxBytes`, a page of at most that size, which ends on a whole character. */
  logs(options?: { offset?: number; maxBytes?: number }): Promise<JobLogs>;
  /** Its output as it comes. Ends with the job. */
  follow(options?: { offset?: number; signal?: AbortSignal }): AsyncIterable<JobLogs>;
  /** Resolves when the job ends; or with `running`, when the timeout or the signal comes first. */
  wait(options?: { timeoutMs?: number; signal?: AbortSignal }): Promise<JobStatus>;
  /** TERM, then KILL, for the job and all that it started. */
  kill(): Promise<JobStatus>;
}

/** A handle on the sandbox of one key. It stays valid after every call. */
export interface Sandbox {
  readonly key: string;
  readonly files: Files;
  readonly ports: Ports;
  readonly project: Project;
  readonly shared: SharedProcesses;
  readonly codeContexts: CodeContexts;
  exec(command: string, options?: ExecOptions): Promise<ExecResult>;
  /** Runs a cell of Python in a Jupyter kernel of the image, whose variables last. */
  runCode(code: string, options?: RunCodeOptions): Promise<CodeResult>;
  /** Starts a process to talk to, such as a REPL or a language server. */
  start(command: string, options?: StartOptions): Promise<SandboxProcess>;
  spawn(command: string, options?: SpawnOptions): Promise<Job>;
  /** Running and recently ended jobs, oldest first, whichever process started them. */
  jobs(): Promise<Job[]>;
  writeFile(path: string, data: string | Uint8Array, options?: UserOption & { mode?: number }): Promise<void>;
  readFile(path: string, options?: UserOption): Promise<Buffer>;
  /** Creates, wakes or attaches now, so that the next command need not wait for it. */
  prewarm(): Promise<void>;
  /** The settings that this handle gives the key, with those that the key remembers. Defaults and secrets are left out. */
  settings(): Promise<KeySettings>;
  /** Never creates or wakes a container, and does not count as use. */
  inspect(): Promise<SandboxInspection>;
  /** Kills running commands; with `everywhere`, those of other holders too. Jobs, processes and the container stay. */
  interrupt(options?: { everywhere?: boolean }): Promise<LifecycleReport>;
  /** Stops every process of the sandbox where it is, until `thaw()`. They keep their memory. */
  freeze(): Promise<void>;
  thaw(): Promise<void>;
  /** Lets running commands finish, then removes a `turn` container. */
  endTurn(): Promise<LifecycleReport>;
  /** Lets running commands finish, then removes a `turn` or `session` container, or lets go of a `persistent` one. */
  release(): Promise<LifecycleReport>;
  /** Kills commands and jobs and removes the container, whoever holds it. Disk data stays. */
  stop(): Promise<LifecycleReport>;
  /** `stop()`, and disk data moves to the trash. */
  reset(): Promise<LifecycleReport>;
  /** Brings back one entry of the trash: by default, the newest that holds something the user wrote. */
  restore(options?: { id?: string }): Promise<RestoreReport>;
  /** Saves the workspace, the home, what was installed and the shells' state, from one instant. Kills nothing. */
  snapshot(options?: { name?: string }): Promise<Snapshot>;
  /** Oldest first. */
  snapshots(): Promise<Snapshot[]>;
  deleteSnapshot(idOrName: string): Promise<void>;
  /** `stop()`, then the snapshot's contents. The data that it replaces goes to the trash. */
  rollback(idOrName: string): Promise<LifecycleReport>;
  /** An independent copy under another key: of a snapshot, or of the sandbox as it is now. With `keepAs`, the copy also has that as a snapshot of its own, of that name. */
  fork(key: string, options?: { from?: string; keepAs?: string }): Promise<Sandbox>;
  /** Writes its files, installs, shell state and non-secret settings as one archive. A stream is ended. */
  export(fileOrStream: string | Writable): Promise<ArchiveReport>;
  /** Gives a key that has nothing the contents of an archive. It is not trusted. */
  import(fileOrStream: string | Readable): Promise<ArchiveReport>;
  /** `stop()`, and its data, trash and snapshots are deleted at once. */
  destroy(): Promise<DestroyReport>;
}

export interface DiagnoseOptions {
  /** Checks the state directory, and neither the engine nor the network. */
  only?: 'state';
  /** This and `egress` are tried in place of the supervisor's own. */
  network?: NetworkRules;
  egress?: Pick<EgressOptions, 'proxyUrl' | 'caCertPath'>;
}

export interface Supervisor extends AsyncDisposable {
  readonly notes: Notes;
  /** No I/O: the container is created on first use. */
  sandbox(key: string, overrides?: SandboxOptions): Sandbox;
  /** A handle that takes the key's container whatever its settings, and never creates one: NOT_FOUND if there is none. */
  attach(key: string): Sandbox;
  /** Resolves once the pool is full. */
  warm(): Promise<void>;
  /** Every sandbox of the profile, whichever process made it. `disk` counts what each key takes, which may take seconds. */
  list(options?: { disk?: boolean }): Promise<SandboxInfo[]>;
  /** Every key of which the profile has anything: a container, data, trash or only its settings. */
  keys(): Promise<string[]>;
  /** `stop()` for every sandbox of the profile. */
  stopAll(): Promise<(LifecycleReport & { key: string })[]>;
  reap(options?: { dryRun?: boolean }): Promise<ReapReport>;
  /** What is in the trash, for one key or for all. Newest first. */
  trash(key?: string): Promise<TrashEntry[]>;
  /** Deletes a key's trash now and for good; without a key, the whole profile's. It works on a full disk. */
  emptyTrash(key?: string): Promise<ReapReport>;
  /** The profiles that are in use where this supervisor keeps its state. It sets nothing up. */
  profiles(): Promise<string[]>;
  /** The checks of `sandkeeper doctor`. It changes nothing. */
  diagnose(options?: DiagnoseOptions): Promise<Diagnosis[]>;
  /** Kills running commands and releases everything, within `shutdownMs`. Never rejects. */
  close(): Promise<CloseReport>;
}
