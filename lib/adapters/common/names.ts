import { type Sandbox, SandboxError } from '../../index.js';
import { reasonOf } from './files.js';

/** Characters that can't be seen, or that look like a space. */
const HIDDEN = /(?! )[\p{Z}\p{Cc}\p{Cf}]/gu;
const MOST_MISSING_PARTS = 8;

const escaped = (text: string): string =>
  text.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** A name as it is; or as a JSON string, if a reader could not tell what it holds. */
export function shownName(name: string): string {
  const json = JSON.stringify(name).replace(HIDDEN, escaped);
  return json.length === name.length + 2 ? name : json;
}

function looks(name: string): string {
  const folded = name.normalize('NFKC').replace(/\p{Cf}/gu, '');
  return folded
    .replace(/\s/g, ' ')
    .replace(/[‘’]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/\p{Pd}/gu, '-')
    .trim();
}

async function lookAlike(box: Sandbox, path: string, partsLeft: number): Promise<string | undefined> {
  const [, parent, name] = /^(.*)\/([^/]+)\/*$/s.exec(path) ?? [];
  if (parent === undefined || name === undefined || partsLeft === 0) return undefined;
  const list = (folder: string) => box.files.list(`${folder}/`).catch(() => undefined);
  const direct = await list(parent);
  const folder = direct ? parent : await lookAlike(box, parent, partsLeft - 1);
  const entries = direct ?? (folder === undefined ? undefined : await list(folder));
  const found = entries?.find((entry) => looks(entry.path) === looks(name));
  return found && `${folder}/${found.path}`;
}

/** For a whole path that is not there: a sentence that gives the one that looks the same, after a space; or nothing. */
export async function hintAtName(box: Sandbox, path: string): Promise<string> {
  const real = await lookAlike(box, path, MOST_MISSING_PARTS);
  if (real === undefined || real === path) return '';
  const spelled = JSON.stringify(real).replace(/\P{ASCII}/gu, escaped);
  return ` One that looks the same has other characters in its name. As a JSON string it is ${spelled}.`;
}

/** Runs a task on a whole path. If that is not there, the error says what is. */
export async function naming<T>(box: Sandbox, path: string, task: () => Promise<T>): Promise<T> {
  try {
    return await task();
  } catch (cause) {
    if (reasonOf(cause) !== 'not-found') throw cause;
    const message = `There is no such file or folder: ${shownName(path)}.${await hintAtName(box, path)}`;
    throw new SandboxError('FILE_ERROR', message, { cause });
  }
}
