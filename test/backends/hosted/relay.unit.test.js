import { expect, test } from 'vitest';
import { encode, KIND, READY, WINDOW } from '../../../dist/backends/hosted/frames.js';
import { Relay } from '../../../dist/backends/hosted/relay.js';

/** A relay whose sandbox says these bytes once it has the script. */
function hearing(bytes) {
  const open = async (_line, onBytes) => {
    onBytes(Buffer.concat([Buffer.from('a prompt # '), READY]));
    return {
      send: () => onBytes(bytes.shift() ?? Buffer.alloc(0)),
      ended: new Promise(() => {}),
      close: async () => {},
    };
  };
  return new Relay(async () => ({ preamble: '', open, release() {} }), 'true', 2000);
}

const output = (number) => encode(KIND.output, number, Buffer.from('x'));

test('a sandbox that sends past its window is cut off', async () => {
  const sending = (length) => hearing([Buffer.concat(Array.from({ length }, (_, number) => output(number)))]);
  const within = sending(WINDOW);
  expect(await within.read()).toHaveLength(WINDOW);
  within.close();
  await expect(sending(WINDOW + 1).read()).rejects.toThrow('more than it may');
});

test('a sandbox that announces a huge frame is cut off', async () => {
  await expect(hearing([Buffer.alloc(9, 0xff)]).read()).rejects.toThrow('too large');
});
