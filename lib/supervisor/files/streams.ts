import { Readable, Writable } from 'node:stream';
import { rangeOptions, writeOptions } from '../../options/files.js';
import type { FileSource } from '../../shell/files/changes.js';
import type { Sink } from '../../shell/files/exchange.js';
import { Attempt } from '../../shell/files/failures.js';
import type { Place } from '../../shell/files/programs.js';
import type { Reach } from '../key/reach.js';
import type { Link } from '../shared/link.js';
import { placeOf } from './place.js';

const BUFFER_BYTES = 256 * 1024;

/** As a process does, a stream counts as use while it is open, and no lifecycle call waits for its user. */
async function open<E extends FileSource | Sink>(
  { access, worker }: Reach,
  place: Place,
  attempt: Attempt,
  begin: (link: Link, located: string, signal: AbortSignal) => Promise<E>,
): Promise<E> {
  const opened = await worker().open(access, async ({ link }, signal) => {
    const exchange = await begin(link, await link.locateFile(place, attempt, signal), signal);
    return { exchange, ended: exchange.closed };
  });
  return opened?.exchange as E;
}

/** `close` follows the end of the script, so a draft is gone by then. */
function closing(opening: Promise<FileSource | Sink>) {
  return (error: Error | null, done: (error: Error | null) => void): void =>
    void opening
      .then((exchange) => exchange.close())
      .catch(() => {})
      .then(() => done(error));
}

export function createReadStream(reach: Reach, path: string, options: unknown): Readable {
  const [place, { start, end }] = [placeOf(reach, path), rangeOptions(options, 'options')];
  const attempt = Attempt.on('read', path);
  const length = end - start + 1;
  const opening = open(reach, place, attempt, (link, located, signal) =>
    link.openFileSource({ located, start, length, attempt }, signal),
  );
  let left = length;
  let isWhole = false;

  async function readMore(): Promise<void> {
    const source = await opening;
    const { value } = await source.chunks.next();
    if (value) {
      left -= value.length;
      if (left < 0) throw attempt.malformed('more than was asked for');
      return void stream.push(value);
    }
    isWhole = true;
    stream.push(null);
    await source.close();
  }

  let reading: Promise<unknown> | undefined;
  const stream: Readable = new Readable({
    highWaterMark: BUFFER_BYTES,
    read() {
      if (!isWhole) reading = readMore().catch((error) => stream.destroy(error));
    },
    destroy: closing(opening),
  });
  opening
    .then(async (source) => {
      await source.closed;
      // A read that is under way knows the cause better.
      await reading;
      if (!isWhole) stream.destroy(source.cutShort());
    })
    .catch((error) => stream.destroy(error));
  // A small file that nobody reads then holds nothing open.
  stream.read(0);
  // A stop() must not end a host that has no listener.
  return stream.on('error', () => {});
}

export function createWriteStream(reach: Reach, path: string, options: unknown): Writable {
  const [place, { mode }] = [placeOf(reach, path), writeOptions(options, 'options')];
  const attempt = Attempt.on('write', path);
  const opening = open(reach, place, attempt, (link, located, signal) =>
    link.openFileSink(located, mode, attempt, signal),
  );
  const withSink = (task: (sink: Sink) => Promise<void>, done: (error?: Error) => void): void =>
    void opening.then(task).then(
      () => process.nextTick(done),
      (error) => process.nextTick(done, error),
    );
  const stream = new Writable({
    highWaterMark: BUFFER_BYTES,
    // Copied, since the caller may reuse its buffer while a backend still has the bytes queued.
    writev: (chunks, done) => withSink((sink) => sink.write(Buffer.concat(chunks.map(({ chunk }) => chunk))), done),
    final: (done) => withSink((sink) => sink.finish(), done),
    destroy: closing(opening),
  });
  opening.then((sink) => sink.failed).catch((error) => stream.destroy(error));
  return stream.on('error', () => {});
}
