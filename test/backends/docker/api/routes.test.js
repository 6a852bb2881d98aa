// What each route does by its own means, and the conformance suite does not ask of every backend.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { NEVER } from '../../../../dist/util/abort.js';
import { servePodman } from '../../../../fixtures/engines/api.js';
import { clientsOf } from '../../../support/engine-api.js';
import { printed } from '../../../support/inside.js';
import { withoutDoor } from '../../../support/retention.js';
import { engineNamed, failureOf, World } from '../../../support/world.js';

describe.each([
  ['docker', 'API'],
  ['docker', 'CLI'],
  ['docker-20', 'API'],
  ['podman', 'API'],
  ['podman', 'CLI'],
  ['podman-distro', 'API'],
])('on %s by %s', (id, route) => {
  const engine = engineNamed(id);
  const cleanups = [];
  let [world, backend, box, container] = [];

  beforeAll(async () => {
    world = new World(engine, (cleanup) => cleanups.unshift(cleanup));
    const socket = engine.name === 'podman' && route === 'API' ? join(world.dir, 'podman.sock') : undefined;
    if (socket) cleanups.splice(1, 0, await servePodman(engine, socket));
    backend = world.backend(route === 'CLI' ? { binary: engine.binary } : { socket });
    box = world.box({}, { backend: withoutDoor(backend) });
    await printed(box, 'true');
    container = await backend.find(world.containers()[0].name, NEVER);
  });
  afterAll(async () => {
    for (const cleanup of cleanups) await cleanup();
  });

  test('a held sandbox with no door costs a client process only by the CLI', () => {
    expect(clientsOf(container.name).length > 0).toBe(route === 'CLI');
  });

  test('output goes on after the end of input, byte for byte', async () => {
    const data = randomBytes(3_000_000);
    const stream = await backend.exec(container.name, 'cat; echo after >&2');
    stream.stdin.end(data);
    const [stdout, stderr] = await Promise.all([buffer(stream.stdout), text(stream.stderr), stream.closed]);
    expect([stdout.equals(data), stderr]).toEqual([true, expect.stringMatching(/^after$/m)]);
  });

  test("the engine's detach keys are data", async () => {
    const stream = await backend.exec(container.name, 'cat');
    for (const key of ['a', '\x10', '\x11']) {
      stream.stdin.write(key);
      expect(String(await once(stream.stdout, 'data'))).toBe(key);
    }
    stream.kill();
  });

  test('output that is not read holds the process back', async () => {
    const stream = await backend.exec(container.name, 'head -c 30000000 /dev/zero; touch /tmp/printed');
    await once(stream.stdout, 'readable');
    await sleep(1000);
    expect(await printed(box, 'ls /tmp')).not.toContain('printed');
    expect((await buffer(stream.stdout)).length).toBe(30_000_000);
  });

  test('a killed stream is an end of input', async () => {
    const stream = await backend.exec(container.name, 'echo up; cat; touch /tmp/ended');
    await once(stream.stdout, 'data');
    stream.kill();
    await stream.closed;
    await expect.poll(() => printed(box, 'ls /tmp')).toContain('ended');
  });

  test('a missing container shows as output, and a missing or misnamed image as such', async () => {
    expect(await text((await backend.exec('no-such', 'true')).stderr)).toMatch(/no such container/i);
    for (const image of ['localhost/no/such:1', 'localhost/No/Such']) {
      const failure = await failureOf(
        world.supervisor({ backend }).sandbox('k', { image, pull: 'never' }).exec('true'),
      );
      expect(failure).toMatchObject({ code: 'IMAGE_UNAVAILABLE' });
    }
  });

  test('a paused container is thawed', async () => {
    world.cli('pause', container.id);
    expect(await backend.resume(await backend.find(container.id, NEVER), NEVER)).toBe(true);
    expect(world.states()).toEqual(['running']);
  });

  test('a rename is done, or finds the name taken, or the container gone', async () => {
    const label = `--label=sandkeeper.profile=${world.profile}`;
    const other = await backend.find(world.cli('create', label, engine.images.bash, 'true'), NEVER);
    expect(await backend.spares.rename(other, container.name, NEVER)).toBe('conflict');
    expect(await backend.spares.rename(other, world.profile, NEVER)).toBe('renamed');
    expect(world.containers().map(({ name }) => name)).toContain(world.profile);
    expect(await backend.remove([other], false, NEVER)).toEqual(new Map());
    expect(await backend.spares.rename(other, 'any', NEVER)).toBe('gone');
    expect(await backend.resume({ ...other, state: 'stopped' }, NEVER)).toBe(false);
  });
});
