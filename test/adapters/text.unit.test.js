import fc from 'fast-check';
import { expect, test } from 'vitest';
import { align } from '../../dist/adapters/common/text/alignment.js';
import { TextFile } from '../../dist/adapters/common/text/text-file.js';
import { edits, faultIn, saved } from './samples.js';

const SEEDED = { seed: 20, numRuns: 3000 };
const replaced = (bytes, from, to, all = false) =>
  new TextFile(Buffer.from(bytes, 'latin1')).replace(from, to, all).bytes?.toString('latin1');

test('an edit changes no byte outside it, whatever the encoding, the mark and the line ends', () => {
  const property = fc.property(edits, (edit) => {
    expect(faultIn(new TextFile(edit.bytes).replace(edit.oldText, edit.newText, false).bytes, edit)).toBeUndefined();
  });
  fc.assert(property, SEEDED);
});

test('nor does an edit that is made to the whole text, as a patch is', () => {
  const property = fc.property(edits, (edit) => {
    const file = new TextFile(edit.bytes);
    const patch = () => file.withPlainText(file.plainText.replace(edit.oldText, () => edit.newText));
    // A patch gives its lines whole, and can't spell a byte that was not read.
    if (!file.isValid && />\).*\P{ASCII}/u.test(file.plainText)) expect(patch).toThrow('not UTF-8');
    else expect(faultIn(patch(), edit)).toBeUndefined();
  });
  fc.assert(property, SEEDED);
});

test('two texts are aligned on as many lines as they have in common', () => {
  const lines = fc.array(fc.constantFrom('a', 'b', 'c'), { maxLength: 6 });
  const most = ([x, ...xs], [y, ...ys]) =>
    x && y ? (x === y ? 1 + most(xs, ys) : Math.max(most([x, ...xs], ys), most(xs, [y, ...ys]))) : 0;
  const property = fc.property(lines, lines, (before, after) => {
    const pairs = [...align(before, after).entries()].filter(([, origin]) => origin >= 0);
    expect(pairs).toHaveLength(most(before, after));
    expect(pairs.every(([at, origin], n) => before[origin] === after[at] && origin > (pairs[n - 1]?.[1] ?? -1))).toBe(
      true,
    );
  });
  fc.assert(property, { ...SEEDED, numRuns: 500 });
});

test.each([
  [
    'lines that are only context keep their own ends',
    'a\r\nb\nc\r\nd\n',
    'a\nb\nc\n',
    'a\nnew\nb\nc\n',
    'a\r\nnew\r\nb\nc\r\nd\n',
  ],
  ['each place gets the end of its own line', 'x\r\nx\nx', 'x', '1\n2', '1\r\n2\r\n1\n2\n1\n2'],
  ['text with CRLF matches a file with LF', 'a\nb\n', 'a\r\nb', 'c\r\nd', 'c\nd\n'],
  ['an edit of nothing but line ends converts them', 'a\r\nb\r\n', '\r\n', '\n', 'a\nb\n'],
  ["a progress bar's CR is no line end", '1%\r2%\ndone\n', 'done', 'all\ndone', '1%\r2%\nall\ndone\n'],
  ['half a unit at the end of UTF-16 stays', '\xff\xfe1\0x', '1', '25', '\xff\xfe2\x005\0x'],
])('%s', (_, bytes, from, to, expected) => {
  expect(replaced(bytes, from, to, true)).toBe(expected);
});

test.each([
  ['text that is not ASCII, in an unknown encoding', 'Caf\xe9 1', '1', 'é', /not UTF-8.*only ASCII/],
  ['the second half of a Shift JIS character', '\x95\x5c', '\\', '/', /middle of a character/],
  ['UTF-16 with no mark', '1\0\n\0', '1', '25', /no byte order mark/],
  ['UTF-32', '\xff\xfe\0\x001\0\0\0', '1', '25', /UTF-32/],
  ['half of a pair', saved('UTF-16LE', '😀').toString('latin1'), '\ud83d', 'x', /surrogate/],
])('an edit that would have to guess is refused: %s', (_, bytes, from, to, message) => {
  expect(() => replaced(bytes, from, to)).toThrow(message);
});
