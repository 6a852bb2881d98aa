/** Far longer than any real frame, whose longest part is a path. */
const MAX_FRAME_BYTES = 16 * 1024;
const NOTHING = Buffer.alloc(0);

export interface FrameSink {
  data(bytes: Buffer): void;
  frame(text: string): void;
}

/**
 * Splits one of a channel's streams into a command's output and our frames: RS, the channel's nonce, US, text, NUL.
 * It holds back only bytes that may begin a frame, and never more than one frame's worth.
 */
export class FrameParser {
  readonly #opening: Buffer;
  readonly #sink: FrameSink;
  #held: Buffer = NOTHING;

  constructor(nonce: string, sink: FrameSink) {
    this.#opening = Buffer.from(`\x1e${nonce}\x1f`);
    this.#sink = sink;
  }

  push(chunk: Buffer): void {
    let rest = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    for (let start = rest.indexOf(this.#opening); start >= 0; start = rest.indexOf(this.#opening)) {
      this.#emit(rest.subarray(0, start));
      rest = rest.subarray(start);
      const window = rest.subarray(0, MAX_FRAME_BYTES);
      const end = window.indexOf(0);
      const reopened = window.indexOf(this.#opening, 1);
      if (end >= 0 && (reopened < 0 || end < reopened)) {
        this.#sink.frame(rest.toString('latin1', this.#opening.length, end));
        rest = rest.subarray(end + 1);
      } else if (reopened >= 0 || window.length === MAX_FRAME_BYTES) {
        // An opening that never closes is output, and must not swallow the real frame after it.
        this.#emit(rest.subarray(0, 1));
        rest = rest.subarray(1);
      } else {
        this.#held = Buffer.from(rest);
        return;
      }
    }
    const safe = rest.length - this.#partialOpening(rest);
    this.#held = safe < rest.length ? Buffer.from(rest.subarray(safe)) : NOTHING;
    this.#emit(rest.subarray(0, safe));
  }

  /** At the end of the stream, what was held back turns out to be output. */
  flush(): void {
    this.#emit(this.#held);
    this.#held = NOTHING;
  }

  #emit(bytes: Buffer): void {
    if (bytes.length > 0) this.#sink.data(bytes);
  }

  #partialOpening(bytes: Buffer): number {
    const tail = bytes.subarray(-this.#opening.length);
    const start = tail.lastIndexOf(0x1e);
    if (start < 0) return 0;
    const length = tail.length - start;
    return tail.subarray(start).equals(this.#opening.subarray(0, length)) ? length : 0;
  }
}
