import PQueue from 'p-queue';
import type { DownloadReport, FileEntry, FileStat } from '../../contract/files.js';
import { unlessAborted } from '../../util/abort.js';
import type { Connection } from '../connection.js';
import { FILE_WRITE } from '../scripts.generated.js';
import { type FileSource, openFileSource, type Part } from './changes.js';
import type { Copy } from './copy.js';
import { type DownloadOrder, download } from './download.js';
import { list, locate, mkdir, move, remove, stat } from './entries.js';
import type { Sink } from './exchange.js';
import type { Attempt } from './failures.js';
import { MAX_COPIES_AT_ONCE } from './limits.js';
import { octal, type Place } from './programs.js';
import { upload } from './upload.js';
import { readFile, writeFile } from './whole.js';
import { Writes } from './writes.js';

export interface FileLink {
  /** To be ended before the container is. A link with no shell has none. */
  readonly writes?: Pick<Writes, 'end' | 'drop'>;

  readFile(start: string, path: string, signal: AbortSignal, onProgress: (bytes: number) => void): Promise<Buffer>;
  writeFile(start: string, path: string, data: Uint8Array, signal: AbortSignal, mode?: number): Promise<void>;
  statFile(place: Place, signal: AbortSignal): Promise<FileStat>;
  listFiles(place: Place, depth: number, signal: AbortSignal): Promise<FileEntry[]>;
  makeFolder(place: Place, signal: AbortSignal): Promise<void>;
  moveFile(place: Place, to: string, signal: AbortSignal): Promise<void>;
  removeFile(place: Place, recursive: boolean, signal: AbortSignal): Promise<void>;

  /** Gives what the calls below take as `located`. They have an exec of their own, and know of no shell. */
  locateFile(place: Place, attempt: Attempt, signal: AbortSignal): Promise<string>;
  openFileSource(part: Part, signal: AbortSignal): Promise<FileSource>;
  openFileSink(located: string, mode: number | undefined, attempt: Attempt, signal: AbortSignal): Promise<Sink>;
  /** These two settle only once their drafts are gone, even if the signal aborts. */
  upload(copy: Copy): Promise<void>;
  download(copy: Copy, order: DownloadOrder): Promise<DownloadReport>;
}

export function filesOver(connection: Connection): FileLink {
  const writes = new Writes(connection);
  const copies = new PQueue({ concurrency: MAX_COPIES_AT_ONCE });
  const queueCopy = <T>({ signal, attempt }: Copy, task: () => Promise<T>): Promise<T> => {
    let begun: Promise<T> | undefined;
    const queued = copies.add(async () => {
      signal.throwIfAborted();
      begun = task();
      return begun;
    });
    return unlessAborted(queued, signal).catch((error) => {
      if (!begun) throw error;
      return begun.catch((failure) => Promise.reject(attempt.onHost(failure)));
    });
  };
  return {
    writes,
    readFile: (...args) => readFile(connection, ...args),
    writeFile: (...args) => writeFile(connection, ...args),
    statFile: (...args) => stat(connection, ...args),
    listFiles: (...args) => list(connection, ...args),
    makeFolder: (...args) => mkdir(connection, ...args),
    moveFile: (...args) => move(connection, ...args),
    removeFile: (...args) => remove(connection, ...args),
    locateFile: (...args) => locate(connection, ...args),
    openFileSource: (...args) => openFileSource(connection, ...args),
    openFileSink: (located, mode, attempt, signal) =>
      writes.open({ program: FILE_WRITE, args: [located, '', octal(mode)], attempt }, signal),
    upload: (copy) => queueCopy(copy, () => upload(writes, copy)),
    download: (copy, order) => queueCopy(copy, () => download(connection, copy, order)),
  };
}
