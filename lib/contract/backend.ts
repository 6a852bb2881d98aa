import type { Readable, Writable } from 'node:stream';
import type { Mount, SandboxOptions, Spec } from './spec.js';
import type { DataLocation, Store, StoreContext } from './store.js';

export type Labels = Readonly<Record<string, string>>;

export interface Container {
  /** Unique to this one container: a later one of the same name has another. */
  id: string;
  name: string;
  state: 'created' | 'running' | 'paused' | 'stopped' | 'removing';
  labels: Labels;
  /** When it was created or last stopped, whichever is later; undefined if that can't be told. */
  changedAt: number | undefined;
  /** It stopped because it was killed whole at its memory limit. The call that finds it so gives a `warning`. */
  ranOutOfMemory?: boolean;
  /** It may have a network even if it was created with none. A caller that wants none then gets a new one. */
  mayBeOpen?: boolean;
}

export interface CreateRequest {
  /** At most 63 characters of `a-z0-9-`. */
  name: string;
  /** Ours and the user's. `list()` must give them back as they are. */
  labels: Labels;
  spec: Spec;
  /** The spec's variables with those for egress. The values are secrets. */
  env: Readonly<Record<string, string>>;
  /** The spec's mounts whose sources exist, with the egress certificate. */
  mounts: readonly Mount[];
  /** Where `/workspace`, the home and the image's `WORKDIR` live; undefined for a `memory` workspace. */
  data: DataLocation | undefined;
  /** The main process: run it as `/bin/sh -c script`. The container ends when it does. */
  keeper: string;
  /** How long the keeper waits for its first holder. What runs before it should wait no longer. */
  claimSeconds: number;
  /** `spec.network` is false, and the host's proxy will be the way out. Its name server should be 127.0.0.1, on a port that any user may bind. */
  isProxied: boolean;
  /**
   * For a backend with `mountsAgent`: a folder of this machine to mount read-only on `/dev/.sandkeeper-host`. Leave it
   * out if the engine can't see it.
   */
  agentFolder?: string | undefined;
  /** Remove the container when its main process ends, where the engine can. */
  removeOnExit: boolean;
  /** Aborts when nobody waits for the container any more. A create that pulls or queues should then roll back and throw. */
  unwanted: AbortSignal;
  /** For a create that pulls by itself. */
  onPullProgress(line: string): void;
}

export interface ExecStream {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Resolves, and never rejects, once the process has ended and its output has been delivered. */
  closed: Promise<void>;
  /** Drops the connection at once. The process inside must see the end of its stdin. */
  kill(): void;
}

/**
 * The sandbox options that restrict a sandbox, and so must never be dropped. Later versions add to them.
 * `networkRules` promises that a container whose `spec.network` is false is sure to reach its own loopback and no more.
 * `publicNetwork` promises that one whose `spec.network` is `'public'` reaches no private address from its first process on.
 */
export type IsolatingOption =
  | 'network'
  | 'networkRules'
  | 'publicNetwork'
  | 'user'
  | 'mounts'
  | 'egress'
  | 'cpus'
  | 'memoryMb'
  | 'diskMb'
  | 'pids'
  | 'shmMb'
  | 'tmpMb';

export interface Capabilities {
  /** Commands are kept from the host's files and processes. */
  isolation: boolean;
  /** A stopped container starts again with its files. Without it, one is replaced. */
  resume: boolean;
  /** `exec` honours `asRoot`. */
  execAsRoot: boolean;
  /** `create` mounts `agentFolder`, which is much quicker than sending and reaching the agent through `exec`. */
  mountsAgent?: boolean;
  /**
   * For a backend whose `exec` streams can break while the container is well: how long a `turn` or `session` container
   * waits for its owner, who keeps trying for that long. Default: 2 s, and one try.
   */
  reconnectMs?: number;
  /** The user has named a network in the backend's own settings. It has no walls, so the default is then `true`, with a warning. */
  hasChosenNetwork?: boolean;
  /** The isolating options that `create` applies, or reports as unenforced. Asking for any other is UNSUPPORTED. */
  honours: readonly IsolatingOption[];
}

/** The limits that can change while a container runs. 0 is no limit. */
export type ResizableLimits = Pick<Spec, 'cpus' | 'memoryMb' | 'pids'>;

/** `unsupported`: the container has the limits that it was created with, and always will. `later` says why not now. */
export type ResizeOutcome = 'applied' | 'unsupported' | { later: string };

/** Whether the one option in `guess` has the value that the container's fingerprint was made of. Never throws. */
export type FingerprintCheck = (guess: SandboxOptions) => boolean;

/** One line of `sandkeeper doctor`. */
export interface Diagnosis {
  check: string;
  status: 'ok' | 'warning' | 'failed';
  detail: string;
  fix?: string;
}

/** Removes containers by name once this process has ended, however it ended. */
export interface DeathWatch {
  /** Replaces the names. A container may be created after its name is given. */
  update(names: readonly string[]): Promise<void>;
  /** Acts now as it would at this process's end. */
  end(): void;
}

/** Each takes a running container, and may be repeated. */
export interface BackendWalls {
  /** Puts back what `create` gave it. It is called before each way in, so it should cost nothing if that is still there. */
  restore(container: Container, agentFolder: string | undefined, signal: AbortSignal): Promise<void>;
  /** Gives a container of an older release a `'public'` network, with `open` as its exceptions. False if it can't. */
  retrofit(
    container: Container,
    agentFolder: string | undefined,
    signal: AbortSignal,
    open: readonly string[],
  ): Promise<boolean>;
}

export interface BackendSpares {
  /**
   * Gives a running container another name, which is how a key takes it. `container` comes with the key's labels.
   * `aliased`: it keeps its name, but has those labels now, without `sandkeeper.spare-of` and with the new name in
   * `sandkeeper.alias`. `find` then knows it by that name too, and `create` refuses it.
   */
  rename(container: Container, name: string, signal: AbortSignal): Promise<'renamed' | 'aliased' | 'conflict' | 'gone'>;
  /** No I/O until the first `update`. Without it, a dead host's spares wait for a sweep. */
  watchForDeath?(): DeathWatch;
}

export interface BuildRequest extends Pick<Spec, 'image' | 'pull'> {
  /** This and `context` are paths of this machine, which last only for the call. */
  dockerfile: string;
  context: string;
  args: Readonly<Record<string, string>>;
}

export interface BackendBuilder {
  /** Undefined if there is no such image. */
  idOf(image: string, signal: AbortSignal): Promise<string | undefined>;
  /** The signal is this call's only deadline. */
  build(request: BuildRequest, onProgress: (line: string) => void, signal: AbortSignal): Promise<void>;
}

/** A mount that belongs to the sandbox. `disk` outlasts the container; the others go with it. */
export interface OwnFolder {
  kind: 'disk' | 'memory' | 'volume';
  target: string;
}

/** What a running container is made of. */
export interface ContainerAnatomy {
  /** Names the very image, whatever its tag means by now. */
  imageId: string;
  /** By the clock of its files, in milliseconds since the epoch. What has not changed since is taken to be the image's. */
  createdAt: number;
  folders: OwnFolder[];
  /** The folders that it can write and that are no part of it. */
  mounted: string[];
  /** The key's storage may hold files that it does not see, such as those under a mount. Packing then leaves them there. */
  hidesFiles?: boolean;
}

/** What a backend can tell of its containers for snapshots. The agent does the copying. */
export interface BackendSnapshots {
  /** Throws UNSUPPORTED if the backend's settings rule snapshots out. No I/O. */
  check?(): void;
  anatomyOf(container: Container, signal: AbortSignal): Promise<ContainerAnatomy>;
  /** The id of the image with this id or name, which `create` takes in place of a name; undefined if there is none. */
  imageOf?(image: string, signal: AbortSignal): Promise<string | undefined>;
}

/**
 * What sandkeeper needs of an engine; see docs/backends.md.
 *
 * Every call has a deadline of its own and gives up when its signal aborts. An engine that can't be asked is a
 * SandboxError, never an empty answer. Nothing that a backend starts keeps the process alive.
 */
export interface Backend {
  readonly name: string;
  readonly capabilities: Capabilities;
  /** The backend's own settings that are fixed at creation, as JSON. Leave out those at their defaults. */
  readonly settings: Readonly<Record<string, unknown>>;
  /** The same for those that apply only to new disk data, and so replace no container. One at its default is undefined. */
  readonly dataSettings?: Readonly<Record<string, unknown>>;
  /** It makes the option `build` possible. */
  readonly builder?: BackendBuilder;
  /** With the store's `spares`, it makes a `pool` possible. */
  readonly spares?: BackendSpares;
  /** Without it, a snapshot holds `/workspace` and `/root`, and more of the container's own disk than it needs. */
  readonly snapshots?: BackendSnapshots;

  /** Throws UNSUPPORTED for what the backend can't do, beyond `honours`; returns warnings. `given` is what the user wrote. No I/O. */
  checkSpec?(spec: Spec, given: SandboxOptions): string[];
  /** How the backend's own settings would undo `egress`: by changing one of these variables, or the network. No I/O. */
  checkEgress?(variables: readonly string[]): string[];
  /** Where holders, last use and data are kept. Default: the state directory. No I/O. */
  createStore?(context: StoreContext): Store;

  /** Containers in any state that carry all of these labels, whose values are at most 63 characters of `a-z0-9-`. */
  list(labels: Labels, signal: AbortSignal): Promise<Container[]>;
  find(name: string, signal: AbortSignal): Promise<Container | undefined>;
  /**
   * Creates and starts a container. `conflict`: the name is taken. `no-image`: call `pull` first.
   * `no-fence`: it can't give this container a `'public'` network, and is asked for one behind the host's proxy instead.
   * A failure leaves nothing behind. Limits that it can't enforce go in the label `sandkeeper.unenforced`, joined by commas.
   */
  create(request: CreateRequest, signal: AbortSignal): Promise<Container | 'conflict' | 'no-image' | 'no-fence'>;
  /** For a backend whose walls don't outlast a container's restart, or that older releases used without any. */
  readonly walls?: BackendWalls;
  /** Lets a missing image be pulled before the container that it is to replace is removed. */
  hasImage?(image: string, signal: AbortSignal): Promise<boolean>;
  /** The ids of those whose image's name means another image by now. Each comes with the name in its key's record. */
  withMovedTag?(containers: ReadonlyMap<Container, string | undefined>, signal: AbortSignal): Promise<Set<string>>;
  /** What a container has written on its own disk. Undefined if that can't be told. */
  diskUse?(container: Container, signal: AbortSignal): Promise<{ bytes: number; complete: boolean } | undefined>;
  /** Leave it out if `create` pulls by itself. The signal is this call's only deadline. */
  pull?(image: string, onProgress: (line: string) => void, signal: AbortSignal): Promise<void>;
  /** Runs `/bin/sh -c script` in a container. Its failure to start shows as output and `closed`. */
  exec(name: string, script: string, options?: { asRoot?: boolean }): Promise<ExecStream>;
  /** Starts a created or stopped container, or thaws a paused one. False if it can't run again. */
  resume(container: Container, signal: AbortSignal): Promise<boolean>;
  /**
   * Gives a running container these limits, and kills nothing to do so. It costs no call if the container has them.
   * Pass the container as `list` or `find` gave it. A limit that is left out stays as it is.
   */
  resize?(container: Container, limits: Partial<ResizableLimits>, signal: AbortSignal): Promise<ResizeOutcome>;
  /** What `memoryMb: 'auto'` comes to for this container, for `resize`. 0 if the engine can't enforce it. */
  autoMemoryMb?(container: Container, signal: AbortSignal): Promise<number>;
  /**
   * The options that a container seems to have been created with, as far as the engine shows them, for a key whose
   * record does not say. `env` and `labels` hold only the user's. Each is checked against the container's fingerprint.
   * Where the engine leaves several readings open, `fits` tells the right one.
   */
  describe?(container: Container, signal: AbortSignal, fits: FingerprintCheck): Promise<SandboxOptions>;
  /**
   * Removes containers, by id, with their anonymous volumes, and resolves once they are gone; one that was gone already
   * is a success. Without `force`, one that is running is left. Returns the reason for each id that is still there.
   */
  remove(containers: readonly Container[], force: boolean, signal: AbortSignal): Promise<Map<string, string>>;
  /**
   * The last resort at exit: removes what matches any of the label sets, creates in flight included. Never throws.
   * Where a container can inherit labels from its image, leave those that `isStranger` picks.
   */
  removeSync(selectors: readonly Labels[], timeoutMs: number, isStranger: (container: Container) => boolean): boolean;
  /** Finds what containers with these labels left when someone else removed them, and removes it unless it's a dry run. */
  removeLeftovers?(labels: Labels, dryRun: boolean, signal: AbortSignal): Promise<{ id: string; what: string }[]>;
  /** Empties a host folder that holds files which only the sandbox's root may delete. `removeLeftovers(labels)` must find what it leaves. */
  scrub?(path: string, image: string, signal: AbortSignal, labels: Labels, agentFolder?: string): Promise<void>;
  diagnose?(signal: AbortSignal): Promise<Diagnosis[]>;
}
