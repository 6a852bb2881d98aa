import { StringDecoder } from 'node:string_decoder';
import { callListener } from '../contract/events.js';

/** The decoder says whether the last character is unfinished, but not where it began: at the last lead byte. */
export function withoutUnfinishedCharacter(bytes: Buffer): Buffer {
  const decoder = new StringDecoder('utf8');
  decoder.write(bytes.subarray(-3));
  return decoder.end() === ''
    ? bytes
    : bytes.subarray(
        0,
        bytes.findLastIndex((byte) => byte >= 0xc0),
      );
}

/** A buffer that grows as needed. Copying bytes in keeps a million tiny chunks from costing more than their size. */
class Bytes {
  #buffer = Buffer.alloc(0);
  length = 0;

  append(chunk: Buffer): void {
    if (this.length + chunk.length > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(Math.max(this.length + chunk.length, this.#buffer.length * 2));
      this.#buffer.copy(larger, 0, 0, this.length);
      this.#buffer = larger;
    }
    this.length += chunk.copy(this.#buffer, this.length);
  }

  keepLast(count: number): void {
    if (count >= this.length) return;
    this.#buffer.copyWithin(0, this.length - count, this.length);
    this.length = count;
  }

  get view(): Buffer {
    return this.#buffer.subarray(0, this.length);
  }
}

/** One stream's output, capped while it is read: the head and the tail are kept. */
export class Capture {
  readonly #limit: number;
  readonly #tailLimit: number;
  readonly #onText: ((text: string) => unknown) | undefined;
  readonly #decoder = new StringDecoder('utf8');
  readonly #head = new Bytes();
  readonly #tail = new Bytes();
  #total = 0;

  constructor(limit: number, onText?: (text: string) => unknown) {
    this.#limit = limit;
    this.#tailLimit = Math.floor(limit / 2);
    this.#onText = onText;
  }

  get total(): number {
    return this.#total;
  }

  get truncated(): boolean {
    return this.#total > this.#limit;
  }

  get droppedBytes(): number {
    return this.truncated ? this.#total - this.#whole().reduce((sum, part) => sum + part.length, 0) : 0;
  }

  push(chunk: Buffer): void {
    this.#total += chunk.length;
    const room = this.#limit - this.#tailLimit - this.#head.length;
    this.#head.append(chunk.subarray(0, room));
    if (chunk.length > room) this.#tail.append(chunk.subarray(room));
    if (this.#tail.length > 2 * this.#tailLimit) this.#tail.keepLast(this.#tailLimit);
    if (this.#onText) this.#stream(this.#decoder.write(chunk));
  }

  bytes(): Buffer {
    this.#tail.keepLast(this.#tailLimit);
    return Buffer.concat([this.#head.view, this.#tail.view]);
  }

  /** The text that was kept. With `marksCut`, a line stands for what was not. */
  finish(marksCut = false): string {
    this.#stream(this.#decoder.end());
    if (!this.truncated) return this.bytes().toString();
    const [head = '', tail = ''] = this.#whole().map(String);
    if (!marksCut) return head + tail;
    const count = this.droppedBytes;
    const lineBreak = head === '' || head.endsWith('\n') ? '' : '\n';
    return `${head}${lineBreak}[... ${count} ${count === 1 ? 'byte' : 'bytes'} dropped ...]\n${tail}`;
  }

  /** The head and the tail, less the pieces of any character that the cut went through. */
  #whole(): Buffer[] {
    this.#tail.keepLast(this.#tailLimit);
    const tail = this.#tail.view;
    let start = 0;
    while (start < 3 && ((tail[start] ?? 0) & 0xc0) === 0x80) start++;
    return [withoutUnfinishedCharacter(this.#head.view), tail.subarray(start)];
  }

  #stream(text: string): void {
    if (text !== '') callListener(this.#onText, text);
  }
}
