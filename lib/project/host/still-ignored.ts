// A file that git stops ignoring goes into the next sync, the next build and the user's next commit. So a change to a
// .gitignore may not uncover one, as it would if the sandbox renamed the folder that has the host's .env.
import { readdirSync } from 'node:fs';
import { posix } from 'node:path';
import { fromBytes } from '../../link/files/entry.js';
import { MODE } from '../../link/project.js';
import type { Found, Version } from '../change.js';
import { contentBudget } from '../limits.js';
import { CONFLICT, mergeVersions } from '../merge/versions.js';
import { folded, foldersOf, parentOf, within } from '../paths.js';
import { IgnoreRules, RULES_FILE } from './ignore.js';
import type { Source } from './source.js';

type Rules = Map<string, Version | undefined>;

/** Of a folder that is ignored as a whole, it names only the folder. */
const IGNORED = ['status', '--porcelain', '-z', '--ignored=matching', '-uall', '--no-renames', '--ignore-submodules'];

/** What git ignores now, in the repositories that have these files. */
async function ignoredBeside(source: Source, paths: Iterable<string>): Promise<string[]> {
  const [found, prefixLength] = [new Map<string, string[]>(), source.prefix ? source.prefix.length + 1 : 0];
  for (const path of paths) {
    const owner = (await source.ownersOf(path)).at(-1);
    if (!owner || found.has(owner.place)) continue;
    const cwd = owner.place ? owner.repository.top : source.folder.root;
    const lines = await owner.repository.git.with({}, cwd).fields([...IGNORED, '.']);
    const names = lines.filter((line) => line.startsWith('!! ')).map((line) => line.slice(3).replace(/\/$/, ''));
    found.set(
      owner.place,
      names.map((name) => within(owner.place, name).slice(prefixLength)),
    );
  }
  return [...found.values()].flat();
}

/** Some of the files, at these paths or below them, that git would not ignore under these rules. */
async function uncovered(source: Source, rules: Rules, ignored: readonly string[]): Promise<string[]> {
  const [{ folder }, after] = [source, new IgnoreRules(source)];
  for (const [path, version] of rules) after.replace(path, version);
  for (let paths = ignored; paths.length > 0; ) {
    const found = paths.flatMap((path) => folder.find(path) ?? []);
    const still = await after.ignored(found);
    const open = found.filter(({ path }) => !still.has(path));
    const files = open.filter(({ mode }) => mode !== MODE.folder);
    if (files.length > 0) return files.map(({ path }) => path);
    paths = open.flatMap(({ path }) => readdirSync(folder.at(path), 'latin1').map((name) => within(path, name)));
  }
  return [];
}

/** Leaves out each change to a .gitignore that has a say on a file which would be uncovered. */
export async function keepingIgnored(source: Source, { changes, leftOut }: Found): Promise<Found> {
  const [rules, budget] = [new Map() as Rules, contentBudget()];
  for (const { path, before, after } of changes) {
    if (posix.basename(path) !== RULES_FILE) continue;
    const merged = await mergeVersions(source.scratch, before, source.folder.read(path, budget), after);
    rules.set(path, merged === CONFLICT ? after : merged);
  }
  const [ignored, refused] = [await ignoredBeside(source, rules.keys()), new Map<string, string>()];
  // Without one of them, the others may uncover more.
  for (let count = -1; rules.size > 0 && refused.size > count; ) {
    count = refused.size;
    const examples = new Map<string, string>();
    for (const path of (await uncovered(source, rules, ignored)).reverse())
      for (const parent of ['', ...foldersOf(path)]) examples.set(folded(parent), path);
    for (const path of rules.keys()) {
      const example = examples.get(folded(parentOf(path)));
      if (example === undefined) continue;
      refused.set(path, `git would stop ignoring your ${fromBytes(example)}`);
      rules.delete(path);
    }
  }
  return { changes: changes.filter(({ path }) => !refused.has(path)), leftOut: new Map([...leftOut, ...refused]) };
}
