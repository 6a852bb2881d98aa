import { Readable, Writable } from 'node:stream';
import { type Deferred, deferred } from '../../util/timing.js';
import type { Call } from './call.js';

/** Makes a Readable of one of a call's outputs. Give `take` to the listener, and call `end` after the result. */
export class Inflow {
  readonly readable: Readable;
  #room: Deferred<void> | undefined;

  constructor() {
    const resume = (): void => {
      this.#room?.resolve();
      this.#room = undefined;
    };
    // What its reader has given up is discarded.
    this.readable = new Readable({ read: resume }).on('error', () => {}).once('close', resume);
  }

  readonly take = (bytes: Buffer): Promise<void> | undefined => {
    if (this.readable.destroyed || this.readable.push(bytes)) return undefined;
    this.#room ??= deferred();
    return this.#room.promise;
  };

  readonly end = (): void => void this.readable.push(null);
}

/** The call's input. What is written after the call's end goes nowhere. */
export function inputOf(call: Call): Writable {
  return new Writable({
    write: (bytes: Buffer, _encoding, done) => void call.write(bytes).then(() => done()),
    writev: (chunks, done) => void call.write(Buffer.concat(chunks.map(({ chunk }) => chunk))).then(() => done()),
    final(done) {
      call.end();
      done();
    },
  }).on('error', () => {});
}

/** Gives a call all of its input, or as much as it takes before its end. */
export async function feed(call: Call, input: Iterable<Uint8Array> | AsyncIterable<Uint8Array>): Promise<void> {
  for await (const bytes of input) {
    await call.write(bytes);
    if (!call.takesInput) return;
  }
  call.end();
}
