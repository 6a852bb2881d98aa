import type { NetworkRules } from './network.js';
import type { ProjectOptions } from './project.js';

export type Lifetime = 'turn' | 'session' | 'persistent';

export type EnvValues = Readonly<Record<string, string | number | boolean>>;

export interface MountOptions {
  /** A host path (`~` and relative ones too), or the name of an engine volume. */
  source: string;
  target: string;
  readOnly?: boolean;
  /** A missing source gives a warning and no mount, in place of an error. */
  optional?: boolean;
  /** Under SELinux, relabel the source so that containers may use it. */
  relabel?: boolean;
}

export interface EgressOptions {
  /** The proxy for HTTPS. */
  proxyUrl: string;
  /** The proxy for plain HTTP. Default: `proxyUrl`. */
  httpProxyUrl?: string;
  caCertPath: string;
  /** Variable names, and the stand-ins that the proxy swaps for real keys. */
  tokens?: Readonly<Record<string, string>>;
  /** Default true: the proxy is the sandbox's only way out, and it refuses to run if a setting would undo that. */
  enforce?: boolean;
  /** What `host.docker.internal` maps to. Default: the engine's gateway to the host. */
  hostAddress?: string;
}

/** docs/options.md has every default. */
export interface SandboxOptions extends ProjectOptions {
  image?: string;
  pull?: 'missing' | 'always' | 'never';
  pullTimeoutMs?: number;
  lifetime?: Lifetime;
  workspace?: 'disk' | 'memory';
  /** What happens when the key's container was created with other settings. */
  onChange?: 'replace' | 'when-idle' | 'refuse';
  /** An absolute path, one under `~`, or `'image'` for the image's `WORKDIR`. */
  cwd?: string;
  timeoutMs?: number;
  cpus?: number;
  /** `'auto'` is half of the engine's memory, and 0 is no limit. */
  memoryMb?: number | 'auto';
  /** 0 is no cap. Infinity also lets the sandbox take a disk's reserve. */
  diskMb?: number;
  pids?: number;
  shmMb?: number;
  /** The size of a tmpfs on each of `/tmp` and `/var/tmp`. 0 leaves them on the container's own disk. */
  tmpMb?: number;
  /** The public internet, everything, nothing, or what the rules allow. */
  network?: 'public' | boolean | NetworkRules;
  /** Exceptions to `'public'`: names, addresses or ranges, each with an optional port. */
  allowPrivate?: readonly string[];
  mounts?: readonly (string | MountOptions)[];
  env?: EnvValues;
  forwardEnv?: readonly string[];
  passthroughEnv?: readonly string[];
  /** `'host'`, or `'uid:gid'`. */
  user?: string;
  entrypoint?: 'auto' | 'image';
  labels?: Readonly<Record<string, string>>;
  egress?: EgressOptions;
}

export interface Mount extends Required<MountOptions> {
  type: 'bind' | 'volume';
}

export interface Egress extends Required<Omit<EgressOptions, 'hostAddress'>> {
  hostAddress: string | undefined;
}

/** Sandbox options once checked, with the defaults filled in. */
export interface Spec
  extends ProjectOptions,
    Required<Omit<SandboxOptions, keyof ProjectOptions | 'network' | 'mounts' | 'env' | 'user' | 'egress'>> {
  /** 0 for `'auto'` too. */
  memoryMb: number;
  /** The option was `'auto'`. Unless the backend sets a limit and the label `sandkeeper.auto-memory`, the agent keeps one. */
  hasAutoMemory: boolean;
  /** The option `diskMb` was not Infinity, which is 0 here. */
  keepsDiskReserve: boolean;
  /** False wherever the host's proxy is the only way out, as under rules. */
  network: 'public' | boolean;
  mounts: readonly Mount[];
  env: Readonly<Record<string, string>>;
  /** Numeric `uid:gid`; undefined for the image's user. */
  user: string | undefined;
  egress: Egress | undefined;
}

/** Each in milliseconds; each may be 0 or Infinity. */
export interface Retention {
  idleMs: number;
  sleepMs: number;
  removeMs: number;
  dataMs: number;
  trashMs: number;
}
