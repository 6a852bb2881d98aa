import { createReadStream } from 'node:fs';
import type { ProjectReport } from '../contract/project.js';
import { itemOf, outcomeOf, reportOf } from './change.js';
import { compare } from './git/compare.js';
import { LineEnds } from './host/line-ends.js';
import type { Source } from './host/source.js';
import { contentBudget } from './limits.js';
import { type Destination, merge } from './merge/merge.js';
import { allFoldersOf } from './paths.js';
import { sandboxChanges } from './transfer/changes.js';
import { packBetween } from './transfer/history.js';
import { hostChanges } from './transfer/host-changes.js';
import { type Note, storeNote } from './transfer/note.js';
import type { Remote } from './transfer/remote.js';

/** Gives the sandbox's git the host's new commits, as `host`. Its own branch follows only if it has no commits of its own. */
async function sendCommits(source: Source, remote: Remote, note: Note): Promise<void> {
  const { repository, scratch } = source;
  const head = source.hasHistory ? await repository.git.commit('HEAD') : undefined;
  if (head === undefined || head === note.head) return;
  const known = note.head && (await repository.git.commit(note.head));
  const pack = createReadStream(await packBetween(repository, known, head, scratch)).on('error', () => {});
  const script = `git index-pack --stdin && git update-ref refs/remotes/host/HEAD ${head} &&
    if [ "$(git rev-parse --quiet --verify HEAD)" = '${note.head ?? ''}' ]; then git reset --quiet ${head}; fi`;
  const output = await remote.git(script, contentBudget(), pack).finally(() => pack.destroy());
  if (output) await storeNote(remote, { ...note, head });
}

/** Merges the host's changes into the copy, and makes the host's files the baseline. */
export async function sync(source: Source, remote: Remote, note: Note): Promise<ProjectReport> {
  const { scratch } = source;
  const changes = await hostChanges(source, remote);
  const outcome = outcomeOf(changes);
  const own =
    changes.length > 0 ? (await compare(scratch, (await sandboxChanges(source, remote)).changes)).changes : [];
  const moves = new Map(own.flatMap(({ from, path }) => (from === undefined ? [] : [[from, path] as const])));
  const ownFolders = allFoldersOf(own.flatMap(({ path, after }) => (after ? path : [])));
  const changed = outcome.map(([path]) => path);
  const paths = [...changed, ...allFoldersOf(changed), ...changed.flatMap((path) => moves.get(path) ?? [])];
  const versions = await remote.read('work', paths, contentBudget());
  const copy: Destination = {
    read: (path) => versions.get(path),
    movedTo: async (path) => moves.get(path),
    isOccupied: (path) => ownFolders.has(path),
    advice: 'Make the files agree on either side, and sync again.',
  };
  const ends = await LineEnds.of(
    source,
    changes.map(({ path }) => path),
  );
  const { writes, files } = await merge(scratch, changes, copy, ends);
  await remote.write([
    ...writes.map(({ path, after }) => itemOf(path, 'work', after)),
    ...outcome.map(([path, version]) => itemOf(path, 'base', version)),
  ]);
  await sendCommits(source, remote, note);
  return reportOf(files);
}
