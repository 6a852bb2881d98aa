import { Transform } from 'node:stream';
import { parseJson } from '../util/json.js';

/** The SDK's own limit, past which its transport closes. */
const LARGEST_MESSAGE = 10 * 1024 * 1024;

const LONGEST_OUTLINE = 4096;
const [NEWLINE, QUOTE, BACKSLASH] = [0x0a, 0x22, 0x5c];
const [OPENERS, CLOSERS] = [new Set(Buffer.from('{[')), new Set(Buffer.from('}]'))];

export interface Envelope {
  id?: unknown;
  method?: unknown;
}

/** The top level of a JSON text of any size, with what is nested left empty. A request's id may come after its params. */
class Outline {
  readonly #kept: number[] = [];
  #depth = 0;
  #isInString = false;
  #isEscaped = false;

  add(bytes: Buffer): void {
    for (const byte of bytes) {
      const before = this.#depth;
      if (this.#isEscaped) this.#isEscaped = false;
      else if (byte === QUOTE) this.#isInString = !this.#isInString;
      else if (this.#isInString) this.#isEscaped = byte === BACKSLASH;
      else this.#depth += Number(OPENERS.has(byte)) - Number(CLOSERS.has(byte));
      if (Math.min(before, this.#depth) <= 1 && this.#kept.length < LONGEST_OUTLINE) this.#kept.push(byte);
    }
  }

  parse(): Envelope {
    return parseJson(Buffer.from(this.#kept).toString()) ?? {};
  }
}

/** Passes on whole lines, one at a time. One that is too long is dropped as it comes, and reported at its end. */
export function limitingLines(onTooLong: (envelope: Envelope) => void): Transform {
  let pieces: Buffer[] = [];
  let length = 0;
  let outline = new Outline();
  return new Transform({
    readableObjectMode: true,
    transform(chunk: Buffer, _, done) {
      for (let rest = chunk; rest.length > 0; ) {
        const piece = rest.subarray(0, rest.indexOf(NEWLINE) + 1 || rest.length);
        rest = rest.subarray(piece.length);
        pieces.push(piece);
        length += piece.length;
        if (length > LARGEST_MESSAGE) for (const dropped of pieces.splice(0)) outline.add(dropped);
        if (piece.at(-1) !== NEWLINE) continue;
        if (length > LARGEST_MESSAGE) onTooLong(outline.parse());
        else this.push(Buffer.concat(pieces));
        [pieces, length, outline] = [[], 0, new Outline()];
      }
      done();
    },
  });
}
