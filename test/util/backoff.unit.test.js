import { expect, test } from 'vitest';
import { backoff } from '../../dist/util/backoff.js';

test('pauses grow from the first to the longest, however many tries there are', () => {
  expect([1, 2, 3, 4, 5000].map(backoff(10, 50))).toEqual([10, 20, 40, 50, 50]);
});
