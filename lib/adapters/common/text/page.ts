import { addAbortSignal } from 'node:stream';
import type { Sandbox } from '../../../index.js';
import { NEVER } from '../../../util/abort.js';
import { Encoding, LONGEST_MARK, refuseBinary } from './encoding.js';

export interface Page {
  /** With the file's own line ends. */
  text: string;
  /** How many lines that is. */
  lines: number;
  /** The only line was too long, and `text` is its start. */
  isCut: boolean;
  goesOn: boolean;
  /** Where the text is not all that the bytes say. */
  notes: string[];
}

interface Range {
  /** Counts from 1. */
  first: number;
  count: number;
  maxBytes: number;
}

/** Where the next `count` lines end, and how many of them the units hold. */
function skipLines(units: string, count: number): { end: number; lines: number } {
  let [end, lines] = [0, 0];
  for (let at = units.indexOf('\n'); at >= 0 && lines < count; at = units.indexOf('\n', end)) {
    end = at + 1;
    lines++;
  }
  return { end, lines };
}

/** A file's units, as they come. */
async function* unitsIn(file: AsyncIterable<Buffer>): AsyncGenerator<[Encoding, string]> {
  let encoding: Encoding | undefined;
  let left: Buffer = Buffer.alloc(0);
  const take = (): [Encoding, string] => {
    if (!encoding) {
      encoding = new Encoding(left);
      left = left.subarray(encoding.mark.length);
    }
    const units = encoding.unitsOf(left);
    left = left.subarray(units.length * encoding.unitBytes);
    return [encoding, units];
  };
  for await (const chunk of file) {
    left = Buffer.concat([left, chunk]);
    if (encoding || left.length >= LONGEST_MARK) yield take();
  }
  const [last, units] = take();
  // Half a unit is as invalid as half a pair.
  yield [last, left.length > 0 ? `${units}\udc00` : units];
}

function pageOf(encoding: Encoding, units: string, count: number, maxUnits: number): Page {
  refuseBinary(units);
  const { end, lines } = skipLines(units.slice(0, maxUnits), count);
  const isAll = units.length <= maxUnits && lines < count;
  const isCut = !isAll && lines === 0;
  const shown = units.slice(0, isAll ? undefined : end || maxUnits);
  const text = encoding.decode(shown, isCut);
  const notes = [];
  if (!shown.startsWith(encoding.encode(text))) notes.push(`${encoding.fault}. Such bytes are shown as \ufffd.`);
  if (text.includes('\0')) notes.push('The file holds NUL characters, which are shown as \u2400.');
  return {
    text: text.replaceAll('\0', '\u2400'),
    lines: shown.length > end ? lines + 1 : lines,
    isCut,
    goesOn: shown.length < units.length,
    notes,
  };
}

/** Whole lines of a file of any size. It reads no further than it must. */
export async function readPage(box: Sandbox, path: string, range: Range, signal = NEVER): Promise<Page> {
  const { first, count, maxBytes } = range;
  const file = box.files.createReadStream(path, first === 1 ? { end: maxBytes + LONGEST_MARK } : {});
  let [encoding, kept, toSkip] = [new Encoding(Buffer.alloc(0)), '', first - 1];
  for await (const [found, units] of unitsIn(addAbortSignal(signal, file))) {
    const { end, lines } = skipLines(units, toSkip);
    encoding = found;
    toSkip -= lines;
    if (toSkip === 0) kept += units.slice(end);
    if (kept.length * encoding.unitBytes > maxBytes) break;
  }
  return pageOf(encoding, kept, count, maxBytes / encoding.unitBytes);
}
