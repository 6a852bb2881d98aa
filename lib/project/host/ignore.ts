import { mkdirSync, writeFileSync } from 'node:fs';
import { fromBytes } from '../../link/files/entry.js';
import { MODE } from '../../link/project.js';
import type { Version } from '../change.js';
import { contentBudget } from '../limits.js';
import { foldersOf, parentOf, within } from '../paths.js';
import { Turns } from '../turns.js';
import { Folder } from './folder.js';
import { type Owner, pathFor, type Source } from './source.js';

export const RULES_FILE = '.gitignore';

export interface Candidate {
  path: string;
  mode: number;
}

/**
 * Asks the user's git which paths it would ignore. They need not exist on the host, and may lie behind a link there,
 * so git is shown a mirror of the working tree that has only the folders and the .gitignore files.
 */
export class IgnoreRules {
  readonly #source: Source;
  readonly #real: Folder;
  readonly #mirrored = new Set<string>();
  readonly #budget = contentBudget();
  #mirror: Folder | undefined;

  constructor(source: Source) {
    this.#source = source;
    this.#real = new Folder(source.repository.top);
  }

  /** Puts the sandbox's version of a .gitignore in the place of the host's. Call it before any question about its folder. */
  replace(path: string, version: Version | undefined): void {
    const folder = parentOf(within(this.#source.prefix, path));
    this.#mirrored.add(folder);
    this.#unlessImpossible(() => this.#putRules(folder, version));
  }

  /** A file that git tracks is not ignored, whatever the rules say. That takes time to ask, so say which may be. */
  async ignored(candidates: readonly Candidate[], mayBeTracked: ReadonlySet<string> = new Set()): Promise<Set<string>> {
    const questions = new Map<string, { owner: Owner; askers: Map<string, string[]> }>();
    const folders = new Set<string>();
    const turns = new Turns();
    for (const { path, mode } of candidates) {
      if (turns.isDue) await turns.give();
      const whole = within(this.#source.prefix, path);
      for (const folder of ['', ...foldersOf(whole)]) this.#mirrorRules(folder);
      if (mode === MODE.folder) folders.add(whole);
      const owners = await this.#source.ownersOf(path);
      for (const [index, owner] of owners.entries()) {
        // An outer repository has a say only on the inner one's folder.
        const [inner, question] = [owners[index + 1], questions.get(owner.place) ?? { owner, askers: new Map() }];
        const name = pathFor(owner, inner?.place ?? whole);
        if (inner) folders.add(inner.place);
        if (!question.askers.get(name)?.push(path)) question.askers.set(name, [path]);
        questions.set(owner.place, question);
      }
    }
    for (const folder of folders) {
      if (turns.isDue) await turns.give();
      this.#unlessImpossible(() => mkdirSync(this.#root.at(folder), { recursive: true }));
    }
    const ignored = new Set<string>();
    for (const { owner, askers } of questions.values()) {
      const matched = await this.#ask(owner, [...askers.keys()]);
      const isInDoubt = matched.some((name) => askers.get(name)?.some((path) => mayBeTracked.has(path)));
      const tracked = new Set(isInDoubt ? await owner.repository.git.fields(['ls-files', '-z', '--cached']) : []);
      for (const name of matched) if (!tracked.has(name)) for (const path of askers.get(name) ?? []) ignored.add(path);
    }
    return ignored;
  }

  get #root(): Folder {
    this.#mirror ??= new Folder(this.#source.scratch.folder());
    return this.#mirror;
  }

  async #ask({ repository, place }: Owner, names: readonly string[]): Promise<string[]> {
    const top = within(this.#root.root, fromBytes(place));
    // The dot keeps a name from being read as a pathspec's magic.
    const input = names.map((name) => `./${name}\0`).join('');
    const git = repository.git.with({ GIT_WORK_TREE: top }, top);
    const matched = await git.fields(['check-ignore', '--no-index', '--stdin', '-z'], { input, allows: [1] });
    return matched.map((name) => name.slice(2));
  }

  #mirrorRules(folder: string): void {
    if (this.#mirrored.has(folder)) return;
    this.#mirrored.add(folder);
    const rules = this.#real.read(within(folder, RULES_FILE), this.#budget);
    if (rules) this.#putRules(folder, rules);
  }

  #putRules(folder: string, version: Version | undefined): void {
    mkdirSync(this.#root.at(folder), { recursive: true });
    writeFileSync(this.#root.at(within(folder, RULES_FILE)), version && version.mode !== MODE.link ? version.data : '');
  }

  /** The sandbox's names may be too long for this machine, or clash on it. The host's own rules hold without them. */
  #unlessImpossible(task: () => unknown): void {
    try {
      task();
    } catch {}
  }
}
