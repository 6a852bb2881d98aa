import { readdirSync } from 'node:fs';
import type { ApplyReport } from '../contract/project.js';
import { type Change, itemOf, outcomeOf, reportOf, type Version } from './change.js';
import { compare } from './git/compare.js';
import { undoInterrupted, writeAll } from './host/journal.js';
import { LineEnds } from './host/line-ends.js';
import { refuseUnfinished } from './host/repository.js';
import type { Source } from './host/source.js';
import { keepingIgnored } from './host/still-ignored.js';
import { contentBudget } from './limits.js';
import { type Destination, merge } from './merge/merge.js';
import { objectionTo } from './paths.js';
import { addApplied } from './transfer/applied.js';
import { sandboxChanges } from './transfer/changes.js';
import { hostChanges } from './transfer/host-changes.js';
import type { Remote } from './transfer/remote.js';

function workingTree(source: Source, remote: Remote, incoming: readonly Change[]): Destination {
  const [{ folder }, budget, versions] = [source, contentBudget(), new Map<string, Version | undefined>()];
  let changes: Promise<Change[]> | undefined;
  const holdsOthers = (path: string, going: ReadonlySet<string>): boolean =>
    readdirSync(folder.at(path), 'latin1').some((name) => {
      const inner = `${path}/${name}`;
      return folder.isFolder(inner) ? holdsOthers(inner, going) : !going.has(inner);
    });
  return {
    read(path) {
      if (!versions.has(path)) versions.set(path, folder.hasExactly(path) ? folder.read(path, budget) : undefined);
      return versions.get(path);
    },
    async movedTo(path) {
      changes ??= hostChanges(source, remote);
      const moved = (await changes).find(({ from }) => from === path)?.path;
      // A link's target means something else in another folder.
      return moved && !objectionTo(moved, incoming.find((change) => change.path === path)?.after) ? moved : undefined;
    },
    isOccupied: (path, going) => folder.isFolder(path) && holdsOthers(path, going),
    advice: 'Apply to a branch and merge that with git, or make the files agree and apply again.',
  };
}

/** The caller has the project's lock. Once the host has the changes, they become the baseline. */
export async function apply(source: Source, remote: Remote): Promise<ApplyReport> {
  const { scratch, folder } = source;
  refuseUnfinished(source.repository);
  await undoInterrupted(folder.root);
  const found = await keepingIgnored(source, await sandboxChanges(source, remote));
  const ends = await LineEnds.of(
    source,
    found.changes.map(({ path }) => path),
  );
  const { changes } = await compare(scratch, found.changes, { shown: ends.shown });
  const { writes, files } = await merge(scratch, changes, workingTree(source, remote, changes), ends);
  scratch.signal.throwIfAborted();
  await writeAll(folder.root, writes);

  const outcome = outcomeOf(changes);
  await addApplied(
    remote,
    outcome.map(([path]) => path),
  );
  await remote.write(outcome.map(([path, version]) => itemOf(path, 'base', version)));
  return reportOf(files, found.leftOut);
}
