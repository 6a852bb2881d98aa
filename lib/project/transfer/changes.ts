// What the sandbox has changed. It may claim anything, so the host decides which of it counts.
import { posix } from 'node:path';
import { MODE } from '../../link/project.js';
import { type Change, type Found, isSame, type LeftOut } from '../change.js';
import { IgnoreRules, RULES_FILE } from '../host/ignore.js';
import type { Source } from '../host/source.js';
import { contentBudget, nameCounter } from '../limits.js';
import { isSafePath, objectionTo, REASON } from '../paths.js';
import type { Remote, Sighting } from './remote.js';

/** The files that differ from the baseline. New ones must pass the host's .gitignore files, and the sandbox's too. */
export async function sightChanges(
  source: Source,
  remote: Remote,
): Promise<{ sightings: Sighting[]; leftOut: LeftOut }> {
  const [hostRules, ownRules] = [new IgnoreRules(source), new IgnoreRules(source)];
  const [sightings, leftOut]: [Sighting[], LeftOut] = [[], new Map()];
  const [count, budget] = [nameCounter(), contentBudget()];
  let hasOwnRules = false;
  for (let found = await remote.scan(count); found.length > 0; ) {
    const isAllowed = ({ path }: Sighting): boolean => isSafePath(path) && !source.isInGitDir(path);
    for (const sighting of found) if (!isAllowed(sighting)) leftOut.set(sighting.path, REASON.name);
    const allowed = found.filter(isAllowed);

    const rulePaths = allowed.map(({ path }) => path).filter((path) => posix.basename(path) === RULES_FILE);
    const rules = await remote.read('work', rulePaths, budget);
    for (const path of rulePaths) ownRules.replace(path, rules.get(path));
    hasOwnRules ||= rulePaths.length > 0;

    const [added, known] = [
      allowed.filter(({ side }) => side === 'work'),
      allowed.filter(({ side }) => side !== 'work'),
    ];
    const [hidden, unwanted] = await Promise.all([
      hostRules.ignored(allowed, new Set(known.map(({ path }) => path))),
      ownRules.ignored(hasOwnRules ? added : []),
    ]);
    for (const sighting of known) {
      if (hidden.has(sighting.path)) leftOut.set(sighting.path, REASON.ignored);
      else sightings.push(sighting);
    }
    const folders: string[] = [];
    for (const sighting of added.filter(({ path }) => !unwanted.has(path))) {
      if (hidden.has(sighting.path)) {
        // The sandbox has stopped ignoring it, so it is part of the work, and would be missed.
        if (hasOwnRules) leftOut.set(sighting.path, REASON.ignored);
      } else if (sighting.mode === MODE.folder) folders.push(sighting.path);
      else sightings.push(sighting);
    }
    found = folders.length > 0 ? await remote.scan(count, folders) : [];
  }
  return { sightings, leftOut };
}

export async function sandboxChanges(source: Source, remote: Remote): Promise<Found> {
  const { sightings, leftOut } = await sightChanges(source, remote);
  const [paths, budget] = [new Set(sightings.map(({ path }) => path)), contentBudget()];
  const [base, work] = await Promise.all([remote.read('base', paths, budget), remote.read('work', paths, budget)]);
  const changes: Change[] = [];
  for (const path of paths) {
    const [before, after] = [base.get(path), work.get(path)];
    if (isSame(before, after)) continue;
    const objection = objectionTo(path, after);
    if (objection) leftOut.set(path, objection);
    else changes.push({ path, before, after });
  }
  return { changes, leftOut };
}
