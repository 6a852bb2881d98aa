// Docker Desktop remembers the inode of each folder on the way to a mount, and can't mount from one that was replaced.
// So a key's data is at a path that is used once, `folders/<random>/<key id>`, and `data/<key id>` is a link to that.
// Data of an older release is a folder in the link's place, until it is first moved.
import { existsSync, mkdirSync, readlinkSync, renameSync, rmdirSync, symlinkSync, unlinkSync } from 'node:fs';
import { readlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { codeOf } from '../contract/errors.js';
import { namesIn, randomId } from './files.js';

/** Only its end counts: some tools make a link absolute as they copy it, and the copy must not use the original's data. */
const OUR_TARGET = /(?:^|\/)(folders\/[0-9a-f]{12}\/[0-9a-f]{32})$/;

function tolerating(codes: readonly string[], step: () => void): void {
  try {
    step();
  } catch (error) {
    if (!codes.includes(codeOf(error) ?? '')) throw error;
  }
}

/** The link is made before the folder arrives and dropped after it leaves, so one rename decides each move. */
export class DataLinks {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  linkOf(id: string): string {
    return join(this.#root, 'data', id);
  }

  /** Where a link of ours leads. Any other path is given back. */
  follow(path: string): string {
    let target = '';
    tolerating(['ENOENT', 'EINVAL', 'ENOTDIR'], () => {
      target = readlinkSync(path);
    });
    const [, ours] = OUR_TARGET.exec(target) ?? [];
    return ours ? join(this.#root, ours) : path;
  }

  /** Fails if the key has data. */
  moveIn(from: string, id: string): void {
    const link = this.linkOf(id);
    // rmdir refuses a folder that holds anything.
    tolerating(['ENOENT'], () => rmdirSync(this.follow(link)));
    this.dropTraces(link);
    const place = join('folders', randomId(), id);
    mkdirSync(dirname(link), { recursive: true, mode: 0o700 });
    symlinkSync(join('..', place), link);
    try {
      mkdirSync(dirname(join(this.#root, place)), { recursive: true, mode: 0o700 });
      this.move(from, join(this.#root, place));
    } catch (error) {
      this.dropTraces(link);
      throw error;
    }
  }

  /** Renames a folder, which may be given by its link. */
  move(from: string, to: string): void {
    renameSync(this.follow(from), to);
    try {
      this.dropTraces(from);
    } catch {
      // The move has happened, and a sweep drops the rest.
    }
  }

  /** Drops the link and the parent of a folder that is gone. */
  dropTraces(path: string): void {
    const folder = this.follow(path);
    if (dirname(dirname(folder)) !== join(this.#root, 'folders') || existsSync(folder)) return;
    for (const link of [path, this.linkOf(basename(folder))]) {
      if (link !== folder && this.follow(link) === folder) tolerating(['ENOENT'], () => unlinkSync(link));
    }
    tolerating(['ENOENT', 'ENOTEMPTY'], () => rmdirSync(dirname(folder)));
  }

  /**
   * The links that lead nowhere and the folders that have no link, as a killed host or an older release leaves them.
   * Without their key's lock, they may be a move in progress.
   */
  async strays(): Promise<string[]> {
    const [folders, strays] = [join(this.#root, 'folders'), [] as string[]];
    const unlinked = new Set(await namesIn(folders));
    for (const link of (await namesIn(this.linkOf(''))).map((id) => this.linkOf(id))) {
      const [, ours] = OUR_TARGET.exec(await readlink(link).catch(() => '')) ?? [];
      if (ours) unlinked.delete(basename(dirname(ours)));
      if (ours && !existsSync(join(this.#root, ours))) strays.push(link);
    }
    for (const parent of [...unlinked].map((name) => join(folders, name))) {
      const ids = await namesIn(parent).catch(() => []);
      if (ids.length === 0) tolerating(['ENOENT', 'ENOTEMPTY', 'ENOTDIR'], () => rmdirSync(parent));
      strays.push(...ids.map((id) => join(parent, id)).filter((path) => OUR_TARGET.test(path)));
    }
    return strays;
  }
}
