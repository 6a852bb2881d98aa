import { buffer } from 'node:stream/consumers';
import { type FileErrorReason, type FileStat, type Sandbox, SandboxError } from '../../index.js';
import { quote } from '../../util/quote.js';
import { keepNews } from './news.js';

export function reasonOf(error: unknown): FileErrorReason | undefined {
  return error instanceof SandboxError ? error.reason : undefined;
}

/** Null if the call fails because its path is not there. */
export async function unlessMissing<T>(call: Promise<T>): Promise<T | null> {
  try {
    return await call;
  } catch (error) {
    if (reasonOf(error) === 'not-found') return null;
    throw error;
  }
}

/**
 * A framework's paths start from one directory that never changes: where a command with no state begins.
 * Ours start from the default shell's, which the host's own commands may move.
 */
export class BaseDirectory {
  readonly #box: Sandbox;
  #path: string | undefined;

  constructor(box: Sandbox) {
    this.#box = box;
  }

  async path(): Promise<string> {
    this.#path ??= (await runOwn(this.#box, 'find the working directory', ':')).cwd;
    return this.#path;
  }

  async resolve(path: string): Promise<string> {
    return /^(\/|~$|~\/)/.test(path) ? path : under(await this.path(), path);
  }
}

/** ".." stays: what it means after a link is for the sandbox to say. */
export function under(folder: string, path: string): string {
  return `${folder}/${path}`
    .replace(/\/(\.?\/)+/g, '/')
    .replace(/(?<=.)\/\.$/s, '')
    .replace(/^\/\.$/, '/');
}

/** Runs a command of the adapter's own, which must succeed. */
export async function runOwn(box: Sandbox, purpose: string, command: string, stdin?: string | Uint8Array) {
  const result = keepNews(box, await box.exec(command, { shell: false, stdin, maxOutputBytes: 8192 }));
  if (result.exitCode === 0) return result;
  throw new SandboxError('FILE_ERROR', `Could not ${purpose}: ${result.stderr.trim() || result.outcome}`);
}

/** A path as one word of a command, with its "~" still meaning the home. */
export function pathWord(path: string): string {
  if (path === '~' || path.startsWith('~/')) return `"$HOME"${quote(path.slice(1))}`;
  return quote(path);
}

/** Follows a link. `path` is absolute, or under "~". */
export async function statTarget(box: Sandbox, path: string): Promise<FileStat> {
  const stat = await box.files.stat(path);
  if (stat.type !== 'symlink') return stat;
  const { stdout } = await runOwn(box, `follow ${path}`, `[ ! -e ${pathWord(path)} ] || readlink -f ${pathWord(path)}`);
  if (stdout === '') throw new SandboxError('FILE_ERROR', `The link ${path} leads nowhere.`, { reason: 'not-found' });
  return box.files.stat(stdout.slice(0, -1));
}

/** The first `bytes` of a file, however long it is. */
export async function readStart(box: Sandbox, path: string, bytes: number): Promise<Buffer> {
  return (await buffer(box.files.createReadStream(path, { end: Math.max(bytes - 1, 0) }))).subarray(0, bytes);
}
