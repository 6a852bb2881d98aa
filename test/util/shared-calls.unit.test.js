import { expect, test, vi } from 'vitest';
import { NEVER } from '../../dist/util/abort.js';
import { SharedCalls } from '../../dist/util/shared-calls.js';

test('callers of one name share a call, and a later caller makes another', async () => {
  const calls = new SharedCalls();
  let count = 0;
  const join = (name) => calls.join(NEVER, async () => ++count, name);
  expect(await Promise.all([join('a'), join('a'), join('b')])).toEqual([1, 1, 2]);
  expect([await join('a'), calls.size]).toEqual([3, 0]);
});

test('a failure reaches every caller, and is not kept', async () => {
  const calls = new SharedCalls();
  const failing = [1, 2].map(() => calls.join(NEVER, () => Promise.reject(new Error('broken'))).catch(String));
  expect(await Promise.all(failing)).toEqual(['Error: broken', 'Error: broken']);
  expect(await calls.join(NEVER, async () => 'mended')).toBe('mended');
});

test('the call goes on until its last caller gives up', async () => {
  const calls = new SharedCalls();
  const start = vi.fn(() => new Promise(() => {}));
  const callers = [new AbortController(), new AbortController()];
  const joined = callers.map(({ signal }) => calls.join(signal, start).catch(String));
  const [[signal]] = start.mock.calls;
  callers[0].abort('first');
  expect([await joined[0], signal.aborted]).toEqual(['first', false]);
  callers[1].abort('second');
  expect([await joined[1], signal.aborted, calls.size]).toEqual(['second', true, 0]);
});
