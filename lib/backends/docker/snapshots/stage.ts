import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { StageJob } from '../../../contract/backend.js';
import { writeSeeds } from '../../../state/seeds.js';
import { amendIndex, type Index } from '../../../state/snapshots/index-files.js';
import { PENDING_TREE, treesOf } from '../../../state/snapshots/layout.js';
import { choosesUsers } from '../contents/helper.js';
import type { Engine } from '../create.js';
import { formatListing, listCommand, parseListing } from './listing.js';
import { readContents } from './parts.js';
import { refuseWithoutRoom } from './room.js';
import { MOUNTED, withSession } from './session.js';

/** The copies share no file with the snapshot, so nothing that is done to them can change it. */
export async function stage(engine: Engine, job: StageJob, signal: AbortSignal): Promise<void> {
  const { source, staged, snapshot, spec, isRollback } = job;
  const { imageId, hasOwnUsers, parts, wholeBytes } = readContents(snapshot.contents);
  await refuseWithoutRoom(source, wholeBytes);
  const { route, settings } = engine;
  const image = (await route.inspectImage(imageId, signal)) ?? (await route.inspectImage(spec.image, signal));
  if (!image) throw new Error(`the engine has neither its image nor ${spec.image} to copy with. Pull that one`);

  const tree = `${MOUNTED}/trees/${snapshot.id}`;
  const onDisk = parts.filter(({ kind }) => kind === 'disk').map(({ name }) => name);
  const pending = parts.filter(({ kind }) => kind !== 'disk').map(({ name }) => `${tree}/${name}`);
  // Each is a mount of its own, so that the helper can't put a link in its place.
  const filled = [...onDisk, PENDING_TREE].map((name) => ({ name, path: join(staged, name), readOnly: false }));
  for (const { path } of filled) await mkdir(path, { recursive: true });
  const folders = [{ name: 'trees', path: treesOf(source), readOnly: true }, ...filled];
  const flags = hasOwnUsers && !choosesUsers(settings.extraArgs) ? ['--userns=keep-id'] : [];

  const index: Index = {};
  await withSession(engine, job, { image, flags, folders }, signal, async (ask) => {
    await ask(`cp -a ${pending.join(' ')} ${MOUNTED}/${PENDING_TREE}/`);
    for (const name of onDisk) {
      await ask(`cp -a ${tree}/${name}/. ${MOUNTED}/${name}/`);
      if (isRollback) index[name] = formatListing(parseListing(await ask(listCommand(`${MOUNTED}/${name}`))));
    }
  });
  // What had been deleted of the image's files stays deleted.
  await writeSeeds(staged, Object.fromEntries(onDisk.map((name) => [name, []])));
  if (isRollback) await amendIndex(source, snapshot.id, index);
}
