import { existsSync, lstatSync, mkdirSync, renameSync, rmSync, statSync, utimesSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import { keyId } from '../../policy/identity.js';
import { ARRIVAL } from '../../state/contents.js';
import { stateError } from '../../state/files.js';
import { openInstall } from '../../state/install.js';
import { Trash } from '../../state/trash.js';
import { KEY_PREFIX, keyOf } from '../keys.js';
import type { FolderRow } from './folders.js';

const OTHER_DISK = 'the trash is on another disk; give a --state-dir on this one';

const deviceOf = (path: string): number => (existsSync(path) ? statSync(path).dev : deviceOf(dirname(path)));

/**
 * hermes' task folders are laid out as our data folders are, so each enters the ordinary trash, under the key
 * `hermes:<task>`. It expires there like any other, and `restore` can make it that key's workspace.
 */
export class HermesTrash {
  readonly #stateDir: string;
  readonly #profile: string;

  constructor(stateDir: string, profile: string) {
    this.#stateDir = stateDir;
    this.#profile = profile;
  }

  /** A copy could fill the other disk, and would lose the files that only the sandbox's root may read. */
  flagOtherDisks(rows: readonly FolderRow[]): void {
    for (const row of rows) {
      if (row.action === 'trash' && deviceOf(row.path) !== deviceOf(this.#stateDir))
        Object.assign(row, { action: 'failed', reason: OTHER_DISK });
    }
  }

  /** `image` is for deleting, when the time comes, files that belong to the sandbox's root. */
  take(rows: readonly FolderRow[], image: string): void {
    for (const row of rows.filter(({ action }) => action === 'trash')) {
      try {
        this.#takeOne(row, image);
        row.action = 'trashed';
      } catch (error) {
        Object.assign(row, { action: 'failed', reason: codeOf(error) === 'EXDEV' ? OTHER_DISK : messageOf(error) });
      }
    }
  }

  /** Moves the task's newest folder in the trash back under `root`, and returns its path there. */
  async restore(task: string, root: string): Promise<string> {
    const items = existsSync(this.#stateDir) ? await this.#open().list() : [];
    const ours = items.filter(({ key, ageMs }) => key?.startsWith(KEY_PREFIX) && ageMs !== Infinity);
    const item = ours.find(({ key }) => key === keyOf(task));
    if (!item) {
      const tasks = [...new Set(ours.map(({ key = '' }) => key.slice(KEY_PREFIX.length)))];
      const hint = tasks.length > 0 ? `It has: ${tasks.join(', ')}.` : 'Check --profile and --state-dir.';
      throw new SandboxError('FILE_ERROR', `The trash has no folder of hermes' task ${JSON.stringify(task)}. ${hint}`);
    }
    const path = join(root, task);
    if (lstatSync(path, { throwIfNoEntry: false })) {
      const message = `${path} exists, and is never overwritten. Move it away, or copy what you need from ${item.location}.`;
      throw new SandboxError('FILE_ERROR', message);
    }
    mkdirSync(dirname(path), { recursive: true });
    renameSync(item.location, path);
    rmSync(join(path, ARRIVAL), { force: true });
    return path;
  }

  #takeOne({ path, task }: FolderRow, image: string): void {
    const key = keyOf(task);
    const trash = this.#open();
    const { atime, mtime } = lstatSync(path);
    try {
      trash.add(path, keyId(key), { key, image, reason: 'retention' });
    } catch (error) {
      // The note is written before the move, and would make the folder count as just used.
      try {
        rmSync(join(path, ARRIVAL), { force: true });
        utimesSync(path, atime, mtime);
      } catch {}
      throw error;
    }
  }

  #open(): Trash {
    try {
      return new Trash(openInstall(this.#stateDir, this.#profile).root);
    } catch (error) {
      throw stateError(this.#stateDir, error);
    }
  }
}
