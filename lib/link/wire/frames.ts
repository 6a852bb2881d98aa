// The framing of docs/agent.md. The agent is untrusted, so what it sends is bounded before it is kept.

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

/** Each payload is a copy, so that keeping a small one keeps no large chunk with it. */
export class FrameReader {
  readonly #header = Buffer.alloc(HEADER_BYTES);
  #frame: Frame | undefined;
  #filled = 0;

  /** Throws at a frame that no agent may send. */
  *read(chunk: Buffer): Generator<Frame> {
    for (let offset = 0; offset < chunk.length; ) {
      const count = chunk.copy(this.#frame?.payload ?? this.#header, this.#filled, offset);
      offset += count;
      this.#filled += count;
      if (!this.#frame && this.#filled === HEADER_BYTES) [this.#frame, this.#filled] = [this.#announced(), 0];
      const frame = this.#frame;
      if (frame?.payload.length !== this.#filled) continue;
      [this.#frame, this.#filled] = [undefined, 0];
      yield frame;
    }
  }

  #announced(): Frame {
    const [length, kind] = [this.#header.readUInt32BE(), this.#header.readUInt8(4)];
    const [least, most] = SIZES.get(kind) ?? [1, 0];
    if (length < least || length > most) throw new Error(`A frame of kind ${kind} can't have ${length} bytes.`);
    return { kind, call: this.#header.readUInt32BE(5), payload: Buffer.allocUnsafe(length) };
  }
}
