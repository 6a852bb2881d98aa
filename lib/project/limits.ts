import { SandboxError } from '../contract/errors.js';
import { fromBytes } from '../link/files/entry.js';
import { formatBytes, MEBIBYTE } from '../util/sizes.js';
import { parentOf } from './paths.js';

/** Of a project, and of what one look at the sandbox may name. */
export const MAX_FILES = 250_000;
const MAX_PROJECT_BYTES = 4096 * MEBIBYTE;
/** Of the old and new contents of all changed files, which are held in memory. */
export const MAX_CHANGED_BYTES = 256 * MEBIBYTE;
export const MAX_PATCH_BYTES = 64 * MEBIBYTE;
/** Of all the paths in one listing. */
export const MAX_NAME_BYTES = 32 * MEBIBYTE;

/** Counts what is about to be taken in, and throws once it is too much. */
export class Budget {
  readonly #most: number;
  readonly #complaint: string;
  #spent = 0;
  #largest = { path: '', bytes: 0 };

  constructor(most: number, complaint: string) {
    [this.#most, this.#complaint] = [most, complaint];
  }

  /** Give the path if the amount is a file's size. */
  spend(amount: number, path?: string): void {
    this.#spent += amount;
    if (path && amount > this.#largest.bytes) this.#largest = { path, bytes: amount };
    if (this.#spent <= this.#most) return;
    const { path: name, bytes } = this.#largest;
    const example = name && ` ${JSON.stringify(fromBytes(name))} has ${formatBytes(bytes)}.`;
    throw new SandboxError('LIMIT_REACHED', this.#complaint + example);
  }
}

const IGNORE = 'Add what does not belong to the project to .gitignore';

export const projectBudgets = (root: string): { files: Budget; bytes: Budget } => ({
  files: new Budget(MAX_FILES, `The project ${root} is too large, with over ${MAX_FILES} files. ${IGNORE}.`),
  bytes: new Budget(
    MAX_PROJECT_BYTES,
    `The project ${root} is too large, with over ${formatBytes(MAX_PROJECT_BYTES)} in its files and history. ${IGNORE}, or use a shallow clone.`,
  ),
});

export const contentBudget = (): Budget =>
  new Budget(
    MAX_CHANGED_BYTES,
    `The changed files are too large, with over ${formatBytes(MAX_CHANGED_BYTES)} in their old and new contents. ${IGNORE}, and move large files with \`sandkeeper cp\`.`,
  );

/** Every name counts as this long at least, which bounds their number too. */
const LEAST_NAME_BYTES = MAX_NAME_BYTES / MAX_FILES;

/** Returns the function to give each path that the sandbox names. Few names can hold a great many folders, so those count too. */
export function nameCounter(): (path: string) => void {
  const complaint = `The project's copy has too many changed files. ${IGNORE}.`;
  const [names, folders, seen] = [
    new Budget(MAX_NAME_BYTES, complaint),
    new Budget(MAX_FILES, complaint),
    new Set(['']),
  ];
  return (path) => {
    names.spend(Math.max(path.length, Math.floor(LEAST_NAME_BYTES)));
    for (let folder = parentOf(path); !seen.has(folder); folder = parentOf(folder)) {
      folders.spend(1);
      seen.add(folder);
    }
  };
}
