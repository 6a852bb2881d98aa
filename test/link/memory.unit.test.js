// What the host keeps of a sandbox's words costs no more than their own size.
import { PassThrough } from 'node:stream';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { Capture } from '../../dist/link/capture.js';
import { EntryReader, encodeEntry } from '../../dist/link/files/entry.js';
import { hear } from '../../dist/link/reach/through-exec.js';
import { textIn } from '../../dist/link/wire/reply.js';

const MIB = 2 ** 20;

async function heapKeptBy(count, make) {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const kept = [];
  collect();
  const before = process.memoryUsage().heapUsed;
  while (kept.length < count) kept.push(await make());
  collect();
  const bytes = process.memoryUsage().heapUsed - before;
  expect(kept).toHaveLength(count);
  return bytes;
}

test('a text that is cut keeps none of the rest', async () => {
  const reply = JSON.stringify('x'.repeat(MIB / 2));
  expect(await heapKeptBy(100, () => textIn(JSON.parse(reply), 1000))).toBeLessThan(10 * MIB);
});

test("an entry's path keeps none of its link", async () => {
  const entry = encodeEntry({ mode: 0, mtimeMs: 0, size: 0, path: '/a-folder-of-a-tree', link: 'x'.repeat(50_000) });
  const reader = new EntryReader({ next: async () => ({ value: entry }) });
  expect(await heapKeptBy(1000, async () => (await reader.next()).path)).toBeLessThan(10 * MIB);
});

test('a shell that prints without end, in place of an answer, is no longer listened to', async () => {
  const stdout = new PassThrough();
  const heard = hear({ stdout, closed: new Promise(() => {}) }, new Capture(100));
  stdout.write(Buffer.alloc(MIB, 'x'));
  expect(await heard).toBeUndefined();
  expect(stdout.listenerCount('data')).toBe(0);
});
