import fc from 'fast-check';

export const SEEDED = { seed: 20_260_101, numRuns: 1000 };

/** Sizes for `inChunks`, which uses them in turn. */
export const cuts = fc.array(fc.integer({ min: 1, max: 30 }), { minLength: 1 });

export function* inChunks(bytes, sizes) {
  for (let start = 0, n = 0; start < bytes.length; start += sizes[n++ % sizes.length]) {
    yield bytes.subarray(start, start + sizes[n % sizes.length]);
  }
}
