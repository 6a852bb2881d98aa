import { constants } from 'node:fs';
import { onAbort, unlessAborted } from '../util/abort.js';
import { deferred } from '../util/timing.js';
import { type Entry, EntryReader, encodeEntry } from './files/entry.js';
import { Exchange } from './files/exchange.js';
import { Attempt } from './files/failures.js';
import type { Line } from './line.js';
import { listIn, type Reply, textIn } from './wire/reply.js';

const BATCH_BYTES = 256 * 1024;
const MAX_MOUNTS = 256;

/** The workspace, the baseline that it is compared with, or both. */
export type Side = 'work' | 'base' | 'both';

/** The modes that git knows. 0 is nothing. */
export const MODE = {
  plain: constants.S_IFREG | 0o644,
  program: constants.S_IFREG | 0o755,
  link: constants.S_IFLNK,
  folder: constants.S_IFDIR,
} as const;

/** Its path is a byte string, with no slash at its start. A link's contents are its target. */
export interface Item {
  path: string;
  side: Side;
  mode?: number;
  size?: number;
  contents?: Iterable<Buffer>;
}

/** Gets each entry of an answer, none of which is checked, and takes its contents. */
export type Visitor = (entry: Entry, reader: EntryReader) => unknown;

export interface ProjectState {
  /** What a host last stored as the file `note`. */
  note: string;
  /** The workspace holds nothing. */
  isEmpty: boolean;
  /** The mount points below the workspace, as paths from there. */
  mounted: string[];
}

type Items = Iterable<Item> | AsyncIterable<Item>;

async function send(exchange: Exchange, items: Items): Promise<void> {
  let [batch, bytes]: [Buffer[], number] = [[], 0];
  const isFullWith = (piece: Buffer): boolean => {
    batch.push(piece);
    bytes += piece.length;
    return bytes >= BATCH_BYTES;
  };
  const flush = (): Promise<void> => {
    const whole = Buffer.concat(batch);
    [batch, bytes] = [[], 0];
    return exchange.write(whole);
  };
  for await (const { path, side, mode = 0, size = 0, contents = [] } of items) {
    if (isFullWith(encodeEntry({ mode, size, mtimeMs: 0, path: `/${path}`, link: side }))) await flush();
    for (const piece of contents) if (isFullWith(piece)) await flush();
  }
  await flush();
  exchange.end();
}

/** The calls on a project's copy. Each takes the baseline's folder. */
export class ProjectLink {
  readonly #line: Line;

  constructor(line: Line) {
    this.#line = line;
  }

  /** Runs the task while no other host runs one. `giveUp` ends only the wait for that. */
  async locked<T>(folder: string, giveUp: AbortSignal, task: (state: ProjectState) => Promise<T>): Promise<T> {
    const granted = deferred<Reply>();
    const exchange = await this.#open('lock', folder, this.#attempt('reach'), giveUp, granted.resolve);
    const stopListening = onAbort(giveUp, () => exchange.close(giveUp.reason));
    try {
      const state = await unlessAborted(Promise.race([granted.promise, exchange.result]), giveUp);
      stopListening();
      const mounted = listIn(state.mounted, MAX_MOUNTS).map((path) => textIn(path));
      return await task({ note: textIn(state.note), isEmpty: state.isEmpty === true, mounted });
    } finally {
      stopListening();
      await exchange.close();
    }
  }

  /** An item with no mode is removed. */
  async write(folder: string, items: Items, signal: AbortSignal): Promise<void> {
    const exchange = await this.#open('write', folder, this.#attempt('write'), signal);
    await exchange.during(signal, () => send(exchange, items).then(() => exchange.finish()));
  }

  async ask(
    call: 'scan' | 'enter' | 'read' | 'list',
    folder: string,
    items: Items,
    visit: Visitor,
    signal: AbortSignal,
  ): Promise<void> {
    const attempt = this.#attempt('read');
    const exchange = await this.#open(call, folder, attempt, signal);
    const receive = async (): Promise<void> => {
      const reader = new EntryReader(exchange.chunks(), attempt);
      for (let entry = await reader.next(); entry; entry = await reader.next()) await visit(entry, reader);
    };
    await exchange.during(signal, () => Promise.all([send(exchange, items), receive()]));
  }

  #attempt(verb: string): Attempt {
    return new Attempt(`${verb} the project's copy in the sandbox`, { isTree: true });
  }

  #open(
    call: string,
    folder: string,
    attempt: Attempt,
    signal: AbortSignal,
    onNote?: (note: Reply) => void,
  ): Promise<Exchange> {
    const request = { path: '/workspace', to: folder, start: '/' };
    return Exchange.open(this.#line, `project.${call}`, request, attempt, signal, onNote);
  }
}
