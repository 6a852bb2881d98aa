import { isRecord } from '../../options/schema.js';
import { parseJson } from '../../util/json.js';
import { SharedCalls } from '../../util/shared-calls.js';
import type { Client } from './client.js';
import { complaintOf } from './complaints.js';

export type Limit = 'cpus' | 'memoryMb' | 'pids' | 'diskMb';

export interface EngineFacts {
  isPodman: boolean;
  version: string;
  cpuCount: number;
  /** 0 if the engine does not say. */
  memoryBytes: number;
  /** For `diskMb` this means only that it may work: XFS's project quotas show when they are tried. */
  enforces: Readonly<Record<Limit, boolean>>;
  limitsSwap: boolean;
  hasSelinux: boolean;
  hasAppArmor: boolean;
  isRootless: boolean;
  isDesktop: boolean;
  hasContainerdStore: boolean;
  /** The name of the runtime that a container gets unless told otherwise. */
  runtime: string;
  /** Podman only: its client talks to a service, and the capabilities that a container gets unless told otherwise. */
  isRemote: boolean;
  defaultCapabilities: readonly string[];
  /** Podman only: equal for two that have the same containers. */
  storage?: string | undefined;
}

interface DockerInfo {
  ServerVersion?: string;
  ServerErrors?: string[];
  OperatingSystem?: string;
  DefaultRuntime?: string;
  CgroupDriver?: string;
  NCPU?: number;
  MemTotal?: number;
  CpuCfsQuota?: boolean;
  MemoryLimit?: boolean;
  SwapLimit?: boolean;
  PidsLimit?: boolean;
  Driver?: string;
  DriverStatus?: string[][] | null;
  SecurityOptions?: string[] | null;
}

interface PodmanInfo {
  host?: {
    hostname?: string;
    cpus?: number;
    memTotal?: number;
    cgroupControllers?: string[] | null;
    cgroupManager?: string;
    cgroupVersion?: string;
    ociRuntime?: { name?: string };
    serviceIsRemote?: boolean;
    security?: { capabilities?: string; rootless?: boolean; selinuxEnabled?: boolean; apparmorEnabled?: boolean };
  };
  store?: { graphRoot?: string; runRoot?: string; graphDriverName?: string; graphStatus?: Record<string, string> };
  version?: { Version?: string };
}

function fromDocker(info: DockerInfo): EngineFacts {
  const uses = (feature: string): boolean => info.SecurityOptions?.some((option) => option.includes(feature)) ?? false;
  const isXfs = info.DriverStatus?.some(([name, value]) => name === 'Backing Filesystem' && value === 'xfs') ?? false;
  const isRootless = uses('name=rootless');
  // Without a driver it ignores every limit, whatever the kernel offers.
  const hasCgroups = info.CgroupDriver !== 'none';
  return {
    isPodman: false,
    version: info.ServerVersion ?? '',
    cpuCount: info.NCPU || Infinity,
    memoryBytes: info.MemTotal ?? 0,
    enforces: {
      cpus: hasCgroups && info.CpuCfsQuota === true,
      memoryMb: hasCgroups && info.MemoryLimit === true,
      pids: hasCgroups && info.PidsLimit === true,
      diskMb: info.Driver === 'overlay2' && isXfs && !isRootless,
    },
    limitsSwap: info.SwapLimit === true,
    hasSelinux: uses('name=selinux'),
    hasAppArmor: uses('name=apparmor'),
    isRootless,
    isDesktop: info.OperatingSystem?.startsWith('Docker Desktop') === true,
    hasContainerdStore: info.DriverStatus?.some(([, value]) => value?.startsWith('io.containerd.snapshotter')) ?? false,
    runtime: info.DefaultRuntime ?? '',
    isRemote: false,
    defaultCapabilities: [],
  };
}

function fromPodman({ host, store, version }: PodmanInfo): EngineFacts {
  const isRootless = host?.security?.rootless === true;
  // A user gets cgroups only from systemd, on v2. Otherwise Podman lists the controllers of its own cgroup, and uses none.
  const hasCgroups = !isRootless || (host?.cgroupVersion === 'v2' && host.cgroupManager === 'systemd');
  const controls = (controller: string): boolean =>
    hasCgroups && (host?.cgroupControllers?.includes(controller) ?? false);
  const isXfs = store?.graphDriverName === 'overlay' && store.graphStatus?.['Backing Filesystem'] === 'xfs';
  return {
    isPodman: true,
    version: version?.Version ?? '',
    cpuCount: host?.cpus || Infinity,
    memoryBytes: host?.memTotal ?? 0,
    enforces: {
      cpus: controls('cpu'),
      memoryMb: controls('memory'),
      pids: controls('pids'),
      diskMb: isXfs && !isRootless,
    },
    limitsSwap: controls('memory'),
    hasSelinux: host?.security?.selinuxEnabled === true,
    hasAppArmor: host?.security?.apparmorEnabled === true,
    isRootless,
    isDesktop: false,
    hasContainerdStore: false,
    runtime: host?.ociRuntime?.name ?? '',
    storage: store?.graphRoot && JSON.stringify([host?.hostname, store.graphRoot, store.runRoot]),
    isRemote: host?.serviceIsRemote === true,
    defaultCapabilities: host?.security?.capabilities?.replaceAll('CAP_', '').match(/\w+/g) ?? [],
  };
}

export const INFO_MS = 30_000;

/** Undefined unless this is an engine's `info`. */
export function factsIn(info: unknown): EngineFacts | undefined {
  const facts = isRecord(info) && ('host' in info ? fromPodman(info) : fromDocker(info));
  return facts && facts.version !== '' ? facts : undefined;
}

export async function askFacts(client: Client, signal: AbortSignal): Promise<EngineFacts> {
  const result = await client.call(['info', '--format={{json .}}'], signal, { timeoutMs: INFO_MS });
  const facts = factsIn(parseJson(result.stdout));
  if (facts) return facts;
  // Some clients exit 0 from `info` with no engine behind them; `version` never does, and says why.
  await client.query(['version'], signal);
  throw client.failed('info', complaintOf(result));
}

const FRESH_MS = 10 * 60_000;
const remembered = new Map<string, { facts: EngineFacts; at: number }>();
const asking = new SharedCalls<EngineFacts, Client>();

/** `info` costs as much as creating a container on Podman, so a process asks seldom. */
export async function engineFacts(
  client: Client,
  signal: AbortSignal,
  ask = (shared: AbortSignal) => askFacts(client, shared),
): Promise<EngineFacts> {
  const engine = client.choice.id;
  let known = remembered.get(engine);
  if (!known || performance.now() - known.at >= FRESH_MS) {
    known = { facts: await asking.join(signal, ask, client), at: performance.now() };
    remembered.set(engine, known);
  }
  client.noteDialect(known.facts.isPodman, known.facts.isRemote);
  return known.facts;
}
