import { chmod, lstat, mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf } from '../../../contract/errors.js';
import { ROOT_HOME } from '../../../policy/accounts.js';
import { digest } from '../../../policy/identity.js';
import { isWithin, WORKSPACE } from '../../../policy/layout.js';
import { stateError } from '../../../state/files.js';
import { PENDING, readSeeds, type Seal, sealFolder, sealOf, writeSeeds } from '../../../state/seeds.js';
import { quote } from '../../../util/quote.js';
import type { Client } from '../client.js';
import { userNamespaceArgs } from '../hardening.js';
import type { Launch } from '../launch.js';
import { managedMountArg, volumeArg } from '../mount-args.js';
import { remove } from '../remove.js';
import { type Helper, HelperFailure, startHelper } from './helper.js';
import { MOST_INLINE_BYTES } from './scan.js';
import { seedProgram, writingStep } from './seed-script.js';
import type { Storage } from './storage.js';

const COPY_MS = 30 * 60_000;
/** Where a helper sees the folders that it fills. */
const STAGE = '/var/lib/sandkeeper-seed';

/** What the image has under one mount of ours. */
interface Seed {
  target: string;
  /** `uid:gid`; empty to keep the image's owners. */
  owner: string;
  /** For a seed that the container can write by itself as it starts. Any other takes a helper. */
  inline: { step: string; seal: Seal } | undefined;
}

/** What is left for the container to do, before anything else runs in it. */
export interface Seeding {
  steps: string[];
  /** Its volume holds large seeds for tmpfs. It has to live until the container has that volume too. */
  helper: Helper | undefined;
}

function seedOf({ request, settings }: Launch, { user, hidden, otherTargets }: Storage, target: string): Seed[] {
  const folder = hidden.get(target);
  if (!folder) return [];
  const isRoot = user.uid === 0;
  // The user couldn't have read these in the image. They wait for a container of root's.
  if (!isRoot && target === ROOT_HOME && user.home !== ROOT_HOME && (folder.mode & 0o001) === 0) return [];
  const isChosen = (request.spec.user ?? settings.extraArgs.user) !== undefined;
  const isGiven = !isRoot && (target === user.home ? folder.uid !== user.uid : isChosen && target === WORKSPACE);
  const owner = isGiven ? `${user.uid}:${user.gid}` : '';
  const { entries } = folder;
  // The folders that the engine makes on the way to a mount are root's.
  const isInTheWay = otherTargets.some((other) => isWithin(dirname(other), target) && dirname(other) !== target);
  const canWrite = isRoot || (!isInTheWay && (isGiven || entries?.every(({ uid }) => uid === user.uid)));
  const inline = entries && canWrite && { step: writingStep(target, entries, isRoot), seal: sealOf(entries) };
  return [
    { target, owner, inline: inline && Buffer.byteLength(inline.step) <= MOST_INLINE_BYTES ? inline : undefined },
  ];
}

const stageOf = ({ target }: Seed): string => `${STAGE}/${digest(8, target)}`;
const copyingStep = (seed: Seed): string => `copy_folder ${quote(seed.target)} ${stageOf(seed)} ${quote(seed.owner)}`;

/** Only their owner can open the managed folders to the sandbox's user. Their parent keeps the host's other users out. */
async function openFolders(source: string, { folders, user }: Storage): Promise<void> {
  if (user.uid === 0) return;
  for (const { folder } of folders) {
    await mkdir(join(source, folder)).catch((error) => {
      if (codeOf(error) !== 'EEXIST') throw error;
    });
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
  client: Client,
  launch: Launch,
  seeds: readonly (Seed & { path: string })[],
  signal: AbortSignal,
): Promise<string[]> {
  const task = {
    // The engine lets one helper at a time have the name.
    name: `sandkeeper-seed-${digest(24, launch.request.data?.source)}`,
    script: seedProgram(seeds.map(copyingStep), []),
    args: [...userNamespaceArgs(launch), ...seeds.map((seed) => managedMountArg(seed.path, stageOf(seed), launch))],
    timeoutMs: COPY_MS,
  };
  const helper = await startHelper(client, launch, task, signal).catch(async (error) => {
    if (!(error instanceof HelperFailure && /is already in use/.test(error.message))) throw error;
    await remove(client, [{ id: task.name }], true, signal);
    return startHelper(client, launch, task, signal);
  });
  await helper.close();
  return helper.output.split('\n');
}

/** Each folder is seeded once. Until that is whole, the note lacks it or the folder is marked as pending. */
async function seedDisk(
  client: Client,
  launch: Launch,
  storage: Storage,
  source: string,
  signal: AbortSignal,
): Promise<string[]> {
  await openFolders(source, storage);
  const seeds = storage.folders.flatMap(({ folder, target }) =>
    seedOf(launch, storage, target).map((seed) => ({ ...seed, folder, path: join(source, folder) })),
  );
  if (seeds.length === 0) return [];
  const seals = await readSeeds(source);
  const steps: string[] = [];
  const toCopy: typeof seeds = [];
  for (const seed of seeds) {
    const { folder, path, target, inline } = seed;
    if (folder in seals && !(await lstat(join(path, PENDING)).catch(() => undefined))) continue;
    if (inline && (await markPending(path))) {
      seals[folder] = inline.seal;
      steps.push(`[ ! -e ${quote(`${target}/${PENDING}`)} ] || [ ! -w ${quote(target)} ] || { ${inline.step}; }`);
    } else toCopy.push(seed);
  }
  const unused = toCopy.length > 0 ? await copyInto(client, launch, toCopy, signal) : [];
  for (const seed of toCopy)
    seals[seed.folder] = (unused.includes(stageOf(seed)) && (await sealFolder(seed.path))) || [];
  // A caller that has given up may no longer hold the key's lock.
  signal.throwIfAborted();
  if (steps.length + toCopy.length > 0) await writeSeeds(source, seals);
  return steps;
}

/** A tmpfs is empty at each start, so these steps run at each. */
async function seedMemory(client: Client, launch: Launch, storage: Storage, signal: AbortSignal): Promise<Seeding> {
  const seeds = storage.tmpfs.flatMap(({ target }) => seedOf(launch, storage, target));
  const steps = seeds.map((seed) => seed.inline?.step ?? `place copy ${stageOf(seed)} ${quote(seed.target)}`);
  const large = seeds.filter(({ inline }) => !inline);
  if (large.length === 0) return { steps, helper: undefined };
  const copying = large.map((seed) => `mkdir ${stageOf(seed)} && ${copyingStep(seed)}`);
  const task = {
    script: seedProgram(copying, []),
    args: [volumeArg(STAGE, launch.request.labels)],
    timeoutMs: COPY_MS,
  };
  return { steps, helper: await startHelper(client, launch, task, signal) };
}

/** Sees to it that no mount of ours hides what the image put there. */
export async function seed(client: Client, launch: Launch, storage: Storage, signal: AbortSignal): Promise<Seeding> {
  const source = launch.request.data?.source;
  const onDisk =
    source === undefined
      ? []
      : await seedDisk(client, launch, storage, source, signal).catch((error) => {
          throw signal.aborted ? error : stateError(source, error);
        });
  // Podman fills a tmpfs by itself.
  if (launch.facts.isPodman) return { steps: onDisk, helper: undefined };
  const { steps, helper } = await seedMemory(client, launch, storage, signal);
  return { steps: [...onDisk, ...steps], helper };
}
