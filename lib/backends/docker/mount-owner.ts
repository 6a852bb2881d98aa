// What a sandbox writes in a mounted folder is to be that folder's owner's. In place of root, the agent becomes that
// owner. An image's USER has no right to, so there the container is made for the owner.
import { stat } from 'node:fs/promises';
import { resolveUser } from '../../policy/accounts.js';
import { foldersToOwn } from '../../policy/layout.js';
import { givenHome, scanUsualFolders } from './contents/storage.js';
import type { Engine } from './engine.js';
import type { Launch } from './launch.js';

export const mountsToOwn = ({ request, settings }: Launch) =>
  request.spec.user === undefined && settings.extraArgs.user === undefined
    ? foldersToOwn([...request.mounts, ...settings.extraArgs.mounts])
    : [];

export async function withMountOwner(engine: Engine, launch: Launch, signal: AbortSignal): Promise<Launch> {
  const { facts, image, settings } = launch;
  // An engine in a virtual machine shares folders in a way that has no owners.
  const hasOurIds = process.platform === 'linux' && !facts.isDesktop && settings.extraArgs.userns === undefined;
  if (!hasOurIds || /^(root|0+)?(:|$)/.test(image.user)) return launch;
  const found = await Promise.all(mountsToOwn(launch).map(({ source = '' }) => stat(source).catch(() => undefined)));
  // A rootless engine has an id only for its own user. No folder makes root of an image's USER on any other.
  const owner = found.find(
    (each) => each?.isDirectory() && each.uid !== 0 && (!facts.isRootless || each.uid === process.getuid?.()),
  );
  if (!owner) return launch;
  const { accounts } = (await scanUsualFolders(engine, launch, signal)).scan;
  const { uid, gid, home } = resolveUser(image.user, accounts, givenHome(launch));
  if (uid === 0 || (uid === owner.uid && !facts.isRootless)) return launch;
  return { ...launch, owner: { user: `${owner.uid}:${owner.gid}`, group: gid, home } };
}
