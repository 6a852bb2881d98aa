import type { Spec } from '../contract/spec.js';
import { ROOT_HOME } from './accounts.js';
import { digest } from './identity.js';

/** Our own tmpfs in every sandbox. Outside /dev, some runc versions reset its mode when the container restarts. */
export const RUN_DIRECTORY = '/dev/.sandkeeper';
/** Where a container has the host's folder with the agent. */
export const DOOR = '/dev/.sandkeeper-host';
export const WORKSPACE = '/workspace';
/** The folder of root's home that has a project's baseline. */
export const BASELINE = '.sandkeeper';
export const TEMPORARY_FOLDERS = ['/tmp', '/var/tmp'];

/** The size of `/tmp` and `/var/tmp` where `tmpMb` is 0 but the container's own disk can't be written. */
const READ_ONLY_TMP_MB = 512;

export interface Tmpfs {
  target: string;
  sizeMb: number;
  exec: boolean;
  /** Open to every user. */
  shared: boolean;
}

/** A folder of a disk workspace, and where it goes. */
export interface DataFolder {
  folder: string;
  target: string;
}

type Targets = readonly { target: string }[];

const DATA_FOLDERS = [
  { folder: 'workspace', target: WORKSPACE },
  { folder: 'home', target: ROOT_HOME },
] as const;

/** Those that every disk workspace has. */
export const DATA_FOLDER_NAMES = DATA_FOLDERS.map(({ folder }) => folder);

export const isDataFolderName = (name: string): boolean => /^(workspace|home|(home|workdir)-[0-9a-f]{8})$/.test(name);

export const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(`${folder}/`);

/** A project's copy overwrites what is in these places, so a folder of the user's must not be there. */
export const isTakenByProject = (target: string): boolean =>
  [WORKSPACE, ROOT_HOME].includes(target) ||
  [`${WORKSPACE}/.git`, `${ROOT_HOME}/${BASELINE}`].some((folder) => isWithin(target, folder));

/** A user's mount replaces ours on the very same target, and no other. */
function unlessMounted<T extends { target: string }>(ours: readonly T[], mounts: Targets): T[] {
  return ours.filter(({ target }) => !mounts.some((mount) => mount.target === target));
}

/** A home needs a mount of its own unless it lies in another. */
function ownHome(home: string, others: Targets): string[] {
  return others.some(({ target }) => isWithin(home, target)) ? [] : [home];
}

export function dataFolders(mounts: Targets, home = ROOT_HOME): DataFolder[] {
  const homes = ownHome(home, [...DATA_FOLDERS, ...mounts]).map((target) => {
    return { folder: `home-${digest(8, target)}`, target };
  });
  return [...unlessMounted(DATA_FOLDERS, mounts), ...homes];
}

export function tmpfsMounts(
  { workspace, tmpMb }: Spec,
  mounts: Targets,
  { hasOwnInit = false, isReadOnly = false, home = ROOT_HOME } = {},
): Tmpfs[] {
  const sizeMb = tmpMb || (isReadOnly ? READ_ONLY_TMP_MB : 0);
  const temporary = TEMPORARY_FOLDERS.map((target) => ({ target, sizeMb, exec: target === '/tmp', shared: true }));
  const always = [
    ...(sizeMb > 0 ? temporary : []),
    { target: '/run', sizeMb: 64, exec: hasOwnInit, shared: false },
    { target: RUN_DIRECTORY, sizeMb: 128, exec: true, shared: true },
  ];
  if (workspace === 'disk') return unlessMounted(always, mounts);
  const asHome = { sizeMb: 1024, exec: true, shared: false };
  const inMemory = [
    { target: WORKSPACE, sizeMb: 10_240, exec: true, shared: false },
    { ...asHome, target: '/home', shared: true },
    { ...asHome, target: ROOT_HOME },
  ];
  const homes = ownHome(home, [...inMemory, ...mounts]).map((target) => ({ ...asHome, target }));
  return unlessMounted([...always, ...inMemory, ...homes], mounts);
}

/** The folders that a user other than root must be able to write, and that are ours to open up. */
export function userFolders(mounts: Targets, home = ROOT_HOME): string[] {
  const others = [...TEMPORARY_FOLDERS, '/home'].filter((path) => !mounts.some(({ target }) => isWithin(path, target)));
  return [...others, ...dataFolders(mounts, home).map(({ target }) => target)];
}

export function addedCapabilities(spec: Spec): string[] {
  return ['DAC_OVERRIDE', 'CHOWN', 'FOWNER', ...(spec.user === undefined ? ['SETUID', 'SETGID', 'KILL'] : [])];
}

/** s6 must be pid 1 and runs programs from /run. */
export function isOwnInit(entrypoint: readonly string[]): boolean {
  return entrypoint[0] === '/init' || entrypoint[0] === '/package/admin/s6-overlay/command/init';
}

/** The user's folders that the sandbox can write. The first counts most: the workspace, if that is one of them. */
export function foldersToOwn<T extends { type: string; target: string; readOnly: boolean }>(mounts: readonly T[]): T[] {
  const rank = ({ target }: T): number => (target === WORKSPACE ? 0 : isWithin(target, WORKSPACE) ? 1 : 2);
  return mounts.filter(({ type, readOnly }) => type === 'bind' && !readOnly).sort((a, b) => rank(a) - rank(b));
}
