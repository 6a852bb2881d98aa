// Files as editors and cameras save them.
import { crc32, deflateSync } from 'node:zlib';
import fc from 'fast-check';

const utf16 = (text) => Buffer.from(text, 'utf16le');
const UNICODE = ['a', '1', ' ', '\t', 'é', '张', '😀', '\u0a0d', '\u0d0a', '\u2028', '$&'];

/** `letters` are what such a file may hold, and `typed` what an edit of it may. */
export const ENCODINGS = {
  'UTF-8': { mark: '', encode: (text) => Buffer.from(text), letters: UNICODE, typed: UNICODE },
  'UTF-8 with a mark': { mark: '\ufeff', encode: (text) => Buffer.from(text), letters: UNICODE, typed: UNICODE },
  'UTF-16LE': { mark: '\ufeff', encode: utf16, letters: [...UNICODE, '\u3100', '\u0031'], typed: UNICODE },
  'UTF-16BE': { mark: '\ufeff', encode: (text) => utf16(text).swap16(), letters: UNICODE, typed: UNICODE },
  'Latin-1': {
    mark: '',
    encode: (text) => Buffer.from(text, 'latin1'),
    letters: ['a', ' ', 'é', '£'],
    typed: ['a', ' '],
  },
};

export const saved = (name, text) => ENCODINGS[name].encode(ENCODINGS[name].mark + text);

/**
 * A file and an edit of it, which is given with LF. The file's bytes are `head`, then the old text, then `tail`.
 * `lineEnd` is that of all its lines, unless they are mixed.
 */
export const edits = fc
  .tuple(fc.constantFrom(...Object.keys(ENCODINGS)), fc.constantFrom(['\n'], ['\r\n'], ['\r'], ['\n', '\r\n']))
  .chain(([name, ends]) => {
    const { encode, letters, typed } = ENCODINGS[name];
    const textOf = (from) => fc.array(fc.constantFrom(...from), { maxLength: 12 }).map((parts) => parts.join(''));
    const around = textOf([...letters, ...ends, ...ends]);
    const parts = [around, fc.constantFrom(...ends), textOf([...typed, ...ends]), textOf([...typed, '\n']), around];
    return fc.tuple(...parts).map(([before, end, inside, put, after]) => {
      const [head, tail] = [saved(name, `${before}${end}(`), encode(`)${after}`)];
      return {
        name,
        bytes: Buffer.concat([head, encode(`<${inside}>`), tail]),
        head,
        tail,
        oldText: `<${inside}>`.replace(/\r\n?/g, '\n'),
        newText: put,
        lineEnd: ends.length === 1 ? ends[0] : undefined,
      };
    });
  });

/** What is wrong with the bytes that an edit left, if anything is. */
export function faultIn(edited, { name, head, tail, newText, lineEnd }) {
  if (!edited.subarray(0, head.length).equals(head)) return 'a byte before the edit changed';
  if (!edited.subarray(-tail.length).equals(tail)) return 'a byte after the edit changed';
  const middle = edited.subarray(head.length, -tail.length);
  const { encode } = ENCODINGS[name];
  if (lineEnd) return middle.equals(encode(newText.replaceAll('\n', lineEnd))) ? undefined : 'the new text is wrong';
  const text = new TextDecoder(name.startsWith('UTF-16') ? name : 'utf-8').decode(middle);
  return text.replaceAll('\r\n', '\n') === newText ? undefined : 'the new text is wrong';
}

export function png(width, height) {
  const chunk = (type, data) => {
    const whole = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)]);
    whole.writeUInt32BE(data.length);
    whole.writeUInt32BE(crc32(whole.subarray(4, -4)), whole.length - 4);
    return whole;
  };
  const header = Buffer.from('00000000000000000800000000', 'hex');
  header.writeUInt32BE(width, 0);
  header.writeUInt32BE(height, 4);
  const pixels = deflateSync(Buffer.alloc((width + 1) * height));
  const chunks = [chunk('IHDR', header), chunk('IDAT', pixels), chunk('IEND', Buffer.alloc(0))];
  return Buffer.concat([Buffer.from('89504e470d0a1a0a', 'hex'), ...chunks]);
}
