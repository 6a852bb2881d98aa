import { codeOf } from '../contract/errors.js';
import {
  type CutPart,
  eachHash,
  HASH_BYTES,
  hashOf,
  MOST_CHUNK_BYTES,
  MOST_CHUNKS,
  type Part,
} from '../policy/chunks.js';
import { onAbort, unlessAborted } from '../util/abort.js';
import { ByteReader } from '../util/byte-reader.js';
import { eachAtOnce } from '../util/read-ahead.js';
import type { Line } from './line.js';
import type { Listener } from './wire/call.js';
import { countIn, listIn, type Reply, replyIn, textIn } from './wire/reply.js';
import { feed, Inflow } from './wire/streams.js';

const STORED_AT_ONCE = 4;
const RECORD_HEAD_BYTES = 5;

/** Where a capture's chunks go. */
export interface Sink {
  /** The hashes of chunks that are stored already. The agent may refer to these and to what it sends, and to no other. */
  known: Buffer;
  put(hash: Buffer, bytes: Buffer): Promise<unknown>;
}

export interface Captured {
  parts: CutPart[];
  /** How many files have changed on the container's own disk that someone may miss. */
  installs: number;
  /** How many more the sandbox's user may not read. */
  unread: number;
}

export interface Restoration {
  parts: readonly Part[];
  /** The mounts that are the sandbox's own. No other is written. */
  folders: readonly string[];
  /** Those of them in which nothing may be deleted. */
  guarded: readonly string[];
  keepsProfile: boolean;
  /** The files are about to be the only copy, so they must be on the disk. */
  flushes: boolean;
  keepsReserve: boolean;
}

/** What a restore could not do. */
export interface Shortfall {
  /** The targets that lie in another's mount. */
  homeless: string[];
  /** The files that the sandbox's user may not write, and those that the image was to have. */
  denied: number;
  missing: number;
  example: string;
  /** The files of data folders that have no place, such as those under a mount. */
  covered: number;
}

const nonsense = (): Error => new Error('its agent sent what makes no sense');

/** Gives the chunks among the agent's records, and fills `lists` with each part's hashes. */
async function* chunksIn(output: ByteReader, known: Buffer, lists: Buffer[][], partCount: number) {
  const mayUse = new Set([...eachHash(known)].map((hash) => hash.toString('latin1')));
  let [sent, listed] = [0, 0];
  for (let head = await output.read(RECORD_HEAD_BYTES); head.length === RECORD_HEAD_BYTES; ) {
    const [kind, size] = [head.toString('latin1', 0, 1), head.readUInt32BE(1)];
    if (size > MOST_CHUNK_BYTES) throw nonsense();
    const payload = await output.read(size);
    if (payload.length < size) return;
    if (kind === 'C') {
      const hash = hashOf(payload);
      mayUse.add(hash.toString('latin1'));
      sent++;
      yield { hash, bytes: payload };
    } else if (kind === 'R') {
      const isSound = [...eachHash(payload)].every((hash) => mayUse.has(hash.toString('latin1')));
      // A copy, which keeps no larger piece of the stream alive.
      if (!isSound || size === 0 || size % HASH_BYTES > 0 || !lists.at(-1)?.push(Buffer.from(payload)))
        throw nonsense();
      listed += size / HASH_BYTES;
    } else if (kind === 'B') {
      [lists.length, listed] = [0, 0];
    } else if (kind !== 'P' || lists.push([]) > partCount) throw nonsense();
    if (Math.max(sent, listed) > MOST_CHUNKS) throw new Error(`it comes to more than ${MOST_CHUNKS} chunks`);
    head = await output.read(RECORD_HEAD_BYTES);
  }
}

/** Stores what a call of the agent sends. `run` makes the call, and gives it up when `failed` aborts. */
export async function receiveParts(
  parts: readonly Part[],
  sink: Sink,
  run: (listener: Listener, failed: AbortSignal) => Promise<Reply>,
): Promise<Captured> {
  const [inflow, failure, lists] = [new Inflow(), new AbortController(), [] as Buffer[][]];
  const chunks = chunksIn(new ByteReader(inflow.readable), sink.known, lists, parts.length);
  const storing = eachAtOnce(chunks, STORED_AT_ONCE, ({ hash, bytes }) => sink.put(hash, bytes));
  storing.catch((error) => failure.abort(error)).finally(() => inflow.readable.destroy());
  // Nothing may still be writing to the store once this has settled.
  const [called, stored] = await Promise.allSettled([
    run({ output: inflow.take }, failure.signal).finally(inflow.end),
    storing,
  ]);
  if (stored.status === 'rejected') throw stored.reason;
  if (called.status === 'rejected') throw called.reason;
  const totals = listIn(called.value.parts, parts.length).map(replyIn);
  if (lists.length !== parts.length || lists.some((list) => list.length === 0)) throw nonsense();
  const sumOf = (name: string): number => totals.reduce((sum, total) => sum + countIn(total[name]), 0);
  return {
    parts: parts.map(({ kind, target }, at) => {
      return { kind, target, hashes: Buffer.concat(lists[at] ?? []), bytes: countIn(totals[at]?.bytes) };
    }),
    installs: sumOf('installs'),
    unread: sumOf('unread'),
  };
}

/** Moves a sandbox's files to and from the snapshot store, as chunks. */
export class SnapshotLink {
  readonly #line: Line;
  readonly #mayBeRoot: () => boolean;

  /** Where a call may name root, root may have written files that the sandbox's own server can't read or put back. */
  constructor(line: Line, mayBeRoot: () => boolean) {
    this.#line = line;
    this.#mayBeRoot = mayBeRoot;
  }

  /** `createdAt` is the container's. */
  capture(parts: readonly Part[], createdAt: number, sink: Sink, signal: AbortSignal): Promise<Captured> {
    const request = { parts, createdAt, known: sink.known.length / HASH_BYTES };
    return receiveParts(parts, sink, (listener, failed) =>
      this.#call('snapshot.capture', request, [sink.known], signal, listener, failed),
    );
  }

  async restore(restoration: Restoration, chunks: AsyncIterable<Buffer>, signal: AbortSignal): Promise<Shortfall> {
    const reply = await this.#call('snapshot.restore', restoration, chunks, signal);
    const { homeless, denied, missing, example, covered } = reply;
    return {
      homeless: listIn(homeless, restoration.parts.length).map((target) => textIn(target)),
      ...{
        denied: countIn(denied),
        missing: countIn(missing),
        example: textIn(example, 200),
        covered: countIn(covered),
      },
    };
  }

  /** Whether the container has the files that a root part takes to be the image's. */
  async matches(chunks: AsyncIterable<Buffer>, signal: AbortSignal): Promise<boolean> {
    return (await this.#call('snapshot.matches', {}, chunks, signal)).matches === true;
  }

  async #strongestLine(signal: AbortSignal): Promise<Line> {
    const line = this.#line;
    if (!this.#mayBeRoot() || (await line.ask('snapshot.rights', {}, signal, { isRepeatable: true })).areFull)
      return line;
    return line
      .lineFor('root', signal)
      .catch((error) => (codeOf(error) === 'UNSUPPORTED' ? line : Promise.reject(error)));
  }

  async #call(
    name: string,
    request: object,
    input: Iterable<Buffer> | AsyncIterable<Buffer>,
    signal: AbortSignal,
    listener: Listener = {},
    failed?: AbortSignal,
  ): Promise<Reply> {
    const call = await (await this.#strongestLine(signal)).begin(name, request, listener, signal);
    const listening = [signal, failed].map((either) => onAbort(either, () => call.drop()));
    try {
      await feed(call, input);
      return await unlessAborted(failed ? unlessAborted(call.result, failed) : call.result, signal);
    } finally {
      for (const stopListening of listening) stopListening();
      call.drop();
    }
  }
}
