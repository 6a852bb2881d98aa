import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { StageJob } from '../../../contract/backend.js';
import { writeSeeds } from '../../../state/seeds.js';
import { amendIndex } from '../../../state/snapshots/index-files.js';
import { PENDING_TREE, treesOf } from '../../../state/snapshots/layout.js';
import { choosesUsers } from '../contents/helper.js';
import type { Engine } from '../engine.js';
import { readContents } from './parts.js';
import { MOUNTED, runSession } from './session.js';

/** The copies share no file with the snapshot, so nothing that is done to them can change it. */
export async function stage(engine: Engine, job: StageJob, signal: AbortSignal): Promise<void> {
  const { source, staged, snapshot, spec, isRollback } = job;
  const { imageId, hasOwnUsers, parts, wholeBytes } = readContents(snapshot.contents);
  const { route, settings } = engine;
  const image = (await route.inspectImage(imageId, signal)) ?? (await route.inspectImage(spec.image, signal));
  if (!image) throw new Error(`the engine has neither its image nor ${spec.image} to copy with. Pull that one`);

  const onDisk = parts.filter(({ kind }) => kind === 'disk').map(({ name }) => name);
  // Each is a mount of its own, so that the helper can't put a link in its place.
  const filled = [...onDisk, PENDING_TREE].map((name) => ({ name, path: join(staged, name), readOnly: false }));
  for (const { path } of filled) await mkdir(path, { recursive: true });
  const folders = [{ name: 'trees', path: treesOf(source), readOnly: true }, ...filled];
  const flags = hasOwnUsers && !choosesUsers(settings.extraArgs) ? ['--userns=keep-id'] : [];

  const pending = `${MOUNTED}/${PENDING_TREE}`;
  const copies = parts.map(({ name, kind }) => ({
    from: `${MOUNTED}/trees/${snapshot.id}/${name}`,
    to: `${kind === 'disk' ? MOUNTED : pending}/${name}`,
    indexAs: kind === 'disk' && isRollback ? name : undefined,
  }));
  const session = { call: 'stage', request: { copies, bytes: wholeBytes, folder: pending }, folders };
  const { texts: index } = await runSession(engine, job, session, { image, flags }, signal);
  // What had been deleted of the image's files stays deleted.
  await writeSeeds(staged, Object.fromEntries(onDisk.map((name) => [name, []])));
  if (isRollback) await amendIndex(source, snapshot.id, index);
}
