// Reads the host's project. No link is followed, since the sandbox may have chosen where one leads.
import { createHash } from 'node:crypto';
import { closeSync, constants, lstatSync, openSync, readdirSync, readlinkSync, readSync, type Stats } from 'node:fs';
import { posix } from 'node:path';
import { codeOf, SandboxError } from '../../contract/errors.js';
import { fromBytes, raw, toBytes } from '../../link/files/entry.js';
import { MODE } from '../../link/project.js';
import { MEBIBYTE } from '../../util/sizes.js';
import type { Version } from '../change.js';
import type { Budget } from '../limits.js';
import { parentOf, within } from '../paths.js';
import { Turns } from '../turns.js';

export interface HostFile {
  path: string;
  mode: number;
  size: number;
}

function modeOf(stats: Stats): number {
  if (stats.isFile()) return stats.mode & 0o100 ? MODE.program : MODE.plain;
  if (stats.isSymbolicLink()) return MODE.link;
  return stats.isDirectory() ? MODE.folder : 0;
}

/** It remembers which paths are folders, so make another after a change. */
export class Folder {
  readonly root: string;
  readonly #rootBytes: string;
  readonly #names = new Map<string, Set<string>>();
  readonly #areFolders = new Map([['', true]]);

  constructor(root: string) {
    this.root = root;
    this.#rootBytes = toBytes(root);
  }

  at(path: string): Buffer {
    return raw(within(this.#rootBytes, path));
  }

  isFolder(path: string): boolean {
    const isFolder = this.#areFolders.get(path) ?? this.stats(path)?.isDirectory() === true;
    this.#areFolders.set(path, isFolder);
    return isFolder;
  }

  stats(path: string): Stats | undefined {
    try {
      return this.isFolder(parentOf(path)) ? lstatSync(this.at(path), { throwIfNoEntry: false }) : undefined;
    } catch (error) {
      if (codeOf(error) === 'ENAMETOOLONG') return undefined;
      throw error;
    }
  }

  /** On a disk that ignores case, `stats` finds `a` when it is asked for `A`. */
  hasExactly(path: string): boolean {
    const parent = parentOf(path);
    if (!this.stats(path)) return false;
    const names = this.#names.get(parent) ?? new Set(readdirSync(this.at(parent)).map((name) => name.normalize()));
    this.#names.set(parent, names);
    return names.has(posix.basename(fromBytes(path)).normalize());
  }

  /** Undefined for what is no file, link or folder. */
  find(path: string): HostFile | undefined {
    const stats = this.stats(path);
    const mode = stats ? modeOf(stats) : 0;
    return stats && mode ? { path, mode, size: mode === MODE.folder ? 0 : stats.size } : undefined;
  }

  /** Exactly `size` bytes. */
  *contents({ path, mode, size }: HostFile): Generator<Buffer> {
    const changed = (): Error =>
      new SandboxError('FILE_ERROR', `${this.root}/${fromBytes(path)} changed while it was read. Try again.`);
    if (mode === MODE.link) {
      const target = readlinkSync(this.at(path), 'buffer');
      if (target.length !== size) throw changed();
      return yield target;
    }
    if (size === 0) return;
    const file = openSync(this.at(path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      for (let left = size; left > 0; ) {
        const piece = Buffer.allocUnsafe(Math.min(left, MEBIBYTE));
        const count = readSync(file, piece);
        if (count === 0) throw changed();
        left -= count;
        yield piece.subarray(0, count);
      }
    } finally {
      closeSync(file);
    }
  }

  read(path: string, budget: Budget): Version | undefined {
    const file = this.find(path);
    if (!file || file.mode === MODE.folder) return undefined;
    budget.spend(file.size, path);
    return { mode: file.mode, data: Buffer.concat([...this.contents(file)]) };
  }
}

/** Each file with its SHA-256. */
export async function* hashFiles(folder: Folder, files: readonly HostFile[]): AsyncGenerator<[HostFile, string]> {
  const turns = new Turns();
  for (const file of files) {
    const hash = createHash('sha256');
    for (const piece of folder.contents(file)) {
      hash.update(piece);
      if (turns.isDue) await turns.give();
    }
    yield [file, hash.digest('hex')];
  }
}
