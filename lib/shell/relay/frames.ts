// A frame is one line, `VERB ID NUMBER`. After that of `data` come NUMBER bytes.
//
// | To the sandbox  | Its answer                     | Both ways | From the sandbox                             |
// |-----------------|--------------------------------|-----------|----------------------------------------------|
// | open ID PORT    | opened, refused or full        | data      | ready KIND MOST, lacks or full: the first    |
// | listen ID PORT  | answer: 1, 0 if in use, 2      | end       | accepted ID PORT                             |
// | probe ID PORT   | answer: 1 if something listens |           | written ID FRAMES: they are in the socket    |
// | more ID FRAMES  | that many more of `data`       |           | reset ID                                     |
// | close ID ABRUPT | none; every connection's last  |           | quit                                         |
//
// An ID that ends in `_ADDRESS` opens that address of the loopback alone.
// A connection may send one frame of data unasked. The host sends `end` only once all of its data is written.

export const MAX_PAYLOAD_BYTES = 64 * 1024;
const MAX_HEADER_BYTES = 64;
const HEADER = /^([a-z]+) ([\w:.-]+) (\d{1,9})$/;
const NEWLINE = 10;

export interface Frame {
  verb: string;
  id: string;
  number: number;
  payload?: Buffer;
}

export function encode({ verb, id, number, payload }: Frame): Buffer {
  const header = Buffer.from(`${verb} ${id} ${number}\n`, 'latin1');
  return payload ? Buffer.concat([header, payload]) : header;
}

/** Gives whole frames, and holds one at most. */
export class FrameReader {
  readonly #deliver: (frame: Frame) => void;
  #header = '';
  /** A frame whose payload has not all come. */
  #partial: Required<Frame> | undefined;
  #filled = 0;

  constructor(deliver: (frame: Frame) => void) {
    this.#deliver = deliver;
  }

  /** False if these are not frames. Nothing after that can be trusted. */
  push(chunk: Buffer): boolean {
    let at: number | undefined = 0;
    while (at !== undefined && at < chunk.length)
      at = this.#partial ? this.#readPayload(this.#partial, chunk, at) : this.#readHeader(chunk, at);
    return at !== undefined;
  }

  #readHeader(chunk: Buffer, at: number): number | undefined {
    const newline = chunk.indexOf(NEWLINE, at);
    const end = newline < 0 ? chunk.length : newline;
    if (this.#header.length + end - at > MAX_HEADER_BYTES) return undefined;
    this.#header += chunk.toString('latin1', at, end);
    if (newline < 0) return end;
    const [, verb, id, digits] = HEADER.exec(this.#header) ?? [];
    this.#header = '';
    if (!verb || !id) return undefined;
    const [number, start] = [Number(digits), end + 1];
    if (verb !== 'data') {
      this.#deliver({ verb, id, number });
      return start;
    }
    if (number === 0 || number > MAX_PAYLOAD_BYTES) return undefined;
    if (start + number <= chunk.length) {
      this.#deliver({ verb, id, number, payload: chunk.subarray(start, start + number) });
      return start + number;
    }
    this.#partial = { verb, id, number, payload: Buffer.allocUnsafe(number) };
    this.#filled = 0;
    return start;
  }

  #readPayload(frame: Required<Frame>, chunk: Buffer, at: number): number {
    const copied = chunk.copy(frame.payload, this.#filled, at);
    this.#filled += copied;
    if (this.#filled === frame.number) {
      this.#partial = undefined;
      this.#deliver(frame);
    }
    return at + copied;
  }
}
