import { constants } from 'node:fs';
import { chmod, lstat, mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf } from '../../../contract/errors.js';
import { listIn } from '../../../link/wire/reply.js';
import { ROOT_HOME } from '../../../policy/accounts.js';
import { digest } from '../../../policy/identity.js';
import { isWithin, WORKSPACE } from '../../../policy/layout.js';
import { stateError } from '../../../state/files.js';
import { type Outline, PENDING, readSeeds, sealFolder, sealOf, writeSeeds } from '../../../state/seeds.js';
import { quote } from '../../../util/quote.js';
import type { Engine } from '../engine.js';
import { chosenUser, userNamespaceArgs } from '../hardening.js';
import type { Launch } from '../launch.js';
import { managedMountArg, volumeArg } from '../mount-args.js';
import { remove } from '../remove.js';
import { overlayOf, prepareLayers } from '../snapshots/layers.js';
import { type Helper, HelperFailure, type HelperTask, runHelper, settingOf, startHelper } from './helper.js';
import { type ImageEntry, MOST_INLINE_BYTES } from './scan.js';
import type { Storage } from './storage.js';

const COPY_MS = 30 * 60_000;
/** Where a helper sees the folders that it fills. */
const STAGE = '/var/lib/sandkeeper-seed';

/** What the image has under one mount of ours, as the agent takes it. */
interface Seed {
  target: string;
  /** Undefined to keep the image's owners. */
  owner?: { uid: number; gid: number } | undefined;
  /** For a seed that the container can write by itself as it starts. Any other takes a helper. */
  entries?: ImageEntry[] | undefined;
  /** A folder to copy, in place of those. */
  from?: string;
  /** Only while the folder is marked as pending. */
  isOnce?: boolean;
}

/** What is left for the container to do, before anything else runs in it. */
export interface Seeding {
  seeds: Seed[];
  /** Its volume holds large seeds for tmpfs. It has to live until the container has that volume too. */
  helper: Helper | undefined;
}

function seedOf(launch: Launch, storage: Storage, target: string): Seed[] {
  const { user, hidden, otherTargets, workdir } = storage;
  const folder = hidden.get(target);
  if (!folder) return [];
  const isRoot = user.uid === 0;
  // The user couldn't have read these in the image. They wait for a container of root's.
  if (!isRoot && target === ROOT_HOME && user.home !== ROOT_HOME && (folder.mode & 0o001) === 0) return [];
  const isChosen = (chosenUser(launch) ?? launch.settings.extraArgs.user) !== undefined;
  const isForWork = target === WORKSPACE || target === workdir?.target;
  const isGiven = !isRoot && (target === user.home ? folder.uid !== user.uid : isChosen && isForWork);
  const owner = isGiven ? { uid: user.uid, gid: user.gid } : undefined;
  const { entries } = folder;
  // The folders that the engine makes on the way to a mount are root's.
  const isInTheWay = otherTargets.some((other) => isWithin(dirname(other), target) && dirname(other) !== target);
  const canWrite = isRoot || (!isInTheWay && (isGiven || entries?.every(({ uid }) => uid === user.uid)));
  const fits = entries && Buffer.byteLength(quote(JSON.stringify(entries))) <= MOST_INLINE_BYTES;
  return [{ target, owner, entries: canWrite && fits ? entries : undefined }];
}

function outlineOf({ path, mode, modified, content }: ImageEntry): Outline {
  const [type, bytes] = [mode & constants.S_IFMT, Buffer.from(content, 'base64')];
  if (type === constants.S_IFDIR) return { path, kind: 'directory' };
  if (type === constants.S_IFLNK) return { path, kind: 'link', target: bytes.toString() };
  return { path, kind: 'file', size: bytes.length, modified };
}

const stageOf = ({ target }: Seed): string => `${STAGE}/${digest(8, target)}`;

function copyingTask(seeds: readonly Seed[], args: readonly string[]): HelperTask {
  const request = { seeds: seeds.map((seed) => ({ from: seed.target, target: stageOf(seed), owner: seed.owner })) };
  return { call: 'seed', request, args, timeoutMs: COPY_MS };
}

/** Makes those that are missing. Only their owner can open the managed folders to the sandbox's user. Their parent keeps the host's other users out. */
async function openFolders(source: string, { folders, workdir, user }: Storage): Promise<void> {
  for (const { folder } of folders) {
    await mkdir(join(source, folder)).catch((error) => {
      if (codeOf(error) !== 'EEXIST') throw error;
    });
    if (user.uid === 0 && !(folder === workdir?.folder && workdir.isShared)) continue;
    // One that the sandbox's root has taken over is opened from inside.
    await chmod(join(source, folder), 0o777).catch(() => {});
  }
}

/** `wx` follows no link that a sandbox may have left under that name. */
const markPending = (folder: string): Promise<boolean> =>
  writeFile(join(folder, PENDING), '', { flag: 'wx' }).then(
    () => true,
    (error) => codeOf(error) === 'EEXIST',
  );

/** Returns the stages of the folders that held nothing before. */
async function copyInto(
  engine: Engine,
  launch: Launch,
  seeds: readonly (Seed & { path: string })[],
  signal: AbortSignal,
): Promise<unknown[]> {
  const mounts = seeds.map((seed) => managedMountArg(seed.path, stageOf(seed), launch));
  // The engine lets one helper at a time have the name.
  const name = `sandkeeper-seed-${digest(24, launch.request.data?.source)}`;
  const task = { name, ...copyingTask(seeds, [...userNamespaceArgs(launch), ...mounts]) };
  const { unused } = await runHelper(engine, settingOf(launch), task, signal).catch(async (error) => {
    if (!(error instanceof HelperFailure && /is already in use/.test(error.message))) throw error;
    await remove(engine.client, [{ id: name }], true, signal);
    return runHelper(engine, settingOf(launch), task, signal);
  });
  return listIn(unused, seeds.length);
}

/** Each folder is seeded once. Until that is whole, the note lacks it or the folder is marked as pending. */
async function seedDisk(
  engine: Engine,
  launch: Launch,
  storage: Storage,
  source: string,
  signal: AbortSignal,
): Promise<Seed[]> {
  const { data } = launch.request;
  await prepareLayers(data, storage.folders);
  await openFolders(source, storage);
  // A base has the image's files already, less those that were deleted.
  const plain = storage.folders.filter((folder) => !overlayOf(data, folder));
  const seeds = plain.flatMap(({ folder, target }) =>
    seedOf(launch, storage, target).map((seed) => ({ ...seed, folder, path: join(source, folder) })),
  );
  if (seeds.length === 0) return [];
  const seals = await readSeeds(source);
  const atStart: Seed[] = [];
  const toCopy: typeof seeds = [];
  for (const seed of seeds) {
    const { folder, path, target, owner, entries } = seed;
    if (folder in seals && !(await lstat(join(path, PENDING)).catch(() => undefined))) continue;
    if (entries && (await markPending(path))) {
      seals[folder] = sealOf(entries.map(outlineOf));
      atStart.push({ target, owner, entries, isOnce: true });
    } else toCopy.push(seed);
  }
  const unused = toCopy.length > 0 ? await copyInto(engine, launch, toCopy, signal) : [];
  for (const seed of toCopy)
    seals[seed.folder] = (unused.includes(stageOf(seed)) && (await sealFolder(seed.path))) || [];
  // A caller that has given up may no longer hold the key's lock.
  signal.throwIfAborted();
  if (atStart.length + toCopy.length > 0) await writeSeeds(source, seals);
  return atStart;
}

/** A tmpfs is empty at each start, so it is seeded at each. */
async function seedMemory(engine: Engine, launch: Launch, storage: Storage, signal: AbortSignal): Promise<Seeding> {
  const all = storage.tmpfs.flatMap(({ target }) => seedOf(launch, storage, target));
  const seeds = all.map((seed) => (seed.entries ? seed : { target: seed.target, from: stageOf(seed) }));
  const large = all.filter(({ entries }) => !entries);
  if (large.length === 0) return { seeds, helper: undefined };
  const task = copyingTask(large, [volumeArg(STAGE, launch.request.labels)]);
  return { seeds, helper: await startHelper(engine, settingOf(launch), task, signal) };
}

/** Sees to it that no mount of ours hides what the image put there. */
export async function seed(engine: Engine, launch: Launch, storage: Storage, signal: AbortSignal): Promise<Seeding> {
  const source = launch.request.data?.source;
  const onDisk =
    source === undefined
      ? []
      : await seedDisk(engine, launch, storage, source, signal).catch((error) => {
          throw signal.aborted ? error : stateError(source, error);
        });
  // Podman fills a tmpfs by itself.
  if (launch.facts.isPodman) return { seeds: onDisk, helper: undefined };
  const { seeds, helper } = await seedMemory(engine, launch, storage, signal);
  return { seeds: [...onDisk, ...seeds], helper };
}
