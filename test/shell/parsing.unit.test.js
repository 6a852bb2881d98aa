import { PassThrough } from 'node:stream';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Capture } from '../../dist/link/capture.js';
import { Channel } from '../../dist/shell/channel.js';
import { FrameParser } from '../../dist/shell/frames.js';
import { diffState } from '../../dist/shell/state-diff.js';
import { parseSnapshot } from '../../dist/shell/state-dump.js';

const SEEDED = { seed: 20_260_101, numRuns: 1000 };
const NONCE = '0123456789abcdef';
const OPENING = `\x1e${NONCE}\x1f`;

const latin1 = (text) => Buffer.from(text, 'latin1');
const anyBytes = fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes).toString('latin1'));
const cuts = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1 });
const lookAlike = fc.oneof(
  fc.constantFrom('\x1e', '\x1f', '\0', NONCE, 'done 1 0 0\0', '\x1efedcba9876543210\x1fdone 1 0 0\0'),
  fc.nat(OPENING.length - 1).map((length) => OPENING.slice(0, length)),
);
const output = fc
  .array(fc.oneof(anyBytes, lookAlike))
  .map((pieces) => pieces.join(''))
  .filter((text) => !text.includes(OPENING));

function* inChunks(bytes, sizes) {
  for (let start = 0, n = 0; start < bytes.length; start += sizes[n++ % sizes.length]) {
    yield bytes.subarray(start, start + sizes[n % sizes.length]);
  }
}

/** Output and frames in turn, starting and ending with output. */
function parse(text, sizes, flush = true) {
  const parts = [''];
  const parser = new FrameParser(NONCE, {
    data: (bytes) => parts.push(parts.pop() + bytes.toString('latin1')),
    frame: (frame) => parts.push(frame, ''),
  });
  for (const chunk of inChunks(latin1(text), sizes)) parser.push(chunk);
  if (flush) parser.flush();
  return parts;
}

describe('the frame parser', () => {
  test('gives back output and frames exactly, however they are cut, and whatever imitates a frame', () => {
    const frame = fc.string().filter((text) => !text.includes('\0'));
    const property = fc.property(fc.array(fc.tuple(output, frame)), output, cuts, (pairs, last, sizes) => {
      const wire = pairs.map(([data, text]) => `${data}${OPENING}${text}\0`).join('') + last;
      expect(parse(wire, sizes)).toEqual([...pairs.flat(), last]);
    });
    fc.assert(property, SEEDED);
  });

  test('reads any bytes the same way whole as in pieces, true openings included', () => {
    const hostile = fc.array(fc.oneof(anyBytes, lookAlike, fc.constant(OPENING))).map((pieces) => pieces.join(''));
    const property = fc.property(hostile, cuts, (wire, sizes) => {
      const parts = parse(wire, sizes);
      expect(parts).toEqual(parse(wire, [Infinity]));
      expect(parts.map((part, n) => (n % 2 ? `${OPENING}${part}\0` : part)).join('')).toBe(wire);
    });
    fc.assert(property, SEEDED);
  });

  test('does not let an unclosed opening swallow the next frame, or hold output back without bound', () => {
    expect(parse(`${OPENING}forged${OPENING}real\0`, [3])).toEqual([`${OPENING}forged`, 'real', '']);
    const endless = OPENING + 'x'.repeat(100_000);
    expect(parse(endless, [1000], false)).toEqual([endless]);
  });
});

test('a channel settles its command whatever frames a sandbox forges, and never takes another for it', async () => {
  const word = fc.constantFrom(
    'ready',
    'armed',
    'left',
    'done',
    'reply',
    'renewed',
    'refused',
    'expired',
    '0',
    '1',
    '2',
    '999999999999',
    '-1',
    '',
  );
  const forged = fc.array(fc.tuple(fc.constantFrom('stdout', 'stderr'), fc.array(word, { maxLength: 4 })));
  const property = fc.asyncProperty(forged, async (frames) => {
    let close;
    const stream = { stdin: new PassThrough(), stdout: new PassThrough(), stderr: new PassThrough(), kill() {} };
    stream.closed = new Promise((resolve) => {
      close = resolve;
    });
    const channel = new Channel(stream, 'id', '1.', 0);
    const [, nonce] = /_sk_nonce='(\w+)'/.exec(stream.stdin.read());
    const execution = channel.begin('', { stdout() {}, stderr() {} });
    for (const [name, words] of frames) stream[name].emit('data', latin1(`\x1e${nonce}\x1f${words.join(' ')}\0`));
    close();
    const claimsDone = frames.some(([, [verb, number]]) => verb === 'done' && number === '1');
    expect(claimsDone ? [undefined, 0, 1, 2] : [undefined]).toContain((await execution.done)?.status);
  });
  await fc.assert(property, SEEDED);
});

test('capture keeps a head and a tail within the limit, cut between characters, and streams everything', () => {
  const property = fc.property(fc.string({ unit: 'binary', maxLength: 60 }), fc.nat(80), cuts, (text, limit, sizes) => {
    let streamed = '';
    const capture = new Capture(limit, (piece) => (streamed += piece));
    for (const chunk of inChunks(Buffer.from(text), sizes)) capture.push(chunk);
    const kept = [...capture.finish()];
    const size = Buffer.byteLength(kept.join(''));
    expect([streamed, capture.truncated]).toEqual([text, Buffer.byteLength(text) > limit]);
    expect(size).toBeLessThanOrEqual(limit);
    expect(size).toBeGreaterThanOrEqual(capture.truncated ? limit - 6 : Buffer.byteLength(text));
    const splitsAt = (n) => text.startsWith(kept.slice(0, n).join('')) && text.endsWith(kept.slice(n).join(''));
    expect([...kept.keys(), kept.length].some(splitsAt)).toBe(true);
  });
  fc.assert(property, SEEDED);
});

test('no state dump can name a file outside its folder', () => {
  const piece = fc.constantFrom(
    'export ',
    'declare -x ',
    'declare -f ',
    'alias ',
    '../a',
    'A',
    '=',
    "'",
    '"',
    "$'",
    '\\',
    '\n',
    '\x1e\n',
    ' () \n',
  );
  const dump = fc.array(fc.oneof(piece, anyBytes), { maxLength: 60 }).map((pieces) => pieces.join(''));
  const property = fc.property(dump, dump, (before, after) => {
    expect(
      [...diffState(parseSnapshot(before, before), parseSnapshot(after, after), [], {}).files.keys()].filter(
        (name) => !/^[avf]\.[0-9a-f]{16}$/.test(name),
      ),
    ).toEqual([]);
  });
  fc.assert(property, SEEDED);
});
