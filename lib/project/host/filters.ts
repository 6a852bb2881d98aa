// The sandbox's git has none of the user's filters, such as those of Git LFS and git-crypt. So the host's runs them.
import PQueue from 'p-queue';
import { fromBytes } from '../../link/files/entry.js';
import { MODE } from '../../link/project.js';
import type { Version } from '../change.js';
import type { Git } from '../git/git.js';
import type { Content, NewCommit } from '../git/import.js';
import type { Commit } from '../transfer/commits.js';

const FILTERS_AT_ONCE = 4;

/** As `git add` would store them, with the user's line ends and filters. */
export function added(git: Git, files: Iterable<[string, Version | undefined]>): Promise<[string, Content][]> {
  const add = async (path: string, version: Version | undefined): Promise<[string, Content]> => {
    if (!version || version.mode === MODE.link) return [path, version];
    const args = ['-c', 'core.safecrlf=false', 'hash-object', '-w', '--stdin', `--path=${fromBytes(path)}`];
    return [path, { mode: version.mode, id: await git.text(args, { input: version.data }) }];
  };
  return new PQueue({ concurrency: FILTERS_AT_ONCE }).addAll([...files].map((file) => () => add(...file)));
}

async function withFilter(git: Git, paths: ReadonlySet<string>): Promise<Set<string>> {
  const input = [...paths].map((path) => `${path}\0`).join('');
  const fields = await git.fields(['check-attr', '--stdin', '-z', 'filter'], { input });
  return new Set([...paths].filter((_, index) => !/^(unspecified|unset)$/.test(fields[3 * index + 2] ?? '')));
}

/** A blob that the host has already, as after a rename, has been through its filter. */
export async function filtered(git: Git, commits: readonly Commit[]): Promise<NewCommit[]> {
  const paths = await withFilter(git, new Set(commits.flatMap(({ files }) => [...files.keys()])));
  const done: NewCommit[] = [];
  for (const commit of commits) {
    const files = [...commit.files].filter(([path, version]) => version && paths.has(path));
    const input = files.map(([, version]) => `${version?.blob}\n`).join('');
    const kinds = input ? (await git.text(['cat-file', '--batch-check'], { input })).split('\n') : [];
    const unfiltered = files.filter((_, index) => kinds[index]?.endsWith(' missing'));
    done.push({ ...commit, files: new Map<string, Content>([...commit.files, ...(await added(git, unfiltered))]) });
  }
  return done;
}
