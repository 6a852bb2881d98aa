// Shows a project's diff as git would. All of it comes from the sandbox.
import stringWidth from 'string-width';
import type { ChangedFile, ProjectDiff } from '../../contract/project.js';
import { type Colour, paint, printable } from './print.js';

const MOST_MARKS = 50;
const COLOURS: Readonly<Record<string, Colour>> = { '+': 'green', '-': 'red', '@': 'cyan' };

type Line = { text: string; kind: 'file' | 'heading' | 'binary' | 'hunk' };

/** Without the contents of binary files. */
function* linesOf(patch: string): Generator<Line> {
  let kind: Line['kind'] = 'heading';
  for (const [, text = ''] of patch.matchAll(/([^\n]*)\n/g)) {
    if (text.startsWith('diff --git ')) kind = 'file';
    else if (kind === 'binary') continue;
    else if (text === 'GIT binary patch') kind = 'binary';
    else kind = kind === 'hunk' || text.startsWith('@@') ? 'hunk' : 'heading';
    yield { text: kind === 'binary' ? 'Binary files differ' : text, kind };
  }
}

export function* showPatch({ patch }: ProjectDiff): Generator<string> {
  for (const { text, kind } of linesOf(patch)) {
    const colour = kind === 'hunk' ? COLOURS[text.charAt(0)] : 'bold';
    yield `${paint(text.split('\t').map(printable).join('\t'), colour, process.stdout)}\n`;
  }
}

export const nameOf = ({ path, from }: ChangedFile): string => (from === undefined ? path : `${from} => ${path}`);

const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export function* showStat({ files, patch }: ProjectDiff): Generator<string> {
  const rows: { name: string; added: number; removed: number; isBinary: boolean }[] = [];
  let heading = '';
  for (const { text, kind } of linesOf(patch)) {
    // A file that has become a link has two parts, with one heading.
    if (kind === 'file' && text !== heading) {
      const file = files[rows.length];
      rows.push({ name: printable(file ? nameOf(file) : text), added: 0, removed: 0, isBinary: false });
      heading = text;
    }
    const row = rows.at(-1);
    if (row && kind === 'binary') row.isBinary = true;
    if (row && kind === 'hunk' && /^[+-]/.test(text)) row[text.startsWith('+') ? 'added' : 'removed']++;
  }
  if (rows.length === 0) return;
  const most = (measure: (row: (typeof rows)[number]) => number): number =>
    rows.reduce((max, row) => Math.max(max, measure(row)), 0);
  const sum = (part: 'added' | 'removed'): number => rows.reduce((total, row) => total + row[part], 0);
  const [nameWidth, mostLines] = [most(({ name }) => stringWidth(name)), most(({ added, removed }) => added + removed)];
  const countWidth = most(({ isBinary }) => Math.max(isBinary ? 3 : 0, String(mostLines).length));
  const marks = (mark: string, lines: number): string =>
    lines === 0
      ? ''
      : paint(mark.repeat(Math.ceil(lines * Math.min(1, MOST_MARKS / mostLines))), COLOURS[mark], process.stdout);
  for (const { name, added, removed, isBinary } of rows) {
    const count = (isBinary ? 'Bin' : String(added + removed)).padStart(countWidth);
    const line = ` ${name}${' '.repeat(nameWidth - stringWidth(name))} | ${count} ${marks('+', added)}${marks('-', removed)}`;
    yield `${line.trimEnd()}\n`;
  }
  yield ` ${counted(rows.length, 'file')} changed, ${counted(sum('added'), 'insertion')}(+), ${counted(sum('removed'), 'deletion')}(-)\n`;
}
