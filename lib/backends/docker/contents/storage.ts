import { ROOT_HOME, resolveUser, type SandboxUser } from '../../../policy/accounts.js';
import {
  type DataFolder,
  dataFolders,
  isOwnInit,
  isWithin,
  TEMPORARY_FOLDERS,
  type Tmpfs,
  tmpfsMounts,
  userFolders,
  WORKSPACE,
} from '../../../policy/layout.js';
import { workdirFolder } from '../../../policy/workdir.js';
import type { Engine } from '../engine.js';
import { valuesOf } from '../extra-args.js';
import { engineUser } from '../hardening.js';
import type { Launch } from '../launch.js';
import { type ImageFolder, scanImage } from './scan.js';

/** The mounts that we give one container, and what they hide. */
export interface Storage {
  user: SandboxUser;
  /** Nobody has set `HOME`, and the engine's choice may not be the home that is kept. */
  setsHome: boolean;
  folders: DataFolder[];
  /** The one of them that is the image's `WORKDIR`. `isShared`: in the image, others than root can write it. */
  workdir: (DataFolder & { isShared: boolean }) | undefined;
  tmpfs: Tmpfs[];
  /** The image's `VOLUME`s that nothing else is mounted on. */
  imageVolumes: string[];
  /** The targets of the user's mounts, the image's volumes, and a home that lies in the `WORKDIR`. */
  otherTargets: string[];
  /** What is ours to open to a user other than root. */
  userFolders: string[];
  /** What the image has, by target; those with nothing are left out. */
  hidden: Map<string, ImageFolder>;
}

export function givenHome({ request, settings, image }: Launch): string | undefined {
  const inFlags = valuesOf(settings.extraArgs, '--env').findLast((entry) => entry.startsWith('HOME='));
  return inFlags?.replace('HOME=', '') ?? request.spec.env.HOME ?? image.home;
}

/** Reads the image's folders that a mount of ours may hide. `named` is its `WORKDIR`, if that is to be kept. */
export async function scanUsualFolders(engine: Engine, launch: Launch, signal: AbortSignal) {
  const { request, image } = launch;
  const { extraArgs } = launch.settings;
  const theirs = [...request.mounts, ...extraArgs.mounts];
  const named = request.data && workdirFolder(extraArgs.workdir ?? image.workdir, [...dataFolders([]), ...theirs]);
  const scanned = [WORKSPACE, ROOT_HOME, '/home', ...TEMPORARY_FOLDERS, '/run', ...(named ? [named.target] : [])];
  return { theirs, named, scanned, scan: await scanImage(engine, launch, scanned, signal) };
}

export async function planStorage(engine: Engine, launch: Launch, signal: AbortSignal): Promise<Storage> {
  const { request, settings, image } = launch;
  const { spec } = request;
  const { extraArgs } = settings;
  const { theirs, named, scanned, scan } = await scanUsualFolders(engine, launch, signal);
  const who = extraArgs.user ?? engineUser(launch) ?? image.user;
  const user = {
    ...resolveUser(who, scan.accounts, givenHome(launch)),
    ...(launch.owner && { home: launch.owner.home }),
  };
  const { home } = user;

  const usual = request.data ? dataFolders(theirs, home) : [];
  const inImage = named && scan.folders.get(named.target);
  const real = named && workdirFolder(inImage?.realPath ?? named.target, [...usual, ...theirs]);
  const isShared = inImage !== undefined && (inImage.uid !== 0 || (inImage.mode & 0o022) !== 0);
  const workdir = real && { ...real, isShared };
  const folders = workdir ? [...usual, workdir] : usual;
  const isReadOnly = extraArgs.readOnly;
  const wanted = tmpfsMounts(spec, theirs, { hasOwnInit: isOwnInit(image.entrypoint), isReadOnly, home });
  const hasOwnHome = !scanned.includes(home) && [...folders, ...wanted].some(({ target }) => target === home);
  const found = [...scan.folders, ...(hasOwnHome ? (await scanImage(engine, launch, [home], signal)).folders : [])];
  if (workdir && inImage) found.push([workdir.target, inImage]);
  const hidden = new Map(found.filter(([, { entries }]) => entries?.length !== 0));

  const tmpfs = wanted
    // Services look for their folders there, with owners that only root could give them again.
    .filter(({ target }) => target !== '/run' || isReadOnly || !hidden.has(target))
    .map((mount) => ({ ...mount, sizeMb: mount.sizeMb + (hidden.get(mount.target)?.sizeMb ?? 0) }));
  const imageVolumes = image.volumes.filter(
    (path) => ![...folders, ...tmpfs, ...theirs].some(({ target }) => target === path),
  );
  const homeInWorkdir = workdir ? usual.filter(({ target }) => isWithin(target, workdir.target)) : [];
  const otherTargets = [...[...theirs, ...homeInWorkdir].map(({ target }) => target), ...imageVolumes];
  // In memory, a home under /home is no mount, and the sandbox could have put a link there.
  const openHome = !request.data && isWithin(home, '/home') ? ROOT_HOME : home;
  const setsHome = (user.uid !== 0 || launch.owner !== undefined) && givenHome(launch) === undefined;
  return {
    user,
    setsHome,
    folders,
    workdir,
    tmpfs,
    imageVolumes,
    otherTargets,
    userFolders: [...userFolders(theirs, openHome), ...(workdir ? [workdir.target] : [])],
    hidden,
  };
}
