import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { keepingAlive } from '../../../dist/util/timing.js';
import { limitsInside, printed } from '../../support/inside.js';
import { engineNamed, engines, enginesNamed, mainEngine, World } from '../../support/world.js';

const { signal } = new AbortController();

/** `resize` is given the container as the engine shows it at that moment, as a supervisor would. */
async function sandbox(engine, options, backendOptions) {
  const world = new World(engine);
  const backend = world.backend(backendOptions?.(world));
  const box = world.box(options, { backend });
  await box.exec('echo installed >/installed');
  const [{ name }] = world.containers();
  const find = () => keepingAlive(backend.find(name, signal));
  const resize = async (limits, container, by = backend) =>
    keepingAlive(by.resize(container ?? (await find()), limits, signal));
  return { world, box, name, find, resize };
}

const logging = (world) => ({ binary: world.faultyBinary('echo "$1" >>"$dir/calls"') });

describe.each(enginesNamed('docker', 'docker-20', 'podman', 'podman-distro'))('$id', (engine) => {
  const isOld = engine.id === 'podman-distro';

  test('limits are set, raised, lowered and lifted, and the container keeps them or is given them again', async () => {
    const { world, box, name, find, resize } = await sandbox(engine, {}, logging);
    const calls = () => readFileSync(join(world.dir, 'calls'), 'utf8');
    const steps = [
      { cpus: 0.5, memoryMb: 200, pids: 100 },
      { cpus: 0.29, memoryMb: 400, pids: 300 },
      { cpus: 0, memoryMb: 0, pids: 0 },
      { cpus: 0.75, memoryMb: 100, pids: 200 },
    ].map((limits) => ({ ...limits, ...(isOld && { pids: 2048 }) }));
    for (const limits of steps) {
      expect(await resize(limits)).toBe('applied');
      expect(await limitsInside(box)).toEqual({ ...limits, swapMb: 0 });
      const [container, before] = [await find(), calls()];
      expect(await resize(limits, container)).toBe('applied');
      expect(calls()).toBe(before);
    }
    world.cli('restart', engine.name === 'docker' ? '-t0' : '--time=0', name);
    expect(await resize(steps.at(-1))).toBe('applied');
    expect(await printed(world.supervisor().attach('key'), 'cat /installed')).toBe('installed');
    expect(await limitsInside(world.supervisor().attach('key'))).toMatchObject(steps.at(-1));
  });

  test('a container whose memory limit was lifted starts again', async () => {
    const { world, name, find, resize } = await sandbox(engine, { memoryMb: 100 });
    expect(await resize({ memoryMb: 0 })).toBe('applied');
    world.cli('restart', engine.name === 'docker' ? '-t0' : '--time=0', name);
    expect((await find()).state).toBe('running');
  });
});

test.each(engines)(
  'on $id, a limit below present use waits and kills nothing, and the others apply',
  async (engine) => {
    const { box, resize } = await sandbox(engine, { memoryMb: 300 });
    await printed(box, 'head -c 50000000 /dev/zero >/dev/shm/held');
    const job = await box.spawn('for n in $(seq 20); do sleep 600 & done; echo up; wait');
    await expect.poll(async () => (await job.logs()).output).toBe('up\n');
    expect(await resize({ memoryMb: 40, cpus: 0.5 })).toMatchObject({ later: /uses [\d.]+ MiB of memory.* 40\.$/ });
    expect(await resize({ pids: 20 })).toMatchObject({ later: /runs \d+ processes/ });
    expect(await limitsInside(box)).toMatchObject({ memoryMb: 300, cpus: 0.5, pids: 2048 });
    expect(await job.status()).toMatchObject({ state: 'running' });
    await printed(box, 'rm /dev/shm/held');
    expect(await resize({ memoryMb: 60 })).toBe('applied');
  },
);

test('a link that was open before a memory limit was set reports a kill at that limit', async () => {
  const { box, resize } = await sandbox(mainEngine, {});
  expect(await resize({ memoryMb: 64 })).toBe('applied');
  expect(await box.exec('head -c 300000000 /dev/zero | sort')).toMatchObject({ limit: 'memory', recreated: false });
});

test('a container that the caller still holds is not taken to have its former limits', async () => {
  const { box, find, resize } = await sandbox(mainEngine, { memoryMb: 100 });
  const container = await find();
  for (const memoryMb of [200, 100]) await resize({ memoryMb }, container);
  expect(await limitsInside(box)).toMatchObject({ memoryMb: 100 });
});

test('a limit in extraArgs is never lifted, by a backend that has them or by one that does not', async () => {
  const { world, box, resize } = await sandbox(mainEngine, {}, () => ({ extraArgs: ['-m', '100m'] }));
  expect(await resize({ memoryMb: 0, cpus: 0.5 })).toBe('applied');
  expect(await resize({ memoryMb: 0 }, undefined, world.backend())).toBe('unsupported');
  expect(await limitsInside(box)).toMatchObject({ memoryMb: 100, cpus: 0.5 });
});

test('gVisor, and Podman 4.3 for pids, say that they cannot, and change nothing', async () => {
  const gvisor = await sandbox(engineNamed('docker'), {}, () => ({ extraArgs: ['--runtime=runsc'] }));
  expect(await gvisor.resize({ memoryMb: 500 })).toBe('unsupported');
  const { box, resize } = await sandbox(engineNamed('podman-distro'), {});
  expect(await resize({ pids: 100, memoryMb: 500 })).toBe('unsupported');
  expect(await limitsInside(box)).toMatchObject({ memoryMb: Math.floor(totalmem() / 2 ** 21), pids: 2048 });
});

test.each(enginesNamed('docker-rootless', 'podman-rootless'))(
  'on $id with no cgroups, only a limit that is already reported as unenforced can change',
  async (engine) => {
    const body = `await supervisor.sandbox('key').exec('true');
      const [own, { signal }, alive] = [backend({ binary: '${engine.binary}' }), new AbortController(), setInterval(() => {}, 1000)];
      const container = await own.find((await supervisor.list())[0].container, signal);
      const all = [{ memoryMb: 200, pids: 100, cpus: 0 }, { cpus: 0.5 }].map((limits) => own.resize(container, limits, signal));
      return Promise.all(all).finally(() => clearInterval(alive));`;
    expect(await new World(engine).inHost(body, { sandbox: { memoryMb: 100 } })).toEqual(['applied', 'unsupported']);
  },
);

test('on Podman 4.3, which forgets an update, a sandbox that a visitor wakes has its latest limits', async () => {
  const world = new World(engineNamed('podman-distro'));
  for (const memoryMb of [400, 200]) {
    const box = world.box({ memoryMb });
    await box.exec('touch /installed');
    await box.release();
  }
  const [{ id }] = world.containers();
  for (const visit of [() => world.supervisor().attach('key'), () => world.box({}, { startFrom: 'record' })]) {
    world.cli('stop', '--time=0', id);
    const box = visit();
    expect(await limitsInside(box)).toMatchObject({ memoryMb: 200 });
    await box.release();
  }
  expect(world.containers()).toMatchObject([{ id }]);
});
