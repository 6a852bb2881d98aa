// What a sandbox is made of, as its engine shows it.
import { posix } from 'node:path';
import type { Container } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { isRecord } from '../../../options/schema.js';
import { LABEL, workspaceOf } from '../../../policy/identity.js';
import { isDataFolderName, RUN_DIRECTORY, TEMPORARY_FOLDERS } from '../../../policy/layout.js';
import type { Engine } from '../engine.js';
import type { ExtraArgs } from '../extra-args.js';

/** These give a sandbox a kernel of its own, so no other container can see its files or its processes. */
const OWN_KERNEL = /runsc|gvisor|kata|krun/i;

/** One tree of a snapshot. */
export interface Part {
  /** Its folder in the snapshot. A disk part's is also its folder in the key's data. */
  name: string;
  /** `root`: how the container's own disk differs from its image. `shells`: their state, where that disk is read-only. */
  kind: 'disk' | 'memory' | 'volume' | 'root' | 'shells';
  target: string;
}

/** What a snapshot's note says of its trees. */
export interface Contents {
  imageId: string;
  /** Its owners are those of a user namespace that Podman made for the container. */
  hasOwnUsers: boolean;
  parts: Part[];
  /** What the image has, and the container had not. */
  removed: string[];
  /** What a copy takes, which shares no file with it. */
  wholeBytes: number;
}

export interface Anatomy extends Omit<Contents, 'removed' | 'wholeBytes'> {
  /** Of its init, on the engine's machine. */
  pid: number;
  /** The folders that it can write and that are no part of it. */
  leftOut: string[];
}

interface Inspected {
  Image?: string;
  OCIRuntime?: string;
  State?: { Pid?: number };
  Mounts?: { Type?: string; Source?: string; Destination?: string; Name?: string; RW?: boolean }[] | null;
  HostConfig?: { Tmpfs?: object | null; PidMode?: string; UsernsMode?: string; Runtime?: string };
}

export function refuseUnreachable(runtime: string | undefined, pidMode: string | undefined): void {
  const refuse = (cause: string): SandboxError =>
    new SandboxError('UNSUPPORTED', `Snapshots don't work with ${cause}. Run the sandbox without it.`);
  if (OWN_KERNEL.test(runtime ?? '')) throw refuse(`the runtime ${runtime}, which keeps a sandbox's files to itself`);
  if (pidMode && pidMode !== 'private') throw refuse(`--pid=${pidMode}, which mixes a sandbox's processes with others`);
}

function diskParts({ Mounts }: Inspected, { labels }: Container, source: string): Part[] {
  return (Mounts ?? []).flatMap(({ Type, Source = '', Destination: target }) => {
    const [name, folder] = [posix.basename(Source), posix.basename(posix.dirname(Source))];
    // A spare's mounts keep the path that they had before a key took it.
    const isOurs = folder === posix.basename(source) || folder === `${labels[LABEL.maker]}.${labels[LABEL.creation]}`;
    return Type === 'bind' && target && isOurs && isDataFolderName(name) ? [{ name, kind: 'disk', target }] : [];
  });
}

function memoryParts({ HostConfig }: Inspected, extraArgs: ExtraArgs): Part[] {
  const others = [...TEMPORARY_FOLDERS, '/run', RUN_DIRECTORY, ...extraArgs.mounts.map(({ target }) => target)];
  const targets = Object.keys(HostConfig?.Tmpfs ?? {}).filter((target) => !others.includes(target));
  return targets.sort().map((target, position) => ({ name: `memory-${position}`, kind: 'memory', target }));
}

/** Docker makes one for each `VOLUME` of the image, and it goes with the container. A named one is the user's mount. */
function volumeParts({ Mounts }: Inspected): Part[] {
  const anonymous = (Mounts ?? []).filter(
    ({ Type, Name = '', RW }) => Type === 'volume' && RW && /^[0-9a-f]{64}$/.test(Name),
  );
  const targets = anonymous.flatMap(({ Destination }) => Destination ?? []).sort();
  return targets.map((target, position) => ({ name: `volume-${position}`, kind: 'volume', target }));
}

function leftOutOf({ Mounts, HostConfig }: Inspected, extraArgs: ExtraArgs, parts: readonly Part[]): string[] {
  const mounted = (Mounts ?? []).flatMap(({ Type, RW, Destination }) => (Type !== 'tmpfs' && RW && Destination) || []);
  const inMemory = extraArgs.mounts.map(({ target }) => target).filter((target) => target in (HostConfig?.Tmpfs ?? {}));
  return [...mounted, ...inMemory].filter((target) => !parts.some((part) => part.target === target)).sort();
}

export async function anatomyOf(
  { route, settings }: Engine,
  container: Container,
  source: string,
  signal: AbortSignal,
): Promise<Anatomy> {
  const [found, facts] = await Promise.all([route.describe(container.id, signal), route.facts(signal)]);
  const inspected: Inspected = isRecord(found) ? found : {};
  const { Image: imageId, State, HostConfig, OCIRuntime } = inspected;
  if (!imageId || !State?.Pid) throw new Error('its container has stopped');
  refuseUnreachable(OCIRuntime ?? HostConfig?.Runtime, HostConfig?.PidMode);
  const parts: Part[] = [
    { name: 'root', kind: 'root', target: '/' },
    { name: 'shells', kind: 'shells', target: RUN_DIRECTORY },
    ...(workspaceOf(container) === 'disk'
      ? diskParts(inspected, container, source)
      : memoryParts(inspected, settings.extraArgs)),
    ...volumeParts(inspected),
  ];
  return {
    imageId,
    pid: State.Pid,
    hasOwnUsers: facts.isPodman && !['', 'host'].includes(HostConfig?.UsernsMode ?? ''),
    parts,
    leftOut: leftOutOf(inspected, settings.extraArgs, parts),
  };
}

const isPart = (part: unknown): part is Part =>
  isRecord(part) && /^[a-z0-9-]+$/.test(String(part.name)) && typeof part.target === 'string';

export function readContents(stored: unknown): Contents {
  const { imageId, hasOwnUsers, parts, removed, wholeBytes } = isRecord(stored)
    ? stored
    : ({} as Record<string, unknown>);
  if (typeof imageId !== 'string' || !Array.isArray(parts) || !parts.every(isPart) || !Array.isArray(removed))
    throw new Error('its note is damaged');
  return {
    imageId,
    hasOwnUsers: hasOwnUsers === true,
    parts,
    removed: removed.map(String),
    wholeBytes: Number(wholeBytes),
  };
}
