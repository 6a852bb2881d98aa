import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { lstat, readdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { codeOf } from '../../contract/errors.js';
import { Git } from './git.js';

const PREFIX = 'sandkeeper-project-';
/** The folder may be shared with another pid namespace, so a pid alone proves nothing. */
const ABANDONED_MS = 3_600_000;

let hasSwept = false;

function isDead(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'ESRCH';
  }
}

/** Deletes what hosts that were killed have left. */
async function sweep(): Promise<void> {
  for (const name of await readdir(tmpdir())) {
    if (!name.startsWith(PREFIX) || !isDead(Number.parseInt(name.slice(PREFIX.length), 10))) continue;
    const { uid, mtimeMs } = await lstat(join(tmpdir(), name));
    if (uid === process.getuid?.() && Date.now() - mtimeMs > ABANDONED_MS)
      await rm(join(tmpdir(), name), { recursive: true, force: true });
  }
}

/** A private folder for one call. */
export class Scratch {
  readonly signal: AbortSignal;
  #root: string | undefined;
  #count = 0;

  constructor(signal: AbortSignal) {
    this.signal = signal;
  }

  static async during<T>(signal: AbortSignal, task: (scratch: Scratch) => Promise<T>): Promise<T> {
    if (!hasSwept) sweep().catch(() => {});
    hasSwept = true;
    const scratch = new Scratch(signal);
    try {
      return await task(scratch);
    } finally {
      if (scratch.#root) await rm(scratch.#root, { recursive: true, force: true, maxRetries: 3 }).catch(() => {});
    }
  }

  /** A new, empty one. */
  folder(): string {
    this.#root ??= mkdtempSync(join(tmpdir(), `${PREFIX}${process.pid}-`));
    const folder = join(this.#root, String(++this.#count));
    mkdirSync(folder);
    return folder;
  }

  /** An empty repository, which takes a fraction of the time of `git init`. */
  gitDir(): string {
    const folder = this.folder();
    for (const name of ['objects', 'refs']) mkdirSync(join(folder, name));
    writeFileSync(join(folder, 'HEAD'), 'ref: refs/heads/unborn\n');
    writeFileSync(join(folder, 'config'), `[core]\nignorecase = ${process.platform === 'darwin'}\n`);
    return folder;
  }

  /** git in such a repository, with none of the user's settings. */
  git(): Git {
    const folder = this.gitDir();
    writeFileSync(join(folder, 'config'), '[core]\nbare = true\nquotepath = false\n');
    const homes = { HOME: folder, XDG_CONFIG_HOME: folder, GIT_CONFIG_GLOBAL: '/dev/null', GIT_CONFIG_COUNT: '0' };
    return new Git(folder, this.signal, {
      ...homes,
      GIT_DIR: folder,
      GIT_CONFIG_NOSYSTEM: '1',
      GIT_ATTR_NOSYSTEM: '1',
    });
  }
}
