import { PassThrough } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { engines, mainEngine, running, World } from '../support/world.js';

const HOG = 'dd if=/dev/zero of=/dev/null bs=200M count=1';
const SWARM = "sh -c 'while sleep 600 & do :; done'";

const warningsOf = (world) => world.eventsOf('warning').map(({ reason }) => reason);

describe.each(engines)('on $name', (engine) => {
  test('a result names the limit that was hit, however the command ends, and a warning names the option', async () => {
    const world = new World(engine);
    // Podman's monitor notes an OOM kill in a file in its working directory.
    const backend = world.backend({ binary: world.faultyBinary('cd "$dir"') });
    const box = world.box({ memoryMb: 64, pids: 48, tmpMb: 1, image: engine.images.ash }, { backend });
    const neighbour = await world.supervisor().sandbox('neighbour').spawn('sleep 600');
    const cases = [
      [HOG, { exitCode: 137, limit: 'memory' }, 'memoryMb'],
      [`${HOG}; true`, { exitCode: 0, limit: 'memory' }, 'memoryMb'],
      [`${HOG}; sleep 600`, { outcome: 'timeout', limit: 'memory' }, 'memoryMb'],
      [`${SWARM}; while :; do :; done`, { outcome: 'timeout', limit: 'pids' }, 'pids'],
      ['cat /dev/zero >/tmp/full; true', { exitCode: 0, limit: 'disk' }, 'tmpMb'],
      ['echo more >/tmp/other', { exitCode: 1, limit: 'disk' }, 'tmpMb'],
      ['echo unharmed', { exitCode: 0, limit: null }],
      ['rm /tmp/full; echo "Out of memory; No space left on device; Cannot fork"; kill -9 $$', { limit: null }],
    ];
    for (const [command, expected, option] of cases) {
      world.events.length = 0;
      const timeoutMs = expected.outcome === 'timeout' ? 2000 : 60_000;
      expect(await box.exec(command, { timeoutMs }), command).toMatchObject(expected);
      expect(warningsOf(world), command).toEqual(option ? [expect.stringContaining(option)] : []);
    }
    expect(await neighbour.status()).toMatchObject({ state: 'running' });
  });
});

test('a command behind eight that wait on a stream gives a warning, can be aborted, and is told its wait', async () => {
  const world = new World(mainEngine);
  const box = world.box();
  const streams = Array.from({ length: 8 }, () => new PassThrough());
  const readers = await Promise.all(streams.map((stdin) => running(box, 'cat', { stdin })));
  const controller = new AbortController();
  const aborted = box.exec('touch /tmp/never', { signal: controller.signal });
  const patient = box.exec('test ! -e /tmp/never', { timeoutMs: 900 });
  await expect.poll(() => warningsOf(world)).toEqual([expect.stringMatching(/waiting.*8.*signal/)]);

  controller.abort();
  expect(await aborted).toMatchObject({ outcome: 'interrupted', queuedMs: expect.toSatisfy((ms) => ms > 900) });
  for (const stream of streams) stream.end();
  const { exitCode, queuedMs, durationMs } = await patient;
  expect([exitCode, queuedMs > 900, queuedMs < durationMs]).toEqual([0, true, true]);
  for (const { result } of readers) expect((await result).exitCode).toBe(0);
  expect(warningsOf(world)).toHaveLength(1);
});
