import { realpathSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { codeOf } from '../../contract/errors.js';
import { fromBytes, toBytes } from '../../link/files/entry.js';
import { invalid } from '../../options/schema.js';
import { isWithin } from '../../policy/layout.js';
import type { Scratch } from '../git/scratch.js';
import { foldersOf, within } from '../paths.js';
import { Folder } from './folder.js';
import { hasGit, openRepository, type Repository, standInFor, topOf } from './repository.js';

/** A repository that has a part of the project, and where its top is in the outermost one. */
export interface Owner {
  repository: Repository;
  place: string;
}

export function realFolder(path: string): string {
  try {
    if (statSync(path).isDirectory()) return realpathSync.native(path);
  } catch (error) {
    if (!['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '')) throw error;
    throw invalid(`The project ${path} does not exist. Give the path of its folder.`);
  }
  throw invalid(`The project ${path} is not a folder. Give the path of its folder.`);
}

/** The user's project, for the length of one call. */
export class Source {
  readonly folder: Folder;
  readonly repository: Repository;
  /** Where the project is in its repository: '' unless it is only a part of it. */
  readonly prefix: string;
  readonly scratch: Scratch;
  readonly #nested = new Map<string, Promise<Repository | undefined>>();

  private constructor(root: string, repository: Repository, scratch: Scratch) {
    [this.folder, this.repository, this.scratch] = [new Folder(root), repository, scratch];
    this.prefix = toBytes(relative(repository.top, root));
  }

  static async open(path: string, scratch: Scratch): Promise<Source> {
    const root = realFolder(path);
    const top = topOf(root);
    const repository = top === undefined ? undefined : await openRepository(top, scratch.signal);
    // As is every folder of a home that is a repository of dot files.
    const isIgnored = top !== root && (await repository?.git.holds(['check-ignore', '--quiet', root]));
    return new Source(root, repository && !isIgnored ? repository : standInFor(root, scratch), scratch);
  }

  /** The history of a repository is not for a sandbox that was given only a part of it. */
  get hasHistory(): boolean {
    return !this.repository.isStandIn && this.prefix === '';
  }

  /** A repository may keep its files under another name than `.git`. */
  isInGitDir(path: string): boolean {
    const whole = join(this.folder.root, fromBytes(path)).toLowerCase();
    return [this.repository.gitDir, this.repository.commonDir].some((folder) => isWithin(whole, folder.toLowerCase()));
  }

  /** The submodule, or other repository, whose top is this folder. */
  nested(path: string): Promise<Repository | undefined> {
    const open = async (): Promise<Repository | undefined> => {
      const top = join(this.folder.root, fromBytes(path));
      return this.folder.isFolder(path) && hasGit(top) ? openRepository(top, this.scratch.signal) : undefined;
    };
    const repository = this.#nested.get(path) ?? open();
    this.#nested.set(path, repository);
    return repository;
  }

  /** The repositories that a path lies in, from the outermost in. */
  async ownersOf(path: string): Promise<Owner[]> {
    const owners = [{ repository: this.repository, place: '' }];
    for (const folder of foldersOf(path)) {
      if (!this.folder.isFolder(folder)) break;
      const repository = await this.nested(folder);
      if (repository) owners.push({ repository, place: within(this.prefix, folder) });
    }
    return owners;
  }
}

/** A path of the outermost repository, as an owner names it. */
export const pathFor = ({ place }: Owner, whole: string): string => (place ? whole.slice(place.length + 1) : whole);
