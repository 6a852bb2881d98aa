import type { Sandbox } from '../../../index.js';
import { unlessMissing } from '../files.js';
import { refusal } from './encoding.js';
import { TextFile } from './text-file.js';

const MOST_REMEMBERED = 10_000;

export const isUtf8 = (encoding: string): boolean => /^utf-?8$/i.test(encoding);

/**
 * For a framework whose edit is a read of the whole text and then a write of it. A file that was read as text keeps its
 * encoding when text is written back. With `lineEnds: 'plain'` it is read with LF, and keeps its line ends too.
 */
export class RoundTrips {
  readonly #box: Sandbox;
  readonly #isPlain: boolean;
  /** The files whose text, as it was given out, is not simply their bytes. */
  readonly #converted = new Set<string>();

  constructor(box: Sandbox, lineEnds: 'plain' | 'as-they-are') {
    this.#box = box;
    this.#isPlain = lineEnds === 'plain';
  }

  /** A string has no room for a note, so bytes that it can't hold are an error, which ends with `fix`. */
  async read(path: string, fix: string): Promise<string> {
    const file = new TextFile(await this.#box.readFile(path));
    if (!file.isValid) throw refusal(`${file.encoding.fault}. ${fix}`);
    this.#converted.delete(path);
    if (this.#isPlain ? !file.isPlain : file.encoding.mark.length > 0) this.#converted.add(path);
    const [oldest = ''] = this.#converted;
    if (this.#converted.size > MOST_REMEMBERED) this.#converted.delete(oldest);
    return this.#isPlain ? file.plainText : file.text;
  }

  async write(path: string, text: string): Promise<void> {
    const bytes = this.#converted.has(path) ? await unlessMissing(this.#box.readFile(path)) : null;
    if (!bytes) return this.#box.writeFile(path, text);
    const [file, unmarked] = [new TextFile(bytes), text.replace(/^\ufeff/, '')];
    await this.#box.writeFile(path, this.#isPlain ? file.withPlainText(unmarked) : file.withText(unmarked));
  }
}
