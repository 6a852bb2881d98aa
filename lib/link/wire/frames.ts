// The framing of lib/agent/README.md. The agent is untrusted, so what it sends is bounded before it is kept.

export const KIND = { open: 1, data: 2, errors: 3, end: 4, credit: 5, note: 6, stop: 7, drop: 8, result: 9 } as const;

const HEADER_BYTES = 9;
export const MAX_DATA_BYTES = 256 * 1024;
const MAX_REPLY_BYTES = 1024 * 1024;
/** How far each stream's writer may be ahead of its reader. */
export const WINDOW_BYTES = 1024 * 1024;
/** The window that a narrow call starts with. */
export const NARROW_BYTES = 128 * 1024;
/** What the smallest frame counts as, so that a window also bounds the number of frames. */
const LEAST_COST = 1024;

/** The least and the most bytes of each kind of frame that an agent may send. */
const SIZES = new Map<number, [number, number]>([
  [KIND.data, [1, MAX_DATA_BYTES]],
  [KIND.errors, [1, MAX_DATA_BYTES]],
  [KIND.end, [0, 0]],
  [KIND.credit, [5, 5]],
  [KIND.note, [1, MAX_REPLY_BYTES]],
  [KIND.result, [1, MAX_REPLY_BYTES]],
]);

export interface Frame {
  kind: number;
  call: number;
  payload: Buffer;
}

export const costOf = (bytes: Uint8Array): number => Math.max(bytes.length, LEAST_COST);

export function header(kind: number, call: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES);
  bytes.writeUInt32BE(length);
  bytes.writeUInt8(kind, 4);
  bytes.writeUInt32BE(call, 5);
  return bytes;
}

/** A smaller payload is a copy, so that keeping it keeps no large chunk with it. */
const LEAST_UNCOPIED_BYTES = 16 * 1024;

/** Gives the data of a large frame in parts, as they come, whose costs add up to the frame's. */
export class FrameReader {
  readonly #header = Buffer.alloc(HEADER_BYTES);
  /** The header or the payload that is being filled. */
  #filling: Buffer | undefined = this.#header;
  #filled = 0;
  #frame = { kind: 0, call: 0, left: 0 };

  /** Throws at a frame that no agent may send. */
  *read(chunk: Buffer): Generator<Frame> {
    for (let offset = 0; offset < chunk.length; ) {
      if (!this.#filling) {
        const length = this.#nextPart(chunk.length - offset);
        if (length >= LEAST_UNCOPIED_BYTES && offset + length <= chunk.length) {
          offset += length;
          yield this.#finish(chunk.subarray(offset - length, offset));
          continue;
        }
        this.#filling = Buffer.allocUnsafe(length);
      }
      const filling = this.#filling;
      const count = chunk.copy(filling, this.#filled, offset);
      offset += count;
      this.#filled += count;
      if (this.#filled < filling.length) return;
      [this.#filling, this.#filled] = [undefined, 0];
      if (filling !== this.#header) yield this.#finish(filling);
      else if (this.#announce() === 0) yield this.#finish(Buffer.alloc(0));
    }
  }

  /** Gives the frame's length. */
  #announce(): number {
    const [length, kind] = [this.#header.readUInt32BE(), this.#header.readUInt8(4)];
    const [least, most] = SIZES.get(kind) ?? [1, 0];
    if (length < least || length > most) throw new Error(`A frame of kind ${kind} can't have ${length} bytes.`);
    this.#frame = { kind, call: this.#header.readUInt32BE(5), left: length };
    return length;
  }

  #nextPart(availableBytes: number): number {
    const { kind, left } = this.#frame;
    const part = Math.max(availableBytes, LEAST_COST);
    return (kind === KIND.data || kind === KIND.errors) && left - part >= LEAST_COST ? part : left;
  }

  #finish(payload: Buffer): Frame {
    const { kind, call } = this.#frame;
    this.#frame.left -= payload.length;
    if (this.#frame.left === 0) this.#filling = this.#header;
    return { kind, call, payload };
  }
}
