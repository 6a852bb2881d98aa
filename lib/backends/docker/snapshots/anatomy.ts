// What a sandbox is made of, as its engine shows it.
import { posix } from 'node:path';
import type { Container, ContainerAnatomy, OwnFolder } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { isRecord } from '../../../options/schema.js';
import { keyId, keyOf, workspaceOf } from '../../../policy/identity.js';
import { isDataFolderName, isWithin, RUN_DIRECTORY, TEMPORARY_FOLDERS } from '../../../policy/layout.js';
import type { Engine } from '../engine.js';
import type { ExtraArgs } from '../extra-args.js';

const FOLDERS_VARIABLE = '_SANDKEEPER_FOLDERS=';

interface Inspected {
  Image?: string;
  Created?: string;
  Config?: { Env?: string[] | null };
  Mounts?: { Type?: string; Source?: string; Destination?: string; Name?: string; RW?: boolean }[] | null;
  HostConfig?: { Tmpfs?: object | null; PidMode?: string };
}

/** A snapshot holds still every process that the sandbox sees. */
export function refuseSharedProcesses(pidMode: string | undefined): void {
  if (!pidMode || pidMode === 'private') return;
  throw new SandboxError(
    'UNSUPPORTED',
    `Snapshots don't work with --pid=${pidMode}, which mixes a sandbox's processes with others. Run the sandbox without it.`,
  );
}

/** The container says which are ours, since an engine may show other sources than it was given. One of 0.1.0 does not. */
function diskTargets({ Mounts, Config }: Inspected, container: Container): string[] {
  const named = Config?.Env?.find((entry) => entry.startsWith(FOLDERS_VARIABLE))?.slice(FOLDERS_VARIABLE.length);
  return (Mounts ?? []).flatMap(({ Type, Source = '', Destination = '' }) => {
    const isInData =
      isDataFolderName(posix.basename(Source)) && posix.basename(posix.dirname(Source)) === keyId(keyOf(container));
    return Type !== 'tmpfs' && (isInData || named?.split(':').includes(Destination)) ? [Destination] : [];
  });
}

function memoryTargets({ HostConfig }: Inspected, extraArgs: ExtraArgs): string[] {
  const others = [...TEMPORARY_FOLDERS, '/run', RUN_DIRECTORY, ...extraArgs.mounts.map(({ target }) => target)];
  return Object.keys(HostConfig?.Tmpfs ?? {}).filter((target) => !others.includes(target));
}

/** Docker makes one for each `VOLUME` of the image, and it goes with the container. A named one is the user's mount. */
function volumeTargets({ Mounts }: Inspected): string[] {
  const isAnonymous = (name = ''): boolean => /^[0-9a-f]{64}$/.test(name);
  return (Mounts ?? []).flatMap(
    (it) => (it.Type === 'volume' && it.RW && isAnonymous(it.Name) && it.Destination) || [],
  );
}

function foldersOf(inspected: Inspected, container: Container, extraArgs: ExtraArgs): OwnFolder[] {
  const [kind, volumes] = [workspaceOf(container), volumeTargets(inspected)];
  const all = kind === 'disk' ? diskTargets(inspected, container) : memoryTargets(inspected, extraArgs);
  const kept = all.filter((target) => !volumes.includes(target));
  return [
    ...kept.sort().map((target) => ({ kind, target })),
    ...volumes.sort().map((target) => ({ kind: 'volume' as const, target })),
  ];
}

function mountedOf({ Mounts, HostConfig }: Inspected, extraArgs: ExtraArgs, folders: readonly OwnFolder[]): string[] {
  const mounted = (Mounts ?? []).flatMap(({ Type, RW, Destination }) => (Type !== 'tmpfs' && RW && Destination) || []);
  const inMemory = extraArgs.mounts.map(({ target }) => target).filter((target) => target in (HostConfig?.Tmpfs ?? {}));
  return [...mounted, ...inMemory].filter((target) => !folders.some((folder) => folder.target === target)).sort();
}

function hidesFiles({ Mounts, HostConfig }: Inspected, folders: readonly OwnFolder[]): boolean {
  const mounts = [
    ...(Mounts ?? []).map(({ Destination = '' }) => Destination),
    ...Object.keys(HostConfig?.Tmpfs ?? {}),
  ];
  return folders.some(
    ({ kind, target }) => kind === 'disk' && mounts.some((it) => it !== target && isWithin(it, target)),
  );
}

export async function anatomyOf(
  { route, settings: { extraArgs } }: Engine,
  container: Container,
  signal: AbortSignal,
): Promise<ContainerAnatomy> {
  const found = await route.describe(container.id, signal);
  const inspected: Inspected = isRecord(found) ? found : {};
  const { Image: imageId, Created = '', HostConfig } = inspected;
  if (!imageId) throw new Error('the engine does not show its container');
  refuseSharedProcesses(HostConfig?.PidMode);
  const folders = foldersOf(inspected, container, extraArgs);
  return {
    imageId,
    createdAt: Date.parse(Created) || 0,
    folders,
    mounted: mountedOf(inspected, extraArgs, folders),
    hidesFiles: hidesFiles(inspected, folders),
  };
}
