// Makes the copy's .git. Only what the branches, the tags and the index lead to is in it: no stash, reflog or hook.
import { copyFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { raw } from '../../link/files/entry.js';
import type { Git } from '../git/git.js';
import type { Scratch } from '../git/scratch.js';
import { Folder, type HostFile } from '../host/folder.js';
import type { Repository } from '../host/repository.js';
import { configFor } from './settings.js';

/** Deltas that exist are reused, and no time goes into finding more. */
const PACK = [
  '-c',
  'pack.packSizeLimit=0',
  'pack-objects',
  '--quiet',
  '--revs',
  '--window=0',
  '--compression=1',
  '--delta-base-offset',
  '--missing=allow-any',
];
const REFS = [
  'for-each-ref',
  '--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)',
  'refs/heads',
  'refs/tags',
  'refs/remotes',
];
const PLAIN_INDEX = ['-c', 'index.sparse=false', '-c', 'index.skipHash=false', '-c', 'core.splitIndex=false'];

export interface History {
  folder: Folder;
  files: HostFile[];
  head: string | undefined;
}

/** git in the user's repository, writing its objects elsewhere. */
function writingTo(objects: string, { git, commonDir }: Repository): Git {
  for (const name of ['info', 'pack']) mkdirSync(join(objects, name), { recursive: true });
  writeFileSync(join(objects, 'info/alternates'), `${join(commonDir, 'objects')}\n`);
  return git.with({ GIT_OBJECT_DIRECTORY: objects });
}

/** Gives the tree of what is staged. */
async function copyIndex(git: Git, from: string, to: string): Promise<string | undefined> {
  if (!existsSync(from)) return undefined;
  copyFileSync(from, to);
  const own = git.with({ GIT_INDEX_FILE: to });
  await own.run([...PLAIN_INDEX, 'update-index', '--no-split-index', '--no-untracked-cache', '--force-write-index']);
  return own.text([...PLAIN_INDEX, 'write-tree', '--missing-ok']);
}

export async function historyOf(repository: Repository, scratch: Scratch): Promise<History> {
  const root = scratch.folder();
  const git = writingTo(join(root, 'objects'), repository);
  const [refs, head, branch, staged, config] = await Promise.all([
    git.text(REFS).then((text) => text.split('\n').filter(Boolean)),
    git.commit('HEAD'),
    git.text(['symbolic-ref', '--quiet', 'HEAD'], { allows: [1] }),
    copyIndex(git, join(repository.gitDir, 'index'), join(root, 'index')),
    configFor(git),
  ]);
  const tips = [...refs.map((line) => line.split(' ')[0]), head, staged].filter(Boolean);
  await git.run([...PACK, join(root, 'objects/pack/pack')], { input: tips.map((tip) => `${tip}\n`).join('') });

  const texts = {
    HEAD: `${branch ? `ref: ${branch}` : head}\n`,
    'packed-refs': refs.map((line) => `${line}\n`).join(''),
    config,
  };
  for (const [name, text] of Object.entries(texts)) writeFileSync(join(root, name), raw(text));
  for (const name of ['refs', 'info']) mkdirSync(join(root, name));
  const shared = ['shallow', 'info/exclude'].filter((name) => existsSync(join(repository.commonDir, name)));
  for (const name of shared) copyFileSync(join(repository.commonDir, name), join(root, name));

  const packs = readdirSync(join(root, 'objects/pack')).map((name) => `objects/pack/${name}`);
  const folder = new Folder(root);
  const files = [...Object.keys(texts), ...shared, ...packs, 'index', 'refs'].flatMap(
    (name) => folder.find(name) ?? [],
  );
  return { folder, files, head };
}

/** The path of a pack with what leads from one commit to another. */
export async function packBetween(
  repository: Repository,
  known: string | undefined,
  head: string,
  scratch: Scratch,
): Promise<string> {
  const objects = scratch.folder();
  const input = `${head}\n${known ? `^${known}\n` : ''}`;
  const name = await writingTo(objects, repository).text([...PACK, join(objects, 'pack/new')], { input });
  return join(objects, `pack/new-${name}.pack`);
}
