import type { Container } from '../../contract/backend.js';
import type { SandboxProcess, TerminalSize } from '../../contract/processes.js';
import type { Mount, Retention, Spec } from '../../contract/spec.js';
import type { Ending, Run } from '../../link/command.js';
import type { FileLink } from '../../link/files/files.js';
import { isServiceId, type Jobs } from '../../link/jobs.js';
import type { GraceSeconds } from '../../link/line.js';
import type { Looks } from '../../link/looks.js';
import type { PortLink } from '../../link/ports/ports.js';
import type { ProjectLink } from '../../link/project.js';
import type { Request } from '../../link/request.js';
import type { SharedLink } from '../../link/shared.js';
import type { SnapshotLink } from '../../link/snapshots.js';
import type { Watched } from '../../policy/limits.js';
import type { Endpoint } from '../../policy/network-rules.js';

/** Certificates in PEM. */
export interface Trust {
  authority: string;
  /** For an image that has none. */
  roots: string;
}

/**
 * This process's open way into one container, and all that the supervisor asks of its agent.
 * A call throws Unreachable only if it has provably not begun.
 */
export interface Link {
  readonly files: FileLink;
  readonly jobs: Jobs;
  readonly looks: Looks;
  readonly ports: PortLink;
  readonly project: ProjectLink;
  readonly shared: SharedLink;
  readonly snapshots: SnapshotLink;
  readonly isClosed: boolean;
  /** Whether or not it answers. */
  readonly isConnected: boolean;
  leadsTo(container: Container): boolean;
  /** The listener is called if the link ends by itself. */
  onLost(listener: () => void): void;
  /** A spare has been renamed for a key. From now on it outlasts this process as any of the key's would. */
  assign(user: LinkUser, name: string): void;
  /** What a container needs before its first command. */
  prepare(preparation: Preparation, signal: AbortSignal): Promise<void>;
  /** Has the agent keep the limits that the engine does not. It costs no call unless they have changed. */
  setGuard(watched: Watched, container: Container, signal: AbortSignal): Promise<void>;
  /** For a container whose files have been replaced since it was prepared. */
  readProfile(start: string, signal: AbortSignal): Promise<void>;

  /** Every later command and job of the container trusts the authority, whichever holder starts it. */
  installTrust(trust: Trust, signal: AbortSignal): Promise<void>;
  /** For the commands and processes that begin from now on, but not for jobs, which outlive the link. */
  setVariables(variables: Readonly<Record<string, string>>): void;
  /** Tells of what the fence refuses, before the result of the command that met it. Call it again to renew a watch that has broken. */
  watchRefusals(listener: (target: Endpoint) => void, signal: AbortSignal): Promise<void>;

  run(run: Run): Promise<Ending>;
  startProcess(request: Request, pty: TerminalSize | undefined, signal: AbortSignal): Promise<SandboxProcess>;

  /** Whether the container answers right now. */
  ping(): Promise<boolean>;
  /** The same, but it waits for a slow one. */
  isReachable(): Promise<boolean>;
  /** Tells the container how long to stay up without us, and hangs up. */
  close(grace: GraceSeconds): Promise<void>;
  destroy(): void;
}

/** The key that a link is for. Its retention says how long the container stays up if this process dies. */
export interface LinkUser {
  key: string;
  retention: Retention;
}

export interface Preparation {
  spec: Spec;
  container: Container;
  /** Undefined if the container has mounts that the caller does not know. */
  mounts: readonly Mount[] | undefined;
  /** The container has just been created. */
  isNew: boolean;
  /** Stands in for the spec's limits. */
  watched?: Watched;
  /** It has time to get its first command's shell ready. */
  isSpare?: boolean;
}

/** A backend with no shell, as in the unit tests, has a method under this name that stands in for `connect`. */
export const OPEN_LINK = Symbol('sandkeeper.openLink');

export interface LinkOpener {
  [OPEN_LINK]?(name: string, signal: AbortSignal): Promise<Link>;
}

/** A service does not count. */
export async function hasRunningJob(link: Link, signal: AbortSignal): Promise<boolean> {
  return (await link.jobs.list(signal)).some(({ id, state }) => state === 'running' && !isServiceId(id));
}
