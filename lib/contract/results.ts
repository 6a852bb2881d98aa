import type { Lifetime } from './spec.js';

/** A connection that the `network` option did not let through. */
export interface Refusal {
  host: string;
  /** 0 for a ping, or for a name that was only looked up. */
  port: number;
  /** Says why, and which option would allow it. */
  reason: string;
}

export interface ExecResult {
  outcome: 'exited' | 'timeout' | 'interrupted' | 'lost';
  /** Null unless the command exited. A command ended by a signal has 128 plus its number. */
  exitCode: number | null;
  stdout: string;
  stderr: string;
  /** The middle of stdout or stderr was dropped to stay within `maxOutputBytes`. */
  truncated: boolean;
  /** How many bytes that was, of both streams. */
  droppedBytes: number;
  /** Where the command ended; where it began, if its shell could not say. */
  cwd: string;
  /** The first result after the sandbox was lost or replaced without the caller asking. */
  recreated: boolean;
  /**
   * With `recreated`, what the caller has now. `new`: a container of the bare image. `snapshot`: the files, installs and
   * shell of a snapshot. `restarted`: all that it had, but for its processes and its `memory` workspace.
   */
  recreatedAs: 'new' | 'snapshot' | 'restarted' | null;
  /** What the network refused while the command ran, each host and port once. */
  refused: Refusal[];
  /** The sandbox's limit that was hit while the command ran. */
  limit: 'memory' | 'pids' | 'disk' | null;
  /** From the call until the command began. `timeoutMs` doesn't count it. */
  queuedMs: number;
  durationMs: number;
}

/** What a lifecycle call really did. */
export interface LifecycleReport {
  commandsKilled: number;
  jobsKilled: number;
  container: 'removed' | 'kept' | 'absent';
  data: 'kept' | 'trashed' | 'none';
  /** Of `reset()`, `destroy()` and `rollback()`: where the sandbox has writable mounts, whose files stay. Absent if it has none. */
  mounted?: string[];
}

/** `data` is `trashed` if what the key had has moved to the trash, to make room. */
export interface RestoreReport extends LifecycleReport {
  /** False when the trash held nothing of the user's for the key. */
  restored: boolean;
}

/** Apart from LifecycleReport, since no other call can say `deleted`. */
export interface DestroyReport extends Omit<LifecycleReport, 'data'> {
  /** `none`: the key had neither data nor trash. */
  data: 'deleted' | 'none';
}

export interface JobStatus {
  /** `lost`: the job's container was removed or restarted, or its record was pruned. */
  state: 'running' | 'exited' | 'killed' | 'lost';
  /** Null unless the job exited. */
  exitCode: number | null;
  /** It was killed, with the exit code 137, and this limit was hit while it ran. Otherwise absent. */
  limit?: NonNullable<ExecResult['limit']>;
}

export interface JobLogs {
  /** stdout and stderr, in the order written. */
  output: string;
  /** Pass it as `offset` to read on from here. */
  nextOffset: number;
  /** Bytes past the offset asked for that had already been rotated away. */
  droppedBytes: number;
  /** What the network has refused that no result or log has told of yet. Absent if there is nothing. */
  refused?: Refusal[];
}

/** Data that waits in the trash. */
export interface TrashEntry {
  /** For `restore({ id })`. */
  id: string;
  key: string;
  /** When it arrived, in milliseconds since the epoch; null if that can't be told. */
  at: number | null;
  /** What it takes on the disk, as far as this user may look. Null if it can't be measured, or not in time. */
  bytes: number | null;
  /** What moved it there. `unknown`: an older release did. */
  reason: 'reset' | 'rollback' | 'restore' | 'retention' | 'unknown';
}

export interface ReapAction {
  /** The key; its hashed id when no record or label names it. */
  key: string;
  action:
    | 'remove-container'
    | 'remove-leftover'
    | 'trash-data'
    | 'delete-empty-data'
    | 'delete-trash'
    | 'forget'
    | 'adopt';
  reason: string;
}

export interface ReapReport {
  actions: ReapAction[];
  errors: { key: string; reason: string }[];
}

export interface CloseReport {
  unfinished: { key: string; reason: string }[];
}

/** A live supervisor that holds a sandbox. */
export interface Holder {
  id: string;
  pid: number;
}

/** What a key takes on disk, in bytes. */
export interface KeyDiskUse {
  /** The sum of the four parts. */
  bytes: number;
  /** False if some of it could not be counted, or not in time. The figures are then lower bounds. */
  complete: boolean;
  /** Its workspace, its homes and the image's `WORKDIR`. */
  data: number;
  /** What its containers have written on their own disks. */
  container: number;
  snapshots: number;
  trash: number;
}

export interface SandboxInfo {
  key: string;
  profile: string;
  /** `absent`: it has no container. `unknown`: stored by a newer sandkeeper. */
  state: 'running' | 'paused' | 'sleeping' | 'created' | 'removing' | 'absent' | 'unknown';
  container: string | null;
  lifetime: Lifetime | null;
  /** Where its disk data is: a folder of the host, or the backend's name for the storage. */
  data: string | null;
  /** Only from `list({ disk: true })`. It is the whole key's, and null if nothing of it can be counted. */
  disk?: KeyDiskUse | null;
  holders: Holder[];
  /** Milliseconds since the epoch. */
  lastUsedAt: number | null;
  /** Limits that were asked for and that the engine does not enforce. The agent watches `memoryMb` and `pids` in its place. */
  unenforced: string[];
  /** Settings that have changed and that the container does not have yet; `image` too if its tag now names another. */
  outdated: string[];
  /** What happens next if nobody uses it. `at` is null when that depends on another process. */
  next: { action: ReapAction['action'] | 'release' | 'sleep'; at: number | null; reason: string } | null;
}

export interface ProcessInfo {
  pid: number;
  parentPid: number;
  /** Its command line, cut at 1,024 characters; `[sandkeeper]` for a process of our own. */
  command: string;
}

/** `usage` and `processes` are null unless the sandbox runs. */
export interface SandboxInspection extends SandboxInfo {
  usage: { memoryBytes: number; cpuMs: number; pids: number } | null;
  processes: ProcessInfo[] | null;
}

/** Stands for the command of a process of our own. */
export const OURS = '[sandkeeper]';
