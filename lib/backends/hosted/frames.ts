// The frames of lib/agent/relay. lib/agent/README.md describes them.

export const KIND = {
  ...{ script: 1, input: 2, endOfInput: 3, output: 4, errorOutput: 5, exit: 6 },
  ...{ ack: 7, ping: 8, resume: 9, hangUp: 10 },
} as const;

export const READY = Buffer.from('\0sandkeeper relay\n');
export const MOST_BYTES = 32 * 1024;
export const WINDOW = 16;

const HEADER_BYTES = 9;
const MOST_SKIPPED_BYTES = 500;

export interface Frame {
  kind: number;
  number: number;
  payload: Buffer;
}

export function encode(kind: number, number = 0, payload: Uint8Array = Buffer.alloc(0)): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt32BE(payload.length);
  header.writeUInt8(kind, 4);
  header.writeUInt32BE(number >>> 0, 5);
  return Buffer.concat([header, payload]);
}

/** Reads the frames that follow a mark. */
export class Decoder {
  #mark: Buffer | undefined;
  #rest: Buffer = Buffer.alloc(0);

  constructor(mark: Buffer) {
    this.#mark = mark;
  }

  /** The last of what came, if the mark has not. */
  get skipped(): string | undefined {
    return this.#mark && this.#rest.toString();
  }

  push(bytes: Buffer): Frame[] {
    let rest = Buffer.concat([this.#rest, bytes]);
    if (this.#mark) {
      const at = rest.indexOf(this.#mark);
      this.#rest = rest.subarray(-MOST_SKIPPED_BYTES);
      if (at < 0) return [];
      [rest, this.#mark] = [rest.subarray(at + this.#mark.length), undefined];
    }
    const frames: Frame[] = [];
    while (rest.length >= HEADER_BYTES) {
      const end = HEADER_BYTES + rest.readUInt32BE();
      if (end > HEADER_BYTES + MOST_BYTES) throw new Error('it sent a frame that is too large');
      if (end > rest.length) break;
      frames.push({ kind: rest.readUInt8(4), number: rest.readUInt32BE(5), payload: rest.subarray(HEADER_BYTES, end) });
      rest = rest.subarray(end);
    }
    this.#rest = rest;
    return frames;
  }
}
