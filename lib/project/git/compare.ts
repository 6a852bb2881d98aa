import type { Change } from '../change.js';
import { MAX_NAME_BYTES, MAX_PATCH_BYTES } from '../limits.js';
import { importCommits, type NewCommit } from './import.js';
import type { Scratch } from './scratch.js';

const NOBODY = 'sandkeeper <> 0 +0000';

/** A line of `git diff-tree --raw`. */
export interface Difference {
  path: string;
  from?: string;
  /** Whether each side has it. */
  before: boolean;
  after: boolean;
}

/** As in git's own merges, one empty file is not taken for another's rename: the other side's edits would follow it. */
export const RAW_DIFF = ['diff-tree', '-r', '-z', '--raw', '--find-renames', '--no-rename-empty'];

/** `rest` is the patch, if one was asked for. */
export function readRawDiff(output: Buffer): { differences: Difference[]; rest: Buffer } {
  const differences: Difference[] = [];
  let offset = 0;
  const field = (): string => {
    const [start, end] = [offset, output.indexOf(0, offset)];
    offset = end + 1;
    return output.toString('latin1', start, end);
  };
  while (output.toString('latin1', offset, offset + 1) === ':') {
    const status = field().split(' ')[4]?.[0];
    differences.push({
      ...(status === 'R' && { from: field() }),
      path: field(),
      before: status !== 'A',
      after: status !== 'D',
    });
  }
  return { differences, rest: output.subarray(offset + 1) };
}

/**
 * Has git pair up the renames, and write the patch of the changes as `shown` gives them.
 * The changes that come back are read from git's answer, so they are exactly those that the patch shows.
 */
export async function compare(
  scratch: Scratch,
  changes: readonly Change[],
  { withPatch = false, shown = (change: Change): Change => change } = {},
): Promise<{ changes: Change[]; patch: string }> {
  if (changes.length === 0) return { changes: [], patch: '' };
  const [git, visible] = [scratch.git(), changes.map(shown)];
  const commitOf = (side: 'before' | 'after'): NewCommit => ({
    ...{ author: NOBODY, committer: NOBODY, message: '', isRoot: true },
    files: visible.filter((change) => change[side]).map((change) => [change.path, change[side]]),
  });
  const commits = await importCommits(git, undefined, [commitOf('before'), commitOf('after')]);
  const maxBytes = withPatch ? MAX_PATCH_BYTES : 2 * MAX_NAME_BYTES;
  const { stdout } = await git.run([...RAW_DIFF, ...(withPatch ? ['--patch', '--binary'] : []), ...commits], {
    maxBytes,
  });
  const { differences, rest } = readRawDiff(stdout);
  const known = new Map(changes.map((change) => [change.path, change]));
  const paired = differences.map(({ before, after, ...names }) => ({
    ...names,
    before: before ? known.get(names.from ?? names.path)?.before : undefined,
    after: after ? known.get(names.path)?.after : undefined,
  }));
  return { changes: paired, patch: rest.toString() };
}
