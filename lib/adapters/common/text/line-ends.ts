import { align } from './alignment.js';

/** How one file ends its lines. A lone CR does so only in a file with no LF: elsewhere it is a progress bar's. */
export class LineEnds {
  /** Undefined if the file has no line end. */
  readonly first: string | undefined;
  readonly isMixed: boolean;
  readonly #pattern: RegExp;

  constructor(units: string) {
    this.#pattern = units.includes('\n') || !units.includes('\r') ? /\r?\n/g : /\r\n?|\n/g;
    this.first = new RegExp(this.#pattern).exec(units)?.[0];
    this.isMixed = units.includes('\r\n') && /(?<!\r)\n/.test(units);
  }

  /** With LF for each of them. */
  plain(text: string): string {
    return text.replace(this.#pattern, '\n');
  }

  /** The end of the line that `index` is in; for a last line that has none, that of the one before. */
  at(units: string, index: number): string {
    if (!this.isMixed) return this.first ?? '\n';
    const isInLastLine = !units.includes('\n', index);
    const lineFeed = isInLastLine ? units.lastIndexOf('\n') : units.indexOf('\n', index);
    return units[lineFeed - 1] === '\r' ? '\r\n' : '\n';
  }

  /**
   * Puts `text`, whose lines end in LF, in the place of `units`. A line that reads as before keeps its units and its end.
   * A changed line gets the end of the line that it replaces, and an added line that of its neighbour, or else `usual`.
   */
  merge(units: string, text: string, usual: string, codec: LineCodec): string {
    const [lines, ends] = [units.split(this.#pattern), units.match(this.#pattern) ?? []];
    const wanted = text.split('\n');
    const origins = align(lines.map(codec.read), wanted);
    let [merged, next, kept] = ['', 0, 0];
    for (const [index, line] of wanted.entries()) {
      const origin = origins[index] ?? -1;
      while (kept < origins.length && (kept < index || origins[kept] === -1)) kept++;
      const lastReplaced = (origins[kept] ?? lines.length) - 1;
      // The last of a run of changed lines takes the last end, which lies outside the edit.
      const model =
        origin >= 0 ? origin : Math.max(index + 1 === kept ? lastReplaced : Math.min(next, lastReplaced), 0);
      next = origin >= 0 ? origin + 1 : next + 1;
      merged += origin >= 0 ? lines[origin] : codec.write(line);
      if (index < wanted.length - 1) merged += origin < 0 && line.endsWith('\r') ? '\n' : (ends[model] ?? usual);
    }
    return merged;
  }
}

export interface LineCodec {
  read(units: string): string;
  write(line: string): string;
}
