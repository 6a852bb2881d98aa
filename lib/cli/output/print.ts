import picocolors from 'picocolors';
import stringWidth from 'string-width';
import { messageOf } from '../../contract/errors.js';

const NAMED_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

/** Controls, line separators, halves of a pair, and the marks that reverse the direction of text. */
const UNSAFE = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

export type Colour = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';
export type Cell = string | { text: string; colour: Colour | undefined };

const codePoint = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Keys, paths and an engine's words come from strangers. Everything that this file prints goes through here. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) => NAMED_ESCAPES[character] ?? codePoint(character));
}

export const isTerminal = (stream: NodeJS.WriteStream): boolean => stream.isTTY === true && process.env.TERM !== 'dumb';

export function paint(text: string, colour: Colour | undefined, stream: NodeJS.WriteStream): string {
  return colour ? picocolors.createColors(stream.isTTY === true && stream.hasColors())[colour](text) : text;
}

export function printLine(text = ''): void {
  process.stdout.write(`${printable(text)}\n`);
}

/** JSON.stringify leaves some controls as they are; escaped, they parse to the same value. */
export function printJson(value: unknown): void {
  const json = JSON.stringify(value, undefined, 2);
  process.stdout.write(`${json.replace(UNSAFE, (character) => (character === '\n' ? '\n' : codePoint(character)))}\n`);
}

export function printTable(headings: readonly string[], rows: readonly (readonly Cell[])[]): void {
  const lines = [headings.map((text): Cell => ({ text, colour: 'bold' })), ...rows].map((row) =>
    row.map((cell) => {
      const text = printable(typeof cell === 'string' ? cell : cell.text);
      return {
        text: paint(text, typeof cell === 'string' ? undefined : cell.colour, process.stdout),
        width: stringWidth(text),
      };
    }),
  );
  const widths = headings.map((_, column) => lines.reduce((most, line) => Math.max(most, line[column]?.width ?? 0), 0));
  for (const line of lines) {
    const padded = line.map(({ text, width }, column) => text + ' '.repeat((widths[column] ?? width) - width));
    process.stdout.write(`${padded.join('  ').trimEnd()}\n`);
  }
}

let showsProgress = false;

/** One line on stderr that each call overwrites, and only on a terminal. Without text, it is erased. */
export function showProgress(text?: string): void {
  if (!isTerminal(process.stderr) || (text === undefined && !showsProgress)) return;
  showsProgress = text !== undefined;
  process.stderr.write(`\r\x1b[K${printable(text ?? '').slice(0, (process.stderr.columns || 80) - 1)}`);
}

/** A message may end with a program's output, after a colon and a line end. That keeps its lines, and is indented. */
function complain(label: string, colour: Colour, text: string): void {
  const [, message = text, output] = /^([^\n]*:)\n(.*)$/s.exec(text) ?? [];
  const lines = [message, ...(output?.split(/\r?\n/) ?? [])].map(printable).join('\n    ');
  showProgress();
  process.stderr.write(`${paint(label, colour, process.stderr)} ${lines}\n`);
}

export function printNote(text: string): void {
  complain('sandkeeper:', 'dim', text);
}

export function printWarning(text: string): void {
  complain('sandkeeper: warning:', 'yellow', text);
}

export function printError(error: unknown): void {
  complain('sandkeeper:', 'red', messageOf(error));
}
