import { Encoding, refusal, refuseBinary } from './encoding.js';
import { LineEnds } from './line-ends.js';

/** The sandbox must not be able to fill the host's memory, or to hold up its event loop. */
export const LARGEST_EDIT = 8 * 1024 * 1024;

const MOST_PLACES = 200_000;
const ASCII = /\p{ASCII}+/gu;
const NOT_ASCII = /\P{ASCII}/u;
/** In Shift JIS, GBK and Big5, such a byte may be the second half of a character. */
const MAY_BE_ONE_CHARACTER = /^[\x81-\xfe][\x40-\xfe]$/;

export const tooLargeToEdit = (): Error =>
  refusal('The file is, or would be, over 8 MiB. Change it with a command, such as sed.');

interface Place {
  start: number;
  end: number;
}

/** A text file to edit. Whatever an edit does not name keeps its bytes: the mark, each line's end, and what is not valid. */
export class TextFile {
  readonly encoding: Encoding;
  readonly isValid: boolean;
  readonly #units: string;
  readonly #halfUnit: Buffer;
  readonly #ends: LineEnds;

  constructor(bytes: Buffer) {
    this.encoding = new Encoding(bytes);
    const body = bytes.subarray(this.encoding.mark.length);
    this.#units = this.encoding.unitsOf(body);
    this.#halfUnit = body.subarray(this.#units.length * this.encoding.unitBytes);
    this.#ends = new LineEnds(this.#units);
    this.isValid = this.#halfUnit.length === 0 && this.encoding.isValid(this.#units);
  }

  /** With the file's own line ends, and no mark. */
  get text(): string {
    return this.encoding.decode(this.#units);
  }

  /** With LF for every line end. */
  get plainText(): string {
    return this.#ends.plain(this.text);
  }

  /** Whether its bytes are just those of `plainText` in UTF-8. */
  get isPlain(): boolean {
    return this.encoding.mark.length === 0 && this.#ends.plain(this.#units) === this.#units;
  }

  /** The file with this `text`, and the same encoding. */
  withText(text: string): Buffer {
    return this.#bytesWith(this.#encode(text));
  }

  /** The file with this `plainText`. */
  withPlainText(text: string): Buffer {
    const usual = this.#ends.at(this.#units, this.#units.length);
    if (this.isValid && !this.#ends.isMixed)
      return this.withText(usual === '\n' ? text : text.replace(/\r?\n/g, usual));
    if (this.#units.length * this.encoding.unitBytes > LARGEST_EDIT) throw tooLargeToEdit();
    const read = (units: string): string => (NOT_ASCII.test(units) ? this.encoding.decode(units) : units);
    const merged = this.#ends.merge(this.#units, text, usual, { read, write: (line) => this.#encode(line) });
    // Two such lines may read alike, so there is no telling which of them was meant.
    if (this.#isUnknown && merged.replace(ASCII, '') !== this.#units.replace(ASCII, '')) throw this.#unspellable();
    return this.#bytesWith(merged);
  }

  /** `bytes` is undefined unless the text is there once, or is there and `all` is set. */
  replace(oldText: string, newText: string, all: boolean): { places: number; bytes?: Buffer } {
    refuseBinary(this.#units);
    const [from, to] = [this.#ends.plain(oldText), this.#ends.plain(newText)];
    // Such an edit is about the line ends themselves.
    const isLiteral = (from === to && oldText !== newText) || from.endsWith('\r') || this.#ends.first === undefined;
    const [sought, put] = [this.#encode(isLiteral ? oldText : from), this.#encode(isLiteral ? newText : to)];
    const places = this.#find(sought, isLiteral);
    if (places.length === 0 || (places.length > 1 && !all)) return { places: places.length };
    if ((this.#units.length + places.length * (put.length - sought.length)) * this.encoding.unitBytes > LARGEST_EDIT)
      throw tooLargeToEdit();

    const fit = isLiteral || !put.includes('\n') ? () => put : this.#fitting(put);
    let [edited, done] = ['', 0];
    for (const place of places) {
      edited += this.#units.slice(done, place.start) + fit(place);
      done = place.end;
    }
    return { places: places.length, bytes: this.#bytesWith(edited + this.#units.slice(done)) };
  }

  get #isUnknown(): boolean {
    return !this.isValid && this.encoding.mark.length === 0;
  }

  #encode(text: string): string {
    if (!this.isValid && (this.#isUnknown ? NOT_ASCII.test(text) : text.includes('\ufffd'))) throw this.#unspellable();
    return this.encoding.encode(text);
  }

  #unspellable(): Error {
    const rule = this.#isUnknown ? 'only ASCII text can be matched or written' : 'no edit can include those';
    return refusal(`${this.encoding.fault}, so ${rule}. Edit other parts of it, or convert it with iconv.`);
  }

  #find(sought: string, isLiteral: boolean): Place[] {
    const units = this.#units;
    const searched = isLiteral ? units : this.#ends.plain(units);
    let [index, position] = [0, 0];
    /** From an index of `searched` to one of the units. It only goes forward. */
    const locate = (wanted: number): number => {
      if (searched.length === units.length) return wanted;
      for (; index < wanted; index++) position += units.startsWith('\r\n', position) ? 2 : 1;
      return position;
    };
    const places: Place[] = [];
    for (let at = searched.indexOf(sought); at >= 0; at = searched.indexOf(sought, at + sought.length)) {
      if (this.#isUnknown && at > 0 && MAY_BE_ONE_CHARACTER.test(searched.slice(at - 1, at + 1)))
        throw refusal(
          `${this.encoding.fault}, and the text may begin in the middle of a character. Start it elsewhere.`,
        );
      if (places.length === MOST_PLACES)
        throw refusal('The text is in over 200,000 places. Use a command, such as sed.');
      places.push({ start: locate(at), end: locate(at + sought.length) });
    }
    return places;
  }

  /** Gives `put` the line ends of each place. */
  #fitting(put: string): (place: Place) => string {
    const [units, ends] = [this.#units, this.#ends];
    if (!ends.isMixed) {
      const fitted = put.replaceAll('\n', ends.at(units, 0));
      return () => fitted;
    }
    let [usual, holdsUntil] = ['', -1];
    return ({ start, end }) => {
      if (end > holdsUntil) {
        usual = ends.at(units, end);
        holdsUntil = units.includes('\n', end) ? units.indexOf('\n', end) : Infinity;
      }
      return ends.merge(units.slice(start, end), put, usual, { read: String, write: String });
    };
  }

  #bytesWith(units: string): Buffer {
    return Buffer.concat([this.encoding.mark, this.encoding.bytesOf(units), this.#halfUnit]);
  }
}
