import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { SandboxError } from '../../contract/errors.js';
import { Git } from '../git/git.js';
import type { Scratch } from '../git/scratch.js';

/** One of the user's repositories, or our stand-in for a folder that has none. */
export interface Repository {
  git: Git;
  top: string;
  gitDir: string;
  /** What the worktrees of one repository share. */
  commonDir: string;
  isStandIn?: boolean;
}

const UNFINISHED = {
  MERGE_HEAD: 'merge',
  CHERRY_PICK_HEAD: 'cherry-pick',
  REVERT_HEAD: 'revert',
  'rebase-merge': 'rebase',
  'rebase-apply': 'rebase',
};

export const hasGit = (folder: string): boolean => existsSync(join(folder, '.git'));

/** git's own search would also take a folder that looks like a bare repository, as an applied change can make one. */
export function topOf(folder: string): string | undefined {
  if (hasGit(folder)) return folder;
  return folder === dirname(folder) ? undefined : topOf(dirname(folder));
}

export async function openRepository(top: string, signal: AbortSignal): Promise<Repository> {
  const finder = new Git(top, signal, { GIT_CEILING_DIRECTORIES: dirname(top) });
  const [gitDir = '', common = ''] = (await finder.path(['rev-parse', '--absolute-git-dir', '--git-common-dir'])).split(
    '\n',
  );
  if (gitDir === top) throw new SandboxError('FILE_ERROR', `${top}/.git is no repository. Mend or remove it.`);
  return { git: finder.with({ GIT_DIR: gitDir, GIT_WORK_TREE: top }), top, gitDir, commonDir: resolve(top, common) };
}

export function standInFor(top: string, scratch: Scratch): Repository {
  const gitDir = scratch.gitDir();
  const git = new Git(top, scratch.signal, { GIT_DIR: gitDir, GIT_WORK_TREE: top });
  return { git, top, gitDir, commonDir: gitDir, isStandIn: true };
}

export function unfinished(top: string, what: string): SandboxError {
  return new SandboxError('CONFLICT', `${top} is in the middle of a ${what}. Finish or abort it, and try again.`);
}

export function refuseUnfinished({ top, gitDir }: Repository): void {
  for (const [name, what] of Object.entries(UNFINISHED))
    if (existsSync(join(gitDir, name))) throw unfinished(top, what);
}
