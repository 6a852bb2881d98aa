import { posix } from 'node:path';
import PQueue from 'p-queue';
import { deferred } from '../../util/timing.js';

/** Up to here a transfer is done whole at its place in the order, so a command made after it sees the file. */
const MAX_ORDERED_BYTES = 1024 * 1024;
const MAX_BESIDE = 2;

/** A `readFile()` or a `writeFile()`. */
interface WholeFile {
  path: string;
  /** Undefined if that is not known yet. */
  bytes?: number;
}

/** An upload or a download. It steps aside at its first report of progress. */
interface Copy {
  /** Resolves once it has deleted its drafts. A stop waits for that before it removes the container. */
  tidied(): Promise<unknown>;
}

export type Transfer = WholeFile | Copy;

/** Decides which of a key's file transfers let later calls go ahead, and keeps those of one file in order. */
export class Transfers {
  readonly #beside = new Set<{ name: string; ended: Promise<void> }>();
  readonly #queue = new PQueue({ concurrency: MAX_BESIDE });

  /** `stepAside` lets the key's later calls go ahead. The task reports how many bytes it has moved. */
  async run<T>(
    transfer: Transfer,
    stepAside: () => void,
    task: (onProgress: (bytes: number) => void) => Promise<T>,
  ): Promise<T> {
    if ('tidied' in transfer) return task(stepAside).finally(transfer.tidied);
    const { path, bytes } = transfer;
    const ended = deferred();
    // By its last part, since a path has many spellings.
    const self = { name: posix.basename(path), ended: ended.promise };
    const earlier = [...this.#beside].filter(({ name }) => name === self.name);
    const mayBeLarge = bytes === undefined || bytes > MAX_ORDERED_BYTES;
    const mustWait = earlier.length > 0 || (mayBeLarge && this.#beside.size >= MAX_BESIDE);
    const goBeside = (): void => {
      this.#beside.add(self);
      stepAside();
    };
    try {
      if (!mustWait && (bytes ?? 0) <= MAX_ORDERED_BYTES)
        return await task((moved) => moved > MAX_ORDERED_BYTES && goBeside());
      goBeside();
      await Promise.all(earlier.map((other) => other.ended));
      return await this.#queue.add(() => task(() => {}));
    } finally {
      this.#beside.delete(self);
      ended.resolve();
    }
  }
}
