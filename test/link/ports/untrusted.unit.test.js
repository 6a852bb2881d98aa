import { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PortLink } from '../../../dist/link/ports/ports.js';
import { header, KIND, NARROW_BYTES, WINDOW_BYTES } from '../../../dist/link/wire/frames.js';
import { Wire } from '../../../dist/link/wire/wire.js';

const frame = (kind, call, payload) => Buffer.concat([header(kind, call, payload.length), payload]);
const json = (kind, call, value) => frame(kind, call, Buffer.from(JSON.stringify(value)));
const note = (call, event) => json(KIND.note, call, { event, id: 1 });

/** The test speaks for the agent. Calls are numbered from 1. */
function mockAgent(stdin = new PassThrough().resume()) {
  const stdout = new PassThrough();
  const wire = new Wire({ stdin, stdout, kill: () => stdout.destroy() });
  const ports = new PortLink({ begin: async (name, request, listener) => wire.open(name, request, 0, listener) });
  const say = async (...frames) => {
    await nextTurn();
    stdout.write(Buffer.concat(frames));
    await nextTurn();
  };
  return { wire, ports, say };
}

test('whatever an agent sends, a connection that is not read holds little, and all is settled at its end', async () => {
  const call = fc.integer({ min: 1, max: 4 });
  const event = fc.constantFrom('opened', 'accepted', 'written', 'reset', 'other');
  const piece = fc.oneof(
    { weight: 10, arbitrary: fc.tuple(call, event).map(([id, name]) => note(id, name)) },
    { weight: 10, arbitrary: call.map((id) => frame(KIND.data, id, Buffer.alloc(2 * NARROW_BYTES))) },
    { weight: 2, arbitrary: call.map((id) => frame(KIND.end, id, Buffer.alloc(0))) },
    call.map((id) => json(KIND.result, id, {})),
    call.map((id) => json(KIND.result, id, { failure: { code: 'other' } })),
    fc.uint8Array(),
  );
  const property = fc.asyncProperty(fc.array(piece, { maxLength: 40, size: 'max' }), async (pieces) => {
    const { wire, ports, say } = mockAgent();
    const sockets = [];
    const keep = (socket) => sockets.push(socket);
    const calls = Promise.allSettled([ports.connect(80).then(keep), ports.listen(80, keep)]);
    for (const bytes of pieces) await say(bytes);
    wire.destroy();
    for (const { reason } of await calls) expect(reason?.name ?? 'SandboxError').toBe('SandboxError');
    await nextTurn();
    expect(sockets.filter((it) => !it.destroyed || it.readableLength > 4 * NARROW_BYTES)).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test('an agent that makes up clients without end loses the listener', async () => {
  const { wire, ports, say } = mockAgent();
  const listening = ports.listen(80, () => {});
  await say(note(1, 'opened'));
  const served = await listening;
  await say(...Array(512).fill(note(1, 'accepted')));
  expect(served.isOpen).toBe(true);
  await say(note(1, 'accepted'));
  expect(served.isOpen).toBe(false);
  wire.destroy();
});

test('an agent that reads nothing is hung up on before what waits for it fills the host', () => {
  const { wire } = mockAgent(new PassThrough());
  const [piece, stillOpen] = [Buffer.alloc(WINDOW_BYTES / 4), []];
  for (let calls = 0; calls < 1100; calls++) {
    void wire.open('port.accept', {}, 0).write(piece);
    stillOpen.push(wire.isOpen);
  }
  expect([stillOpen[768], stillOpen.at(-1)]).toEqual([true, false]);
});
