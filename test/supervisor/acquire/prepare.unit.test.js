import { PassThrough } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { prepareContainer } from '../../../dist/supervisor/connect/prepare.js';

test('a preparation that hangs ends when it is called off, as by stop()', async () => {
  const pipes = Object.fromEntries(['stdin', 'stdout', 'stderr'].map((name) => [name, new PassThrough()]));
  const stream = { ...pipes, closed: new Promise(() => {}), kill: vi.fn() };
  const controller = new AbortController();
  const prepared = prepareContainer(
    {},
    { isUnprepared: true, misowned: [] },
    async () => stream,
    { mounts: [] },
    controller.signal,
  );
  controller.abort(new Error('called off'));
  await expect(prepared).rejects.toThrow('called off');
  expect(stream.kill).toHaveBeenCalled();
});
