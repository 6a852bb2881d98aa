const HEADER_BYTES = 5;
/** So that a flood of empty frames spends the budget too. */
const FRAME_COST = 32;

/** Splits a tender's output into frames: a letter, the payload's length in four bytes, and the payload. */
export class FrameSplitter {
  readonly #onFrame: (kind: string, payload: Buffer) => void;
  #roomBytes: number;
  #kind: string | undefined;
  #part = Buffer.alloc(HEADER_BYTES);
  #filled = 0;

  constructor(mostBytes: number, onFrame: (kind: string, payload: Buffer) => void) {
    this.#roomBytes = mostBytes;
    this.#onFrame = onFrame;
  }

  /** From then on, all is ignored. */
  get isOverrun(): boolean {
    return this.#roomBytes < 0;
  }

  push(bytes: Buffer): void {
    for (let at = 0; !this.isOverrun; ) {
      const copied = bytes.copy(this.#part, this.#filled, at);
      at += copied;
      this.#filled += copied;
      if (this.#filled < this.#part.length) return;
      this.#takePart();
    }
  }

  #takePart(): void {
    const [kind, part] = [this.#kind, this.#part];
    this.#filled = 0;
    if (kind !== undefined) {
      [this.#kind, this.#part] = [undefined, Buffer.allocUnsafe(HEADER_BYTES)];
      this.#onFrame(kind, part);
      return;
    }
    const length = part.readUInt32BE(1);
    this.#roomBytes -= length + FRAME_COST;
    if (!this.isOverrun) [this.#kind, this.#part] = [part.toString('latin1', 0, 1), Buffer.allocUnsafe(length)];
  }
}
