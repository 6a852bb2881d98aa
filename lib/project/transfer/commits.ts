// The sandbox's own commits. Its git prints them, and the host reads that as it would any other text from there.
import { SandboxError } from '../../contract/errors.js';
import { raw } from '../../link/files/entry.js';
import { isVersionMode, type LeftOut, type Version } from '../change.js';
import { type Git, isObjectId } from '../git/git.js';
import type { Heading } from '../git/import.js';
import { Budget, contentBudget, MAX_NAME_BYTES, nameCounter } from '../limits.js';
import { REASON } from '../paths.js';
import type { Remote } from './remote.js';

const MAX_COMMITS = 1000;
const MAX_HEADING_BYTES = 32 * 1024;
const SOUND_PERSON = /^[^<>\0]+ <[^<>\0]*> (0|[1-9]\d{0,10}) [+-]((0\d|1[0-3])[0-5]\d|1400)$/;

export interface Commit extends Heading {
  /** `blob` is the id that the sandbox's git has for it. */
  files: Map<string, (Version & { blob: string }) | undefined>;
}

const unreadable = (): SandboxError =>
  new SandboxError(
    'FILE_ERROR',
    "The sandbox's git could not give its commits. Run `git fsck` there, or apply to the working tree.",
  );

const namesBudget = (): Budget =>
  new Budget(MAX_NAME_BYTES, "The sandbox's commits change too many files. Squash them there.");

async function readObjects(remote: Remote, ids: readonly string[], budget: Budget): Promise<Buffer[]> {
  const output = await remote.git('git cat-file --batch', budget, raw(ids.map((id) => `${id}\n`).join('')));
  let offset = 0;
  return ids.map(() => {
    const [heading = '', size] = /^\w+ \w+ (\d+)\n/.exec(output?.toString('latin1', offset, offset + 128) ?? '') ?? [];
    const start = offset + heading.length;
    offset = start + Number(size) + 1;
    if (!output || !(offset <= output.length)) throw unreadable();
    return output.subarray(start, offset - 1);
  });
}

function headingOf(commit: Buffer, user: string): Heading {
  const text = commit.toString('latin1', 0, MAX_HEADING_BYTES);
  const split = text.includes('\n\n') ? text.indexOf('\n\n') : text.length;
  const person = (role: string): string => {
    const said = text
      .slice(0, split)
      .split('\n')
      .find((line) => line.startsWith(`${role} `))
      ?.slice(role.length + 1);
    return said !== undefined && SOUND_PERSON.test(said) ? said : user;
  };
  return {
    author: person('author'),
    committer: person('committer'),
    message: text.slice(split + 2).replaceAll('\0', ''),
  };
}

/** The sandbox's first-parent line, back to a commit that the host has. Oldest first. */
async function lineOf(
  remote: Remote,
  git: Git,
  head: string | undefined,
): Promise<{ start: string | undefined; ids: string[] }> {
  const listed = await remote.git(`git rev-list --first-parent --max-count=${MAX_COMMITS + 1} HEAD --`, namesBudget());
  const ids = (listed?.toString('latin1') ?? '').split('\n', MAX_COMMITS + 1).filter(isObjectId);
  const kinds = await git.text(['cat-file', '--batch-check'], { input: ids.map((id) => `${id}\n`).join('') });
  const known = kinds.split('\n').findIndex((line) => line.includes(' commit '));
  if (known >= 0) return { start: ids[known], ids: ids.slice(0, known).reverse() };
  // With no git there, or a history that is not the host's, all the work becomes one commit.
  const start = head && (await git.commit(head));
  return { start, ids: start || ids.length > MAX_COMMITS ? [] : ids.reverse() };
}

/** `user` stands in for a person whom git would refuse. The paths are not checked. */
export async function sandboxCommits(
  remote: Remote,
  git: Git,
  head: string | undefined,
  user: string,
  leftOut: LeftOut,
): Promise<{ start: string | undefined; commits: Commit[] }> {
  const { start, ids } = await lineOf(remote, git, head);
  if (ids.length === 0) return { start, commits: [] };
  const [budget, count] = [contentBudget(), nameCounter()];
  const commits = (await readObjects(remote, ids, budget)).map(
    (commit): Commit => ({ ...headingOf(commit, user), files: new Map() }),
  );

  const pairs = ids.map((id, index) => `${[id, ids[index - 1] ?? start].filter(Boolean).join(' ')}\n`);
  const changed = await remote.git(
    'git diff-tree --stdin -r -z --root --always --no-renames --no-abbrev',
    namesBudget(),
    raw(pairs.join('')),
  );
  if (!changed) throw unreadable();
  const wanted: { commit: Commit; path: string; mode: number; id: string }[] = [];
  let commit: Commit | undefined;
  for (const [, own, octal = '', id = '', path = ''] of changed
    .toString('latin1')
    .matchAll(/(\w{40,64})\0|:\d{6} (\d{6}) \w{40,64} (\w{40,64}) \w\0([^\0]*)\0/gy)) {
    count(path);
    const mode = Number.parseInt(octal, 8);
    if (own) commit = commits[ids.indexOf(own)];
    else if (!commit || !isObjectId(id)) throw unreadable();
    else if (mode === 0) commit.files.set(path, undefined);
    else if (isVersionMode(mode)) wanted.push({ commit, path, mode, id });
    else leftOut.set(path, REASON.submodule);
  }
  const blobs = await readObjects(
    remote,
    wanted.map(({ id }) => id),
    budget,
  );
  for (const [index, data] of blobs.entries()) {
    const file = wanted[index];
    file?.commit.files.set(file.path, { mode: file.mode, data, blob: file.id });
  }
  return { start, commits };
}
