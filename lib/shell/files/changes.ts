// Nothing keeps a file still while it is read. One that shrinks or is rewritten meanwhile would arrive in part, or as a
// mixture of two versions, so that is an error. One that grows may only be a log: a second read tells.
import { createHash } from 'node:crypto';
import type { Connection } from '../connection.js';
import { FILE_READ } from '../scripts.generated.js';
import { using } from './copy.js';
import { openSource, type Source } from './exchange.js';
import type { Attempt } from './failures.js';

/** How scripts/file-read.sh ends when the file has grown, and when it has changed in any other way. */
export const GREW_EXIT_CODE = 101;
export const CHANGED_EXIT_CODE = 102;

/** What has been read of a file. */
export class Reading {
  bytes = 0;
  readonly #hash = createHash('sha1');

  static async of(pieces: AsyncIterable<Buffer>): Promise<Reading> {
    const reading = new Reading();
    for await (const _ of reading.watch(pieces));
    return reading;
  }

  async *watch(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
    for await (const piece of pieces) {
      this.bytes += piece.length;
      this.#hash.update(piece);
      yield piece;
    }
  }

  equals(other: Reading): boolean {
    return this.#hash.copy().digest().equals(other.#hash.copy().digest());
  }
}

/** A part of a file in the sandbox. */
export interface Part {
  /** Absolute, and a byte string. */
  located: string;
  start: number;
  /** Infinity for all the rest. */
  length: number;
  attempt: Attempt;
}

function openPart(connection: Connection, part: Part, signal: AbortSignal): Promise<Source> {
  const { located, start, length, attempt } = part;
  const args = [located, '', start, length === Infinity ? '' : length];
  const tolerates = (status: number): boolean => status === GREW_EXIT_CODE;
  return openSource(connection, { program: FILE_READ, args, attempt, tolerates }, signal);
}

/** Whether the file has what was read of it, from `start` on. */
export async function stillHas(
  connection: Connection,
  part: Omit<Part, 'length'>,
  reading: Reading,
  signal: AbortSignal,
): Promise<boolean> {
  const source = await openPart(connection, { ...part, length: reading.bytes }, signal);
  return using(source, signal, async ({ chunks }) => {
    const again = new Reading();
    for await (const _ of again.watch(chunks)) if (again.bytes > reading.bytes) return false;
    return again.equals(reading);
  });
}

/** The pieces that a source gives of a file. They end only if they are all of one version. */
export async function* unmixed(
  connection: Connection,
  part: Omit<Part, 'length'>,
  source: Source,
  pieces: AsyncIterable<Buffer>,
): AsyncGenerator<Buffer, void> {
  const reading = new Reading();
  yield* reading.watch(pieces);
  if (source.tolerated !== undefined && !(await stillHas(connection, part, reading, source.signal)))
    throw part.attempt.changed();
}

export type FileSource = Pick<Source, 'chunks' | 'closed' | 'close' | 'cutShort'>;

export async function openFileSource(connection: Connection, part: Part, signal: AbortSignal): Promise<FileSource> {
  const source = await openPart(connection, part, signal);
  return {
    chunks: unmixed(connection, part, source, source.chunks),
    closed: source.closed,
    close: () => source.close(),
    cutShort: () => source.cutShort(),
  };
}
