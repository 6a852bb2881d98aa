import { randomBytes } from 'node:crypto';
import { readdirSync, rmSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { local } from '../../dist/index.js';
import { Line } from '../../dist/link/line.js';
import { Unreachable } from '../../dist/link/not-begun.js';
import { printed } from '../support/inside.js';
import { killHost, withoutDoor } from '../support/retention.js';
import { engineNamed, engines, mainEngine, World } from '../support/world.js';

const MB = 1024 * 1024;
const { signal } = new AbortController();

describe.each([
  { route: 'the door', backendOf: (world) => world.backend() },
  { route: "Docker's API", backendOf: (world) => withoutDoor(world.backend()) },
  { route: "Docker's client", backendOf: (world) => withoutDoor(world.backend({ binary: mainEngine.binary })) },
  { route: 'Podman', engine: engineNamed('podman'), backendOf: (world) => withoutDoor(world.backend()) },
  { route: 'local', sandbox: { image: undefined }, backendOf: ({ dir }) => local({ directory: join(dir, 'local') }) },
])('the agent, through $route,', ({ engine = mainEngine, backendOf, sandbox }) => {
  const endings = [];
  let box, exec;

  beforeAll(async () => {
    const world = new World(engine, (ending) => endings.unshift(ending));
    const backend = backendOf(world);
    box = world.box({ ...sandbox, lifetime: 'session' }, { backend });
    await box.exec('true');
    const [{ name }] = await backend.list({ 'sandkeeper.profile': world.profile }, signal);
    exec = (script) => backend.exec(name, script);
  });
  afterAll(async () => {
    for (const ending of endings) await ending();
  });

  test('carries any bytes both ways, and the end of stdin', async () => {
    const sent = randomBytes(5 * MB);
    const { stdin, stdout, stderr } = await box.start('cat; echo end >&2');
    stdin.end(sent);
    const [echoed, said] = await Promise.all([buffer(stdout), text(stderr)]);
    expect([echoed.equals(sent), said]).toEqual([true, 'end\n']);
  });

  test('keeps the output of a program that has ended for a late reader', async () => {
    const sizes = [0, 1, 100_000, 200_000, 300_000];
    const processes = await Promise.all(sizes.map((size) => box.start(`head -c ${size} /dev/zero`)));
    await Promise.all(processes.map(({ exited }) => exited));
    expect(await Promise.all(processes.map(async ({ stdout }) => (await buffer(stdout)).length))).toEqual(sizes);
  });

  test('holds back a writer whose reader has stopped, and no other call', async () => {
    const process = await box.start('cat');
    let taken = 0;
    const write = () => new Promise((resolve) => process.stdin.write(Buffer.alloc(MB), () => resolve(++taken)));
    while (taken < 64 && (await Promise.race([write(), sleep(500)])));
    expect(taken).toBeLessThan(32);
    expect(await printed(box, 'echo free')).toBe('free');
    await process.kill();
  });

  test('answers though the engine prints something first', async () => {
    const line = new Line({ exec: (script) => exec(`echo warning; echo warning >&2\n${script}`), container: '' });
    endings.unshift(() => line.destroy());
    expect(await line.connect(signal)).toMatchObject({ container: expect.stringMatching(/^1\.[0-9a-f]{16}$/) });
  });

  test('refuses a host that takes it for another container of the same name', async () => {
    await expect(new Line({ exec, container: 'another' }).connect(signal)).rejects.toThrow(Unreachable);
  });
});

const doorsOf = ({ stateDir }) =>
  readdirSync(join(stateDir, 'doors'))
    .filter((name) => !name.startsWith('sandkeeper.'))
    .map((name) => join(stateDir, 'doors', name));

describe.each(engines)('the door, on $name,', (engine) => {
  test("needs no exec, can't be written by the sandbox, and goes with its container", async () => {
    const world = new World(engine);
    await world.box().exec('true');
    const backend = { ...world.backend(), exec: () => new Promise(() => {}) };
    const box = world.box({}, { backend });
    const tampering =
      'cd /dev/.sandkeeper-host && ! touch new && ! rm sandkeeper.* && ! ln -s /etc link && ! chmod 0 sandkeeper.*';
    expect(await box.exec(tampering)).toMatchObject({ exitCode: 0 });
    const kinds = (door) => readdirSync(door).map((name) => name.replace(/\..*/, ''));
    expect(doorsOf(world).map(kinds)).toEqual([['gate', 'raised', 'resolv', 'sandkeeper']]);
    await box.stop();
    expect(doorsOf(world)).toEqual([]);
  });

  test('is made again if it is deleted while its sandbox runs or sleeps', async () => {
    const world = new World(engine);
    const box = world.box({}, { retention: { sleepMs: 0 } });
    await box.exec('echo installed >/installed');
    rmSync(join(world.stateDir, 'doors'), { recursive: true });
    const other = world.box({}, { retention: { sleepMs: 0 } });
    expect(await printed(other, 'cat /installed')).toBe('installed');
    await Promise.all([box.release(), other.release()]);
    await expect.poll(() => world.states(), { interval: 500 }).toEqual(['exited']);
    expect(await box.exec('cat /installed')).toMatchObject({ stdout: 'installed\n', recreated: false });
  });
});

test("a sweep removes the door of a killed host's container, and no other", async () => {
  const world = new World(mainEngine);
  await world.box().exec('true');
  const kept = doorsOf(world);
  const host = world.host(
    `await supervisor.sandbox('brief', { lifetime: 'session' }).exec('true'); say('up'); await heard();`,
  );
  await host.hears('up');
  await killHost(host);
  await expect.poll(() => world.containers().length, { interval: 500 }).toBe(1);
  expect(doorsOf(world)).toHaveLength(2);
  for (const door of doorsOf(world)) utimesSync(door, 0, 0);
  await world.supervisor().reap();
  expect(doorsOf(world)).toEqual(kept);
});

test("root never runs the agent that a sandbox's own user could have changed", async () => {
  const world = new World(mainEngine);
  const box = world.box({ user: '1234:1234', workspace: 'memory' }, { backend: withoutDoor(world.backend()) });
  const planting = `cd /dev/.sandkeeper; agent=$(echo sandkeeper.*); mv "$agent" real
    printf '#!/bin/sh\\nid -u >>/dev/shm/ran; exec /dev/.sandkeeper/real "$@"\\n' >"$agent"; chmod 755 "$agent"`;
  await printed(box, planting);
  world.cli('exec', '--user=0', world.containers()[0].id, 'chmod', '700', '/root');
  const again = world.box({ user: '1234:1234', workspace: 'memory' }, { backend: withoutDoor(world.backend()) });
  expect(
    await printed(again, 'touch /root/opened; sort -u /dev/shm/ran; ls /dev/.sandkeeper | grep -c arriving; true'),
  ).toBe('1234\n0');
});
