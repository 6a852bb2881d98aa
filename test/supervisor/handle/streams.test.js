import { PassThrough, Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { failureOf, mainEngine, World } from '../../support/world.js';

test('a stream gets the bytes in place of the result, and is left open with no listener of ours', async () => {
  const box = new World(mainEngine).box();
  const stdout = new PassThrough();
  const result = await box.exec(String.raw`printf '\377\000'; echo said >&2`, { stdout });
  expect(result).toMatchObject({ exitCode: 0, stdout: '', stderr: 'said\n' });
  expect(['drain', 'error', 'close'].map((event) => stdout.listenerCount(event))).toEqual([0, 0, 0]);
  expect(await buffer(stdout.end('!'))).toEqual(Buffer.from([255, 0, 33]));
  expect(await failureOf(box.exec('true', { stderr: 'file' }))).toMatchObject({ code: 'INVALID_OPTION' });
});

test('a stream that takes nothing holds the command back, until its timeout', async () => {
  const box = new World(mainEngine).box();
  const stdout = new Writable({ write() {} });
  const result = await box.exec('head -c 200000000 /dev/zero && touch done', { stdout, timeoutMs: 3000 });
  expect(result.outcome).toBe('timeout');
  expect(stdout.writableLength).toBeLessThan(20_000_000);
  expect((await box.exec('ls')).stdout).toBe('');
});

test('a stream that breaks interrupts the command', async () => {
  const stdout = new Writable({ write: (_chunk, _encoding, done) => done(new Error('broken')) });
  const { outcome } = await new World(mainEngine).box().exec('echo first; sleep 600', { stdout });
  expect(outcome).toBe('interrupted');
});
