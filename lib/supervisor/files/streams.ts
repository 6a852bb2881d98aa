import { Readable, Writable } from 'node:stream';
import type { Exchange } from '../../link/files/exchange.js';
import { Attempt } from '../../link/files/failures.js';
import { rangeOptions, writeOptions } from '../../options/files.js';
import type { Reach } from '../key/reach.js';
import type { Link } from '../shared/link.js';
import { placeOf } from './place.js';

const BUFFER_BYTES = 256 * 1024;

/** As a process does, a stream counts as use while it is open, and no lifecycle call waits for its user. */
async function open(
  { access, worker }: Reach,
  begin: (link: Link, signal: AbortSignal) => Promise<Exchange>,
): Promise<Exchange> {
  // The access creates a container or throws, so the task always runs.
  return (await worker().open(access, ({ link }, signal) => begin(link, signal))) as Exchange;
}

/** `close` follows the end of the call, so a draft is gone by then. */
function closing(opening: Promise<Exchange>) {
  return (error: Error | null, done: (error: Error | null) => void): void =>
    void opening
      .then((exchange) => exchange.close())
      .catch(() => {})
      .then(() => done(error));
}

/** The listener is there since a stop() must not end a host that has none. */
function failingWith<S extends Readable | Writable>(opening: Promise<Exchange>, stream: S): S {
  opening.then((exchange) => exchange.result).catch((error) => stream.destroy(error));
  stream.on('error', () => {});
  return stream;
}

export function createReadStream(reach: Reach, path: string, options: unknown): Readable {
  const { start, end, ...who } = rangeOptions(options, 'options');
  const place = placeOf(reach, path, who);
  let left = end - start + 1;
  const opening = open(reach, (link, signal) => link.files.openReading(place, start, left, signal));
  let chunks: AsyncIterator<Buffer, void> | undefined;

  async function readMore(): Promise<void> {
    chunks ??= (await opening).chunks();
    const { value } = await chunks.next();
    left -= value?.length ?? 0;
    if (left < 0) throw Attempt.on('read', path).malformed('more than was asked for');
    stream.push(value ?? null);
  }

  const stream: Readable = new Readable({
    highWaterMark: BUFFER_BYTES,
    read: () => void readMore().catch((error) => stream.destroy(error)),
    destroy: closing(opening),
  });
  return failingWith(opening, stream);
}

export function createWriteStream(reach: Reach, path: string, options: unknown): Writable {
  const { mode, ...who } = writeOptions(options, 'options');
  const place = placeOf(reach, path, who);
  const opening = open(reach, (link, signal) => link.files.openWriting(place, mode, signal));
  const onceOpen = (task: (exchange: Exchange) => Promise<void>, done: (error?: Error) => void): void =>
    void opening.then(task).then(
      () => process.nextTick(done),
      (error) => process.nextTick(done, error),
    );
  const stream = new Writable({
    highWaterMark: BUFFER_BYTES,
    // Copied, since the caller may reuse its buffer while a backend still has the bytes queued.
    writev: (chunks, done) =>
      onceOpen((exchange) => exchange.write(Buffer.concat(chunks.map(({ chunk }) => chunk))), done),
    final: (done) => onceOpen((exchange) => exchange.finish(), done),
    destroy: closing(opening),
  });
  return failingWith(opening, stream);
}
