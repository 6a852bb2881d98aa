// Makes the sandbox's work a branch of the host's repository: its commits, and then one for what it has not committed.
import { SandboxError } from '../contract/errors.js';
import type { ApplyReport } from '../contract/project.js';
import { MODE } from '../link/project.js';
import { invalid } from '../options/schema.js';
import { fileOf, isSame, type LeftOut, reportOf, type Version } from './change.js';
import { RAW_DIFF, readRawDiff } from './git/compare.js';
import type { Git } from './git/git.js';
import { importCommits } from './git/import.js';
import { added, filtered } from './host/filters.js';
import { IgnoreRules } from './host/ignore.js';
import type { Source } from './host/source.js';
import { contentBudget } from './limits.js';
import { isSafePath, objectionTo, REASON } from './paths.js';
import { appliedPaths } from './transfer/applied.js';
import { sandboxChanges } from './transfer/changes.js';
import { sandboxCommits } from './transfer/commits.js';
import type { Remote } from './transfer/remote.js';

const REFLOG_NOTE = 'sandkeeper apply';

export interface BranchOrder {
  branch: string;
  /** The host's commit that the copy last had. */
  head: string | undefined;
  keyId: string;
}

type Files = Map<string, Version | undefined>;

async function checkBranch(source: Source, branch: string): Promise<void> {
  const { git } = source.repository;
  if (!source.hasHistory)
    throw invalid(
      `${source.folder.root} is not the top of a git repository, so it has no branches. Apply to the working tree.`,
    );
  if (/^-|^HEAD$/.test(branch) || !(await git.holds(['check-ref-format', `refs/heads/${branch}`])))
    throw invalid(`${JSON.stringify(branch)} is not a name that git allows for a branch. Choose another.`);
  const lines = (await git.path(['worktree', 'list', '--porcelain'])).split('\n');
  if (lines.includes(`branch refs/heads/${branch}`))
    throw invalid(`The branch ${branch} is checked out. Choose another, or apply to the working tree.`);
}

/** Takes out of each set of files what may not reach the host. */
async function censor(source: Source, sets: readonly Files[], leftOut: LeftOut): Promise<void> {
  const paths = new Set(sets.flatMap((files) => [...files.keys()]));
  const refused: LeftOut = new Map();
  for (const path of paths) {
    if (!isSafePath(path)) refused.set(path, REASON.name);
    else if ((await source.ownersOf(path)).length > 1) refused.set(path, REASON.submodule);
  }
  const candidates = [...paths].filter((path) => !refused.has(path)).map((path) => ({ path, mode: MODE.plain }));
  for (const path of await new IgnoreRules(source).ignored(candidates, paths)) refused.set(path, REASON.ignored);
  for (const files of sets) {
    for (const [path, version] of files) {
      const reason = refused.get(path) ?? objectionTo(path, version);
      if (reason && files.delete(path)) leftOut.set(path, reason);
    }
  }
}

/** It only moves forward, but for the same key's last commit of uncommitted work, which the new one replaces unless the user has amended it. */
async function moveBranch(git: Git, branch: string, tip: string, trailer: string): Promise<void> {
  const ref = `refs/heads/${branch}`;
  const old = await git.commit(ref);
  const isBehind = (commit: string): Promise<boolean> => git.holds(['merge-base', '--is-ancestor', commit, tip]);
  const isReplaced = async (commit: string): Promise<boolean> =>
    (await git.text(['cat-file', 'commit', commit])).endsWith(trailer) &&
    (await git.text(['log', '--walk-reflogs', '-1', '--no-show-signature', '--format=%gs', ref, '--'])) ===
      REFLOG_NOTE &&
    isBehind(`${commit}^`);
  if (old && !(await isBehind(old)) && !(await isReplaced(old)))
    throw new SandboxError(
      'CONFLICT',
      `The branch ${branch} has commits that the sandbox lacks. Choose another name, or delete it.`,
    );
  await git.run(['update-ref', '--create-reflog', '-m', REFLOG_NOTE, ref, tip, old ?? '']);
}

export async function applyToBranch(
  source: Source,
  remote: Remote,
  { branch, head, keyId }: BranchOrder,
): Promise<ApplyReport> {
  const { git } = source.repository;
  await checkBranch(source, branch);
  const said = await git.text(['var', 'GIT_COMMITTER_IDENT'], { allows: 'any' });
  const user = said || `sandkeeper <sandkeeper@localhost> ${Math.floor(Date.now() / 1000)} +0000`;
  const { changes, leftOut } = await sandboxChanges(source, remote);
  const { start, commits } = await sandboxCommits(remote, git, head, user, leftOut);
  await censor(
    source,
    commits.map(({ files }) => files),
    leftOut,
  );

  const committed: Files = new Map(commits.flatMap(({ files }) => [...files]));
  const touched = [...changes.map(({ path }) => path), ...(await appliedPaths(remote)), ...committed.keys()];
  const paths = touched.filter((path) => isSafePath(path) && !remote.isMounted(path));
  const work = await remote.read('work', paths, contentBudget());
  const isCommitted = (path: string): boolean => committed.has(path) && isSame(committed.get(path), work.get(path));
  const rest: Files = new Map(paths.filter((path) => !isCommitted(path)).map((path) => [path, work.get(path)]));
  await censor(source, [rest], leftOut);

  const trailer = `Sandkeeper-Key: ${keyId}`;
  const message = `Add the sandbox's uncommitted work\n\n${trailer}\n`;
  const last = { author: user, committer: user, message, files: await added(git, rest) };
  const [newest = '', parent] = [
    start,
    ...(await importCommits(git, start, [...(await filtered(git, commits)), last])),
  ].reverse();
  const differences = async (from: string | undefined, to: string) => {
    const tree = from ?? (await git.text(['hash-object', '-t', 'tree', '--stdin'], { input: '' }));
    return readRawDiff((await git.run([...RAW_DIFF, tree, to, '--'])).stdout).differences;
  };
  const commit = parent && (await differences(parent, newest)).length === 0 ? parent : newest;
  await moveBranch(git, branch, commit, trailer);
  // An earlier apply may have brought `start`.
  const origin = (head && (await git.text(['merge-base', head, commit], { allows: 'any' }))) || start;
  return { ...reportOf((await differences(origin, commit)).map(fileOf), leftOut), commit };
}
