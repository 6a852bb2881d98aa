import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { local } from '../../dist/index.js';
import { Unreachable } from '../../dist/link/not-begun.js';
import { ChannelPool } from '../../dist/shell/pool.js';
import { engineNamed, mainEngine, World } from '../support/world.js';

const MB = 1024 * 1024;
const { signal } = new AbortController();

describe.each([
  { route: "Docker's API", backendOf: (world) => world.backend() },
  { route: "Docker's client", backendOf: (world) => world.backend({ binary: mainEngine.binary }) },
  { route: 'Podman', engine: engineNamed('podman'), backendOf: (world) => world.backend() },
  { route: 'local', sandbox: { image: undefined }, backendOf: ({ dir }) => local({ directory: join(dir, 'local') }) },
])('a side stream over $route', ({ engine = mainEngine, backendOf, sandbox }) => {
  const endings = [];
  let options, pool;
  const open = (program) => pool.openSideStream({ program }, signal);

  beforeAll(async () => {
    const world = new World(engine, (ending) => endings.unshift(ending));
    const backend = backendOf(world);
    await world.box({ ...sandbox, lifetime: 'session' }, { backend }).exec('true');
    const [{ name }] = await backend.list({ 'sandkeeper.profile': world.profile }, signal);
    options = { backend, name, container: '', grace: 2, pids: 256, onStall: () => {} };
    pool = new ChannelPool(options);
  });
  afterAll(async () => {
    pool?.destroy();
    for (const ending of endings) await ending();
  });

  test('carries any bytes both ways, and the end of stdin', async () => {
    const sent = randomBytes(2 * MB);
    const { stdin, stdout, stderr } = await open("cat; cat >&2 <<'E'\n#end\nE");
    stdin.end(sent);
    const [echoed, said] = await Promise.all([buffer(stdout), text(stderr)]);
    expect([echoed.equals(sent), said]).toEqual([true, '#end\n']);
  });

  test('keeps the output of a program that has ended for a late reader', async () => {
    const sizes = [0, 1, 100_000, 200_000, 300_000];
    const streams = await Promise.all(sizes.map((size) => open(`head -c ${size} /dev/zero`)));
    await sleep(2500);
    expect(await Promise.all(streams.map(async ({ stdout }) => (await buffer(stdout)).length))).toEqual(sizes);
  });

  test('begins even if the engine brings stderr later than a flood of stdout', async () => {
    const delayed = (script) => `{ { ${script}; } 2>&1 >&3 | { sleep 0.5; cat >&2; }; } 3>&1`;
    const backend = { exec: (name, script) => options.backend.exec(name, delayed(script)) };
    const slow = new ChannelPool({ ...options, backend });
    endings.unshift(() => slow.destroy());
    const { stdout } = await slow.openSideStream({ program: `head -c ${4 * MB} /dev/zero` }, signal);
    expect((await buffer(stdout)).length).toBe(4 * MB);
  });

  test('holds back a writer whose reader has stopped, and ends with its pool', async () => {
    const { stdin, stdout, closed } = await open('exec cat');
    let taken = 0;
    const write = () => new Promise((resolve) => stdin.write(Buffer.alloc(MB), () => resolve(++taken)));
    while (taken < 64 && (await Promise.race([write(), sleep(500)])));
    expect(taken).toBeLessThan(32);
    const outputClosed = once(stdout, 'close');
    pool.destroy();
    await Promise.all([closed, outputClosed]);
  });

  test('does not begin in another container of the same name', async () => {
    pool = new ChannelPool({ ...options, container: 'another' });
    await expect(open('true')).rejects.toThrow(Unreachable);
  });
});
