import type { Readable } from 'node:stream';
import { SandboxError } from '../../contract/errors.js';
import type { Ending, Run } from '../../link/command.js';
import { raw } from '../../link/files/entry.js';
import type { FileLink } from '../../link/files/files.js';
import { type Item, MODE, type ProjectLink, type Side, type Visitor } from '../../link/project.js';
import { textIn } from '../../link/wire/reply.js';
import { isWithin, WORKSPACE } from '../../policy/layout.js';
import { withSignals } from '../../util/abort.js';
import { isVersionMode, type Version } from '../change.js';
import { type Budget, MAX_NAME_BYTES, nameCounter } from '../limits.js';
import { isSafePath } from '../paths.js';

const COMMAND_MS = 600_000;

export interface RemoteLink {
  project: ProjectLink;
  files: FileLink;
  run(run: Run): Promise<Ending>;
}

/** Something that differs from the baseline. `side` says which of the two has it. */
export interface Sighting {
  path: string;
  mode: number;
  side: Side;
}

/** The project's copy in the sandbox, for the length of one call. All that it gives is untrusted, and bounded. */
export class Remote {
  readonly #link: RemoteLink;
  readonly #folder: string;
  readonly #mounted: readonly string[];
  readonly #signal: AbortSignal;

  /** `folder` is the baseline's. What is `mounted` in the workspace is no part of the project. */
  constructor(link: RemoteLink, folder: string, mounted: readonly string[], signal: AbortSignal) {
    [this.#link, this.#folder, this.#mounted, this.#signal] = [link, folder, mounted, signal];
  }

  isMounted(path: string): boolean {
    return this.#mounted.some((target) => isWithin(path, target));
  }

  write(items: Iterable<Item> | AsyncIterable<Item>): Promise<void> {
    return this.#link.project.write(this.#folder, items, this.#signal);
  }

  /** The changes outside new folders; or, given such folders, what is in them. */
  async scan(count: (path: string) => void, folders?: readonly string[]): Promise<Sighting[]> {
    const sightings: Sighting[] = [];
    const items = (folders ?? []).map((path): Item => ({ path, side: 'work' }));
    await this.#ask(folders ? 'enter' : 'scan', items, ({ path, mode, link }) => {
      count(path);
      const side = link === 'base' || link === 'both' ? link : 'work';
      if (!this.isMounted(path.slice(1))) sightings.push({ path: path.slice(1), mode, side });
    });
    return sightings;
  }

  async read(side: 'work' | 'base', paths: Iterable<string>, budget: Budget): Promise<Map<string, Version>> {
    const [items, versions] = [[...new Set(paths)].map((path): Item => ({ path, side })), new Map<string, Version>()];
    if (items.length === 0) return versions;
    const malformed = (): Error =>
      new SandboxError('FILE_ERROR', 'The sandbox sent other files than those asked for. stop() it.');
    let count = 0;
    await this.#ask('read', items, async ({ mode, size }, reader) => {
      const path = items[count++]?.path;
      if (path === undefined) throw malformed();
      budget.spend(size, path);
      const data = Buffer.allocUnsafe(size);
      let filled = 0;
      for await (const piece of reader.contents(size)) filled += piece.copy(data, filled);
      if (isVersionMode(mode)) versions.set(path, { mode, data });
    });
    if (count < items.length) throw malformed();
    return versions;
  }

  /** The mode and the SHA-256 of each file of the baseline, but for those that a mount has come to cover. */
  async baseline(): Promise<Map<string, { mode: number; hash: string }>> {
    const [files, count] = [new Map<string, { mode: number; hash: string }>(), nameCounter()];
    await this.#ask('list', [], ({ path, mode, link }) => {
      count(path);
      const name = path.slice(1);
      if (mode !== MODE.folder && isSafePath(name) && !this.isMounted(name))
        files.set(name, { mode, hash: textIn(link, 64) });
    });
    return files;
  }

  /** A file of the host's own, beside the baseline. The text is a byte string. */
  store(name: string, text: string): Promise<void> {
    return this.#link.files.writeFile({ start: '/', path: `${this.#folder}/${name}` }, raw(text), this.#signal);
  }

  async stored(name: string): Promise<string> {
    const read = async (): Promise<string> => {
      const place = { start: '/', path: `${this.#folder}/${name}` };
      const exchange = await this.#link.files.openReading(place, 0, MAX_NAME_BYTES, this.#signal);
      return exchange.during(this.#signal, async () => {
        let text = '';
        for await (const chunk of exchange.chunks()) {
          text += chunk.toString('latin1');
          if (text.length >= MAX_NAME_BYTES) break;
        }
        return text;
      });
    };
    return read().catch((error) => (isMissing(error) ? '' : Promise.reject(error)));
  }

  /** What an unfinished copy has left of a baseline, and the image's own repository. */
  async clear(): Promise<void> {
    const repository = this.#mounted.some((target) => isWithin(target, '.git')) ? [] : [`${WORKSPACE}/.git`];
    for (const path of [`${this.#folder}/index`, `${this.#folder}/originals`, ...repository])
      await this.#link.files
        .remove({ start: '/', path }, true, this.#signal)
        .catch((error) => isMissing(error) || Promise.reject(error));
  }

  /** Runs shell code that uses the sandbox's own git. Undefined if that fails, or there is none. */
  git(script: string, budget: Budget, stdin?: Buffer | Readable): Promise<Buffer | undefined> {
    return withSignals([this.#signal], async (signal, abort) => {
      const pieces: Buffer[] = [];
      const stdout = (piece: Buffer): void => {
        try {
          budget.spend(Math.max(piece.length, 64));
          pieces.push(Buffer.from(piece));
        } catch (error) {
          abort(error);
        }
      };
      const request = { command: script, start: WORKSPACE, cwd: WORKSPACE, env: { GIT_DIR: '.git' } };
      const output = { stdout, stderr() {} };
      const run = { request, stdin, output, signal, timeoutMs: COMMAND_MS, calledAt: performance.now() };
      const { exitCode } = await this.#link.run(run).finally(() => signal.throwIfAborted());
      return exitCode === 0 ? Buffer.concat(pieces) : undefined;
    });
  }

  #ask(call: 'scan' | 'enter' | 'read' | 'list', items: readonly Item[], visit: Visitor): Promise<void> {
    return this.#link.project.ask(call, this.#folder, items, visit, this.#signal);
  }
}

const isMissing = (error: unknown): boolean => error instanceof SandboxError && error.reason === 'not-found';
