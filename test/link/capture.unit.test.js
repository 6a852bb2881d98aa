import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Capture } from '../../dist/link/capture.js';
import { cuts, inChunks, SEEDED } from '../support/fuzzing.js';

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
