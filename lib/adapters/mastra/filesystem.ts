import { posix } from 'node:path';
import * as mastra from '@mastra/core/workspace';
import type { FileEntry, Sandbox } from '../../index.js';
import { type BaseDirectory, pathWord, reasonOf, runOwn, statTarget, unlessMissing } from '../common/files.js';
import { imageFault, imageTypeOf, isImageType } from '../common/images.js';
import { hintAtName } from '../common/names.js';
import type { Order } from '../common/order.js';
import { isUtf8, RoundTrips } from '../common/text/round-trips.js';

const DEEPEST_LISTING = 64;
/** By default, Mastra sends no larger one to the model. */
const LARGEST_IMAGE = 10 * 1024 * 1024;
/** The model is shown this. Mastra would read application/octet-stream as text. */
const UNFIT_IMAGE = 'application/x-damaged-or-oversized-image';
const READ_AS_BYTES = 'Read it with the encoding "binary", and change it with a command, or convert it with iconv.';

/** Mastra's tools tell failures apart by class. */
function translate(error: unknown, path: string, Missing = mastra.FileNotFoundError): unknown {
  const reason = reasonOf(error);
  if (reason === 'not-found') return new Missing(path);
  if (reason === 'is-directory') return new mastra.IsDirectoryError(path);
  if (reason === 'not-directory') return new mastra.NotDirectoryError(path);
  if (reason === 'not-empty') return new mastra.DirectoryNotEmptyError(path);
  if (reason === 'exists') return new mastra.FileExistsError(path);
  if (reason === 'denied') return new mastra.PermissionError(path, 'access');
  return error;
}

function hasExtension({ path, type }: FileEntry, extensions: string | string[] | undefined): boolean {
  if (type === 'directory' || extensions === undefined) return true;
  return [extensions].flat().some((extension) => posix.extname(path) === extension.replace(/^\.?/, '.'));
}

export class Filesystem implements mastra.WorkspaceFilesystem {
  readonly id: string;
  readonly name = 'sandkeeper';
  readonly provider = 'sandkeeper';
  /** The sandbox has the lifecycle. */
  status: mastra.ProviderStatus = 'ready';
  readonly #box: Sandbox;
  readonly #base: BaseDirectory;
  readonly #ensureRunning: () => Promise<void>;
  readonly #order: Order;
  readonly #texts: RoundTrips;

  constructor(box: Sandbox, base: BaseDirectory, order: Order, ensureRunning: () => Promise<void>) {
    this.id = box.key;
    this.#box = box;
    this.#base = base;
    this.#order = order;
    this.#texts = new RoundTrips(box, 'plain');
    this.#ensureRunning = ensureRunning;
  }

  getInstructions(): string {
    return 'Files are those of the sandbox. A relative path starts from the directory where commands start.';
  }

  readFile(path: string, { encoding }: mastra.ReadOptions = {}): Promise<string | Buffer> {
    return this.#at(path, async (file) => {
      try {
        if (encoding && isUtf8(encoding)) return await this.#texts.read(file, READ_AS_BYTES);
        const bytes = await this.#box.readFile(file);
        return encoding ? bytes.toString(encoding) : bytes;
      } catch (error) {
        throw await this.#hinted(error, path, file);
      }
    });
  }

  writeFile(path: string, content: mastra.FileContent, options: mastra.WriteOptions = {}): Promise<void> {
    const { recursive, overwrite, expectedMtime } = options;
    return this.#at(path, async (file) => {
      if (recursive === false) await this.#requireParent(path);
      const old = (overwrite === false || expectedMtime) && (await unlessMissing(statTarget(this.#box, file)));
      if (old && overwrite === false) throw new mastra.FileExistsError(path);
      if (old && expectedMtime && new Date(old.mtimeMs).getTime() !== expectedMtime.getTime())
        throw new mastra.StaleFileError(path, expectedMtime, new Date(old.mtimeMs));
      await (typeof content === 'string' ? this.#texts.write(file, content) : this.#box.writeFile(file, content));
    });
  }

  appendFile(path: string, content: mastra.FileContent): Promise<void> {
    return this.#at(path, async (file) => {
      await this.#box.files.mkdir(posix.dirname(file));
      await runOwn(this.#box, `append to ${path}`, `cat >>${pathWord(file)}`, content);
    });
  }

  deleteFile(path: string, { force }: mastra.RemoveOptions = {}): Promise<void> {
    return this.#at(path, async (file) => {
      const stat = await (force ? unlessMissing(this.#box.files.stat(file)) : this.#box.files.stat(file));
      if (stat?.type === 'directory') throw new mastra.IsDirectoryError(path);
      if (stat) await this.#box.files.remove(file);
    });
  }

  copyFile(source: string, destination: string, options: mastra.CopyOptions = {}): Promise<void> {
    return this.#at(source, async (from) => {
      const isFolder = (await statTarget(this.#box, from)).type === 'directory';
      if (isFolder && !options.recursive) throw new mastra.IsDirectoryError(source);
      const to = pathWord(await this.#makeRoom(destination, options));
      // Neither form puts the source inside a destination that is a folder already.
      const copy = isFolder ? `mkdir -p ${to} && cp -R ${pathWord(from)}/. ${to}` : `cp -T ${pathWord(from)} ${to}`;
      await runOwn(this.#box, `copy ${source}`, copy);
    });
  }

  moveFile(source: string, destination: string, options: mastra.CopyOptions = {}): Promise<void> {
    return this.#at(source, async (from) => {
      await this.#box.files.stat(from);
      await this.#box.files.move(from, await this.#makeRoom(destination, options));
    });
  }

  mkdir(path: string, { recursive }: { recursive?: boolean } = {}): Promise<void> {
    return this.#at(path, async (folder) => {
      if (recursive === false) await this.#requireParent(path);
      await this.#box.files.mkdir(folder);
    });
  }

  rmdir(path: string, { recursive, force }: mastra.RemoveOptions = {}): Promise<void> {
    const remove = async (folder: string): Promise<void> => {
      const stat = await (force ? unlessMissing(this.#box.files.stat(folder)) : this.#box.files.stat(folder));
      if (stat && stat.type !== 'directory') throw new mastra.NotDirectoryError(path);
      if (stat) await this.#box.files.remove(folder, { recursive });
    };
    return this.#at(path, remove, mastra.DirectoryNotFoundError);
  }

  readdir(path: string, { recursive, maxDepth, extension }: mastra.ListOptions = {}): Promise<mastra.FileEntry[]> {
    const depth = recursive ? Math.min((maxDepth ?? Infinity) + 1, DEEPEST_LISTING) : 1;
    const list = async (folder: string): Promise<mastra.FileEntry[]> => {
      const entries = [];
      for (const entry of await this.#box.files.list(folder, { depth })) {
        const isSymlink = entry.type === 'symlink';
        const target = isSymlink ? await unlessMissing(statTarget(this.#box, `${folder}/${entry.path}`)) : null;
        const { type, size } = target ?? entry;
        if (!hasExtension({ ...entry, type }, extension)) continue;
        entries.push({ name: entry.path, type: type === 'directory' ? type : ('file' as const), size, isSymlink });
      }
      return entries;
    };
    return this.#at(path, list, mastra.DirectoryNotFoundError);
  }

  exists(path: string): Promise<boolean> {
    return this.#at(path, (file) => this.#exists(file));
  }

  stat(path: string): Promise<mastra.FileStat> {
    return this.#at(path, async (file) => {
      const { type, size, mtimeMs } = await statTarget(this.#box, file).catch(async (error) => {
        throw await this.#hinted(error, path, file);
      });
      const modifiedAt = new Date(mtimeMs);
      const common = { name: posix.basename(file), path, createdAt: modifiedAt, modifiedAt };
      if (type === 'directory') return { ...common, type, size: 0 };
      return { ...common, type: 'file', size, mimeType: await this.#mimeTypeOf(file, size) };
    });
  }

  #at<T>(path: string, task: (resolved: string) => Promise<T>, Missing?: typeof mastra.FileNotFoundError): Promise<T> {
    return this.#order.inTurn(async () => {
      await this.#ensureRunning();
      return this.#resolving(path, task, Missing);
    });
  }

  /** For a call that has its turn already. */
  async #resolving<T>(path: string, task: (resolved: string) => Promise<T>, Missing?: typeof mastra.FileNotFoundError) {
    try {
      return await task(await this.#base.resolve(path));
    } catch (error) {
      throw translate(error, path, Missing);
    }
  }

  async #hinted(error: unknown, path: string, file: string): Promise<unknown> {
    if (reasonOf(error) !== 'not-found') return error;
    const [missing, hint] = [new mastra.FileNotFoundError(path), await hintAtName(this.#box, file)];
    if (hint) missing.message += `.${hint}`;
    return missing;
  }

  /** Mastra goes by this to send a file to the model as an image, so one that a provider would refuse is not called one. */
  async #mimeTypeOf(file: string, size: number): Promise<string> {
    const named = mastra.getMimeType(file);
    if (!isImageType(named) || size > LARGEST_IMAGE) return named;
    const bytes = await this.#box.readFile(file).catch(() => undefined);
    return bytes && imageTypeOf(bytes) && imageFault(bytes) ? UNFIT_IMAGE : named;
  }

  async #exists(file: string): Promise<boolean> {
    return (await unlessMissing(statTarget(this.#box, file))) !== null;
  }

  async #requireParent(path: string): Promise<void> {
    const parent = posix.dirname(path);
    if (!(await this.#resolving(parent, (folder) => this.#exists(folder))))
      throw new mastra.DirectoryNotFoundError(parent);
  }

  #makeRoom(path: string, { overwrite }: mastra.CopyOptions): Promise<string> {
    return this.#resolving(path, async (file) => {
      if (overwrite === false && (await this.#exists(file))) throw new mastra.FileExistsError(path);
      await this.#box.files.mkdir(posix.dirname(file));
      return file;
    });
  }
}
