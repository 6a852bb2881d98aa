import { isUtf8 } from 'node:buffer';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import { SandboxError } from '../../../contract/errors.js';

/** Enough of a file's start to hold any byte order mark. */
export const LONGEST_MARK = 4;

const UTF_32_MARKS = ['fffe0000', '0000feff'];
const LONE_SURROGATE = /\p{Cs}/u;
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is counted, less those that terminals use.
const CONTROL_RUNS = /[\x00-\x06\x0e-\x19\x1c-\x1f]+/g;

export const refusal = (message: string): SandboxError => new SandboxError('FILE_ERROR', message, { reason: 'other' });

/**
 * What a file's byte order mark says, and UTF-8 if it has none. Text is searched and cut as *units*: a string with one
 * character for each code unit of the file, which gives back the very same bytes, valid or not.
 */
export class Encoding {
  readonly name: 'utf-8' | 'utf-16le' | 'utf-16be';
  readonly mark: Buffer;
  readonly unitBytes: 1 | 2;

  constructor(start: Buffer) {
    if (UTF_32_MARKS.includes(start.toString('hex', 0, LONGEST_MARK)))
      throw refusal('The file is UTF-32. Make a UTF-8 copy with a command: iconv -f UTF-32 -t UTF-8.');
    const marked = getBOMEncoding(start);
    this.name = marked ?? 'utf-8';
    this.unitBytes = this.name === 'utf-8' ? 1 : 2;
    this.mark = marked ? this.bytesOf(this.encode('\ufeff')) : Buffer.alloc(0);
  }

  /** Leaves out half a unit at the end. */
  unitsOf(bytes: Buffer): string {
    if (this.name === 'utf-8') return bytes.toString('latin1');
    const whole = bytes.subarray(0, bytes.length - (bytes.length % 2));
    return (this.name === 'utf-16be' ? Buffer.from(whole).swap16() : whole).toString('utf16le');
  }

  bytesOf(units: string): Buffer {
    const bytes = Buffer.from(units, this.name === 'utf-8' ? 'latin1' : 'utf16le');
    return this.name === 'utf-16be' ? bytes.swap16() : bytes;
  }

  encode(text: string): string {
    if (LONE_SURROGATE.test(text)) throw refusal('The text holds half of a surrogate pair. Send whole characters.');
    return this.name === 'utf-8' ? Buffer.from(text).toString('latin1') : text;
  }

  /** With `isCut`, an unfinished character at the end is left out. */
  decode(units: string, isCut = false): string {
    return new TextDecoder(this.name, { ignoreBOM: true }).decode(this.bytesOf(units), { stream: isCut });
  }

  isValid(units: string): boolean {
    return this.name === 'utf-8' ? isUtf8(this.bytesOf(units)) : !LONE_SURROGATE.test(units);
  }

  /** What to say of units that are not valid. */
  get fault(): string {
    if (this.mark.length > 0) return `The file is marked as ${this.name.toUpperCase()}, but some of its bytes are not`;
    return 'The file is not UTF-8, and nothing says which encoding it has';
  }
}

/** A log may hold a stray NUL, or a stretch of them where it was truncated. Other data has controls all through. */
export function refuseBinary(units: string): void {
  if (!units.includes('\0')) return;
  const start = units.slice(0, 32 * 1024);
  const runs = start.match(CONTROL_RUNS)?.length ?? 0;
  if (runs <= Math.min(start.length / 3, Math.max(start.length / 20, 4))) return;
  throw refusal(
    'The file is not text, or it is UTF-16 with no byte order mark. Use a command that can read it, such as od or iconv.',
  );
}
