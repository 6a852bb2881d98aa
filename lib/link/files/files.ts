import PQueue from 'p-queue';
import type { DownloadReport, FileChange, FileEntry, FileStat, FileWatch } from '../../contract/files.js';
import { digest } from '../../policy/identity.js';
import { unlessAborted } from '../../util/abort.js';
import type { Line } from '../line.js';
import { countIn, type Reply, textIn } from '../wire/reply.js';
import type { Copy } from './copy.js';
import { type DownloadOrder, receive } from './download.js';
import { Exchange } from './exchange.js';
import { Attempt } from './failures.js';
import { MAX_COPIES_AT_ONCE, MAX_FILE_BYTES } from './limits.js';
import { detailsIn, listing, statOf } from './listing.js';
import { send } from './upload.js';
import { changeIn } from './watch.js';
import { readWhole } from './whole.js';

/** A path as the user gave it, and the sandbox's first directory. */
export interface Place {
  start: string;
  path: string;
  /** Who does the call, if not the sandbox's own user. */
  user?: string | undefined;
}

/** One container's files. */
export class FileLink {
  readonly #line: Line;
  readonly #containerName: () => string;
  readonly #copies = new PQueue({ concurrency: MAX_COPIES_AT_ONCE });
  readonly #writes = new Set<Exchange>();

  constructor(line: Line, containerName: () => string) {
    this.#line = line;
    this.#containerName = containerName;
  }

  async stat(place: Place, signal: AbortSignal, details = false): Promise<FileStat> {
    const reply = await this.#ask('stat', { ...place, details }, Attempt.on('look at', place.path), signal);
    const { mode, size, mtimeMs } = reply;
    const stat = statOf({
      mode: countIn(mode),
      size: countIn(size),
      mtimeMs: typeof mtimeMs === 'number' ? mtimeMs : 0,
    });
    return { ...stat, ...detailsIn(textIn(reply.details, 8192)) };
  }

  async list(place: Place, depth: number, signal: AbortSignal, details = false): Promise<FileEntry[]> {
    const attempt = Attempt.on('list', place.path);
    // No path has more levels, and JSON has no Infinity.
    const exchange = await this.#open('list', { ...place, details, depth: Math.min(depth, 2048) }, attempt, signal);
    return exchange.during(signal, () => listing(exchange.chunks(), attempt));
  }

  async mkdir(place: Place, signal: AbortSignal): Promise<void> {
    await this.#ask('mkdir', place, Attempt.on('make the folder', place.path), signal);
  }

  async move(place: Place, to: string, signal: AbortSignal): Promise<void> {
    await this.#ask('move', { ...place, to }, Attempt.on(`move ${JSON.stringify(place.path)} to`, to), signal);
  }

  async remove(place: Place, recursive: boolean, signal: AbortSignal): Promise<void> {
    await this.#ask('remove', { ...place, recursive }, Attempt.on('remove', place.path), signal);
  }

  readFile(place: Place, signal: AbortSignal, onProgress?: (bytesSoFar: number) => void): Promise<Buffer> {
    const request = { ...place, mostBytes: MAX_FILE_BYTES };
    const open = (): Promise<Exchange> => this.#open('read', request, Attempt.on('read', place.path), signal);
    return readWhole(place.path, open, signal, onProgress);
  }

  async writeFile(place: Place, data: Uint8Array, signal: AbortSignal, mode?: number): Promise<void> {
    const exchange = await this.#open('write', { ...place, mode }, Attempt.on('write', place.path), signal);
    await exchange.during(signal, () => exchange.write(data).then(() => exchange.finish()));
  }

  /** A length of Infinity is all the rest. The signal ends only the opening, as it does for the next two. */
  async openReading(place: Place, offset: number, length: number, signal: AbortSignal): Promise<Exchange> {
    const request = { ...place, offset, length: Number.isSafeInteger(length) ? length : undefined };
    return (await this.#open('read', request, Attempt.on('read', place.path), signal)).begun(signal);
  }

  async openWriting(place: Place, mode: number | undefined, signal: AbortSignal): Promise<Exchange> {
    return (await this.#open('write', { ...place, mode }, Attempt.on('write', place.path), signal)).begun(signal);
  }

  /** Resolves once every later change will be told. A listener that throws ends the watch with that error. */
  async watch(
    place: Place,
    recursive: boolean,
    onChange: (change: FileChange) => void,
    signal: AbortSignal,
  ): Promise<FileWatch> {
    const onNote = (note: Reply): void => {
      const change = changeIn(note);
      if (change) onChange(change);
    };
    const exchange = await this.#open(
      'watch',
      { ...place, recursive },
      Attempt.on('watch', place.path),
      signal,
      onNote,
    );
    await exchange.begun(signal);
    const closed = new Error('The watch was closed.');
    const ended = exchange.result.catch((error) => error === closed || Promise.reject(error)).then(() => {});
    ended.catch(() => {});
    return { ended, close: async () => void (await exchange.close(closed)) };
  }

  /** This and the next settle only once their drafts are gone, even if the signal aborts. */
  upload(place: Place, copy: Copy): Promise<void> {
    return this.#copy('upload', place, copy, (exchange) => send(copy, exchange));
  }

  download(place: Place, copy: Copy, order: DownloadOrder): Promise<DownloadReport> {
    return this.#copy('download', place, copy, (exchange) => {
      exchange.end();
      return receive(copy, order, exchange.chunks());
    });
  }

  /** Drops the writes at once. Await it before the container is removed: only one that runs can delete their drafts. */
  async endWrites(): Promise<void> {
    await Promise.all([...this.#writes].map((exchange) => exchange.close()));
  }

  async #copy<T>(name: string, place: Place, copy: Copy, carry: (exchange: Exchange) => Promise<T>): Promise<T> {
    const { attempt, signal } = copy;
    const exchange = await this.#open(name, { ...place }, attempt, signal);
    return exchange.during(signal, async () => {
      await exchange.begun(signal);
      copy.onBegun();
      let carrying: Promise<T> | undefined;
      const queued = this.#copies.add(async () => {
        signal.throwIfAborted();
        carrying = carry(exchange);
        return carrying;
      });
      return unlessAborted(queued, signal).catch((error) => {
        if (!carrying) throw error;
        return carrying.catch((failure) => Promise.reject(attempt.onHost(failure)));
      });
    });
  }

  async #ask(name: string, request: object, attempt: Attempt, signal: AbortSignal): Promise<Reply> {
    const exchange = await this.#open(name, request, attempt, signal);
    return exchange.during(signal, () => exchange.expect(exchange.result));
  }

  async #open(
    name: string,
    request: object,
    attempt: Attempt,
    signal: AbortSignal,
    onNote?: (note: Reply) => void,
  ): Promise<Exchange> {
    const owned = { ...request, owner: digest(8, 'draft', this.#containerName()) };
    const exchange = await Exchange.open(this.#line, name, owned, attempt, signal, onNote);
    if (name === 'write' || name === 'upload') this.#writes.add(exchange);
    void exchange.ended.then(() => this.#writes.delete(exchange));
    return exchange;
  }
}
