import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CellReader } from '../../dist/link/kernels/cell-reader.js';

function frame(kind, text = '', length = Buffer.byteLength(text)) {
  const header = Buffer.from(`${kind}....`);
  header.writeUInt32BE(length, 1);
  return Buffer.concat([header, Buffer.from(text)]);
}

function read(chunks) {
  const reader = new CellReader({});
  for (const chunk of chunks) reader.push(chunk);
  return reader;
}

test('frames are read the same wherever their stream is cut', () => {
  const frames = [
    frame('b'),
    frame('o', 'é😀'),
    frame('f', 'text/plain\n1\n2'),
    frame('m'),
    frame('z', '{"kernel":"alive"}'),
  ];
  const bytes = Buffer.concat(frames);
  const reader = read([...bytes].map((byte) => Buffer.of(byte)));
  expect([reader.stdout.finish(), reader.results]).toEqual(['é😀', [{ isMain: true, text: '1\n2' }]]);
  expect(reader.ending).toEqual(read([bytes]).ending);
  expect(reader.ending.kernel).toBe('alive');
});

test('a sandbox that floods, or announces too much, is cut off', () => {
  expect(read([frame('o', 'x', 2 ** 32 - 1), frame('m')])).toMatchObject({ isTruncated: true, results: [] });
  const many = read([Buffer.concat(Array(2000).fill(frame('d')))]);
  expect([many.isTruncated, many.results.length]).toEqual([true, 1000]);
  const flood = read(Array(100).fill(frame('o', 'x'.repeat(2 ** 20))));
  expect([flood.isTruncated, flood.stdout.total < 2 ** 25]).toEqual([true, true]);
  const json = read([frame('f', `application/json\n[${'{},'.repeat(2 ** 21)}0]`), frame('d')]);
  expect([json.isTruncated, json.results]).toEqual([true, [{ isMain: false }]]);
});

test('no frame makes the reader throw, or gives a field of the wrong type', () => {
  const type = fc.constantFrom('text/plain', 'application/json', '__proto__', 'a/b+json');
  const ending = fc.record({ kernel: fc.jsonValue(), error: fc.record({ name: fc.jsonValue() }) });
  const payload = fc.oneof(
    fc.string(),
    ending.map((said) => JSON.stringify(said)),
    fc.tuple(type, fc.json()).map((parts) => parts.join('\n')),
  );
  const anyFrame = fc.tuple(fc.constantFrom(...'brnoefmdz?'), payload).map((parts) => frame(...parts));
  const isSound = (frames) => {
    const { results, ending, count } = read(frames);
    for (const { text = '', other = {} } of results)
      expect([typeof text, Object.getPrototypeOf(other)]).toEqual(['string', Object.prototype]);
    expect([typeof (ending?.error?.name ?? ''), Number.isInteger(count ?? 0)]).toEqual(['string', true]);
  };
  fc.assert(fc.property(fc.array(anyFrame), isSound));
});
