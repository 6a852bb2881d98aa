// The host's end of the protocol, against an agent that may send anything.
import { PassThrough, Writable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Commands } from '../../dist/link/command.js';
import { costOf, FrameReader, header, KIND, MAX_DATA_BYTES, WINDOW_BYTES } from '../../dist/link/wire/frames.js';
import { ConnectionLost } from '../../dist/link/wire/reply.js';
import { MAX_CALLS, Wire } from '../../dist/link/wire/wire.js';
import { cuts, inChunks, SEEDED } from '../support/fuzzing.js';

const bytesOf = (...frames) =>
  Buffer.concat(frames.flatMap(({ kind, call, payload }) => [header(kind, call, payload.length), payload]));
const creditOf = (cost) => Buffer.concat([Buffer.of(KIND.data), header(0, 0, cost).subarray(0, 4)]);

const someBytes = (minLength, maxLength = 40) => fc.uint8Array({ minLength, maxLength }).map(Buffer.from);
const frameOf = (kinds, payload) => fc.record({ kind: fc.constantFrom(...kinds), call: fc.nat(3), payload });
const failure = fc.record({
  code: fc.oneof(fc.constantFrom('pids', 'stale'), fc.jsonValue()),
  message: fc.jsonValue(),
});
const json = fc
  .oneof(fc.jsonValue(), fc.record({ value: fc.jsonValue(), failure }, { requiredKeys: [] }))
  .map((value) => Buffer.from(JSON.stringify(value)));

const wellFormed = fc.oneof(
  frameOf([KIND.data, KIND.errors], someBytes(1)),
  frameOf([KIND.end], someBytes(0, 0)),
  frameOf([KIND.credit], someBytes(5, 5)),
  frameOf([KIND.note, KIND.result], fc.oneof(json, someBytes(1))),
);
const anything = fc
  .array(
    fc.oneof(
      { arbitrary: wellFormed.map((frame) => bytesOf(frame)), weight: 8 },
      frameOf([0, ...Object.values(KIND), 255], someBytes(0)).map((frame) => bytesOf(frame)),
      someBytes(1),
    ),
  )
  .map((pieces) => Buffer.concat(pieces));

/** A wire to an agent that reads this many bytes, and then no more. */
function connect(readsBytes = Infinity) {
  let read = 0;
  const stdin = new Writable({
    write(chunk, _, done) {
      read += chunk.length;
      if (read <= readsBytes) done();
    },
  });
  const stdout = new PassThrough();
  // Not by way of `write`, so that what the host throws comes out here.
  const say = (bytes) => stdout.emit('data', bytes);
  return { wire: new Wire({ stdin, stdout, kill() {} }), stdin, stdout, say };
}

function framesIn(bytes, sizes) {
  const [reader, frames] = [new FrameReader(), []];
  try {
    for (const chunk of inChunks(bytes, sizes)) for (const frame of reader.read(chunk)) frames.push(frame);
  } catch (error) {
    frames.push(error.message);
  }
  return frames;
}

describe('the frame reader', () => {
  test('gives back frames exactly, however they are cut, and though their bytes imitate a frame', () => {
    const imitation = frameOf(
      [KIND.data],
      wellFormed.map((frame) => bytesOf(frame)),
    );
    const property = fc.property(fc.array(fc.oneof(wellFormed, imitation)), cuts, (frames, sizes) => {
      expect(framesIn(bytesOf(...frames), sizes)).toEqual(frames);
    });
    fc.assert(property, SEEDED);
  });

  test("gives a large frame in parts that make up its bytes and its cost, and nothing of the next one's", () => {
    const sizes = fc.array(fc.oneof(fc.integer({ min: 300, max: 3000 }), fc.integer({ min: 1, max: 70_000 })), {
      minLength: 1,
    });
    const property = fc.property(fc.integer({ min: 1, max: MAX_DATA_BYTES }), sizes, (length, sizes) => {
      const payload = Buffer.alloc(length, `the bytes of ${length}`);
      const next = { kind: KIND.end, call: 1, payload: Buffer.alloc(0) };
      const frames = framesIn(bytesOf({ kind: KIND.data, call: 1, payload }, next), [...sizes, 5000]);
      const parts = frames.slice(0, -1).map((frame) => frame.payload);
      const cost = parts.reduce((sum, part) => sum + costOf(part), 0);
      expect([Buffer.concat(parts).equals(payload), cost, frames.at(-1)]).toEqual([true, costOf(payload), next]);
    });
    fc.assert(property, { ...SEEDED, numRuns: 200 });
  });

  test('reads any bytes the same way whole as in pieces', () => {
    const property = fc.property(anything, cuts, (bytes, sizes) => {
      expect(framesIn(bytes, sizes)).toEqual(framesIn(bytes, [Infinity]));
    });
    fc.assert(property, SEEDED);
  });

  test('refuses a frame of over a megabyte at its header', () => {
    const property = fc.property(fc.nat(255), fc.integer({ min: 2 ** 20 + 1, max: 2 ** 32 - 1 }), (kind, length) => {
      expect(framesIn(header(kind, 1, length), [Infinity])).toEqual([expect.stringContaining("can't have")]);
    });
    fc.assert(property, SEEDED);
  });
});

describe('whatever an agent sends,', () => {
  test('nothing throws, and each call and write settles when the connection ends', async () => {
    const property = fc.asyncProperty(anything, cuts, async (bytes, sizes) => {
      const { wire, stdout, say } = connect(0);
      const fail = () => JSON.parse('');
      const listeners = [{}, { output: () => new Promise(() => {}) }, { output: fail, note: fail, endOfOutput: fail }];
      const calls = listeners.map((listener) => wire.open('run', {}, 0, listener));
      const writes = calls.map((call) => call.write(Buffer.of(1)));
      for (const chunk of inChunks(bytes, sizes)) say(chunk);
      stdout.end();
      await Promise.all([wire.ended, ...writes]);
      for (const { value, reason } of await Promise.allSettled(calls.map(({ result }) => result)))
        expect(reason instanceof Error || Object.getPrototypeOf(value) === Object.prototype).toBe(true);
    });
    await fc.assert(property, SEEDED);
  });

  test("a call takes no other call's output or result, and nothing after its own result", async () => {
    const property = fc.asyncProperty(fc.array(wellFormed), async (frames) => {
      const [{ wire, say }, heard] = [connect(), []];
      const { result } = wire.open('run', {}, 0, { output: (bytes) => heard.push(bytes) });
      wire.open('run', {}, 0);
      say(bytesOf(...frames));
      wire.destroy();
      const own = frames.filter(({ call }) => call === 1);
      const end = own.findIndex(({ kind }) => kind === KIND.result);
      const output = own.slice(0, end < 0 ? Infinity : end).filter(({ kind }) => kind === KIND.data);
      expect(heard).toEqual(output.map(({ payload }) => payload));
      expect((await result.catch((error) => error)) instanceof ConnectionLost).toBe(end < 0);
    });
    await fc.assert(property, SEEDED);
  });

  test('a command that has begun is lost, and never refused, so nothing runs it again', async () => {
    const frame = (kind, message) => ({ kind, call: 1, payload: Buffer.from(JSON.stringify(message)) });
    for (const code of ['failed', 'pids', 'stale']) {
      const { wire, say } = connect();
      const line = { begin: async (name, request, listener) => wire.open(name, request, 0, listener) };
      const [request, { signal }] = [{ command: 'deploy', start: '/' }, new AbortController()];
      const ending = new Commands(line, 0).run({ request, output: {}, timeoutMs: 60_000, signal, calledAt: 0 });
      await nextTurn();
      say(bytesOf(frame(KIND.note, { cwd: '/app' }), frame(KIND.result, { failure: { code } })));
      expect(await ending).toMatchObject({ outcome: 'lost', endCwd: '/app' });
    }
  });

  test('the host keeps only so many calls that it never answers, and stays connected', () => {
    const { wire } = connect();
    for (let calls = 1; calls < MAX_CALLS; calls++) wire.open('knock', {}, 0);
    expect([wire.open('knock', {}, 0).isOver, wire.open('knock', {}, 0).isOver]).toEqual([false, true]);
    expect(wire.isOpen).toBe(true);
  });

  const size = fc.oneof(fc.integer({ min: 1, max: 2000 }), fc.integer({ min: 1, max: MAX_DATA_BYTES }));
  const FEWER = { ...SEEDED, numRuns: 30 };

  test.each([
    ['its reader has stopped', Infinity, () => new Promise(() => {})],
    ['it reads none of its credit', 0, () => {}],
  ])('it is hung up on within a few windows of output once %s', (_, readsBytes, output) => {
    const property = fc.property(size, fc.constantFrom(KIND.data, KIND.errors), (length, kind) => {
      const { wire, say } = connect(readsBytes);
      wire.open('run', {}, 0, { output, errors: output });
      const frame = bytesOf({ kind, call: 1, payload: Buffer.alloc(length) });
      for (let sent = 0; sent <= 4 * WINDOW_BYTES; sent += Math.max(length, 1024)) say(frame);
      expect(wire.isOpen).toBe(false);
    });
    fc.assert(property, FEWER);
  });

  test('credit alone makes the host hold no more than a frame of input', async () => {
    const input = Buffer.alloc(16 * WINDOW_BYTES);
    const grant = fc.oneof(fc.constant(MAX_DATA_BYTES), fc.nat(2 ** 32 - 1), size);
    const property = fc.asyncProperty(fc.nat(8), fc.array(grant, { minLength: 1 }), async (framesRead, grants) => {
      const { wire, stdin, say } = connect(framesRead * MAX_DATA_BYTES + 1000);
      const writing = wire.open('run', {}, 0).write(input);
      for (let n = 0; n < 20; n++) {
        await nextTurn();
        say(bytesOf({ kind: KIND.credit, call: 1, payload: creditOf(grants[n % grants.length]) }));
      }
      expect(stdin.writableLength).toBeLessThan(MAX_DATA_BYTES + 100);
      wire.destroy();
      await writing;
    });
    await fc.assert(property, { ...SEEDED, numRuns: 200 });
  });
});
