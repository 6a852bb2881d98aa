import { MODE } from '../../link/project.js';
import { Scratch } from '../git/scratch.js';
import { type Budget, projectBudgets } from '../limits.js';
import { within } from '../paths.js';
import { Turns } from '../turns.js';
import type { HostFile } from './folder.js';
import { refuseInterrupted } from './journal.js';
import { type Repository, refuseUnfinished, unfinished } from './repository.js';
import { Source } from './source.js';

export interface Listing {
  /** All that git does not ignore. A folder is listed only if it is a submodule's. */
  files: HostFile[];
  /** The repositories inside the project, by their folders. */
  nested: Map<string, Repository>;
  /** What is left for the history. */
  bytes: Budget;
}

/** Throws if the project is too large, or not at rest. */
export async function listProject(source: Source): Promise<Listing> {
  const { folder } = source;
  const [budgets, turns] = [projectBudgets(folder.root), new Turns()];
  const listing: Listing = { files: [], nested: new Map(), bytes: budgets.bytes };
  const add = async (repository: Repository, place: string, cwd: string): Promise<void> => {
    refuseUnfinished(repository);
    const lines = await repository.git
      .with({}, cwd)
      .fields(['ls-files', '-z', '-t', '--cached', '--others', '--exclude-standard']);
    budgets.files.spend(lines.length);
    for (const line of lines) {
      if (line.startsWith('M')) throw unfinished(repository.top, 'merge');
      if (turns.isDue) await turns.give();
      const file = folder.find(within(place, line.slice(2, line.endsWith('/') ? -1 : undefined)));
      if (!file || (isGitDirInside && source.isInGitDir(file.path))) continue;
      budgets.bytes.spend(file.size, file.path);
      listing.files.push(file);
      const inner = file.mode === MODE.folder ? await source.nested(file.path) : undefined;
      if (inner) listing.nested.set(file.path, inner);
      if (inner) await add(inner, file.path, inner.top);
    }
  };
  const { commonDir } = source.repository;
  const isGitDirInside = commonDir.startsWith(`${folder.root}/`) && commonDir !== `${folder.root}/.git`;
  refuseInterrupted(folder.root);
  await add(source.repository, '', folder.root);
  return listing;
}

/** The checks that take no time. */
export function checkProject(path: string, signal: AbortSignal): Promise<void> {
  return Scratch.during(signal, async (scratch) => refuseUnfinished((await Source.open(path, scratch)).repository));
}
