import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { engines, failureOf, running, World } from '../../support/world.js';

describe.each(engines)('on $name', (engine) => {
  test('8 processes released together get one container and run one sweep, in 10 rounds of 10', {
    timeout: 600_000,
  }, async () => {
    const world = new World(engine);
    // Each round has a new state directory, so they race to create that too.
    const body = `for (let round = 0; round < 10; round++) {
        let sweeps = 0;
        const stateDir = '${world.stateDir}' + round;
        const racer = makeSupervisor({ stateDir, reaper: {}, shutdownMs: 120000, onEvent: ({ type }) => type === 'sweep' && sweeps++ });
        say('ready ' + round);
        await heard();
        const { stdout } = await racer.sandbox('key').exec('hostname');
        await racer.close();
        say({ round, stdout, sweeps });
      }
      say('ready 10');`;
    const hosts = Array.from({ length: 8 }, () => world.host(body));
    const allReady = (round) => Promise.all(hosts.map((host) => host.hears(`ready ${round}`)));
    await allReady(0);
    for (let round = 0; round < 10; round++) {
      for (const host of hosts) host.tell();
      await allReady(round + 1);
      const reports = hosts.map(({ said }) => said.find((line) => line.round === round));
      const containers = world.containers();
      expect(containers).toHaveLength(round + 1);
      expect(new Set(reports.map(({ stdout }) => stdout)).size).toBe(1);
      expect(reports.reduce((sum, { sweeps }) => sum + sweeps, 0)).toBe(1);
    }
  });

  test('keys that look alike, or like paths and flags, each get a container and a folder of their own', async () => {
    const world = new World(engine);
    const supervisor = world.supervisor();
    const keys = [
      'a/b',
      'a:b',
      'A:b',
      '张三',
      '李四',
      '../../x',
      '--rm',
      ',"\n\0',
      '\ud800',
      '\ud801',
      'k'.repeat(1024),
      'plain-1.x',
    ];
    await Promise.all(keys.map((key, n) => supervisor.sandbox(key).exec(`touch ${n}`)));
    const folders = world.stored('data').map((folder) => readdirSync(join(folder, 'workspace')).join());
    expect(folders.sort((a, b) => a - b)).toEqual(keys.map((_, n) => String(n)));
    expect(readdirSync(world.dir)).toEqual(['state']);
    const labelled = world.containers().filter(({ labels }) => labels['sandkeeper.managed'] === '1');
    expect(new Set(labelled.map(({ key }) => key)).size).toBe(keys.length);
    expect(labelled.map(({ key }) => key)).toContain('plain-1.x');
    expect((await supervisor.list()).map(({ key }) => key).sort()).toEqual(keys.toSorted());
    for (const key of ['', 'k'.repeat(1025), '张'.repeat(342), 42])
      expect(() => supervisor.sandbox(key)).toThrow(/key must be/);
  });

  test('two installs with one profile name are separate, even if one is a copy of the other', async () => {
    const world = new World(engine);
    const first = world.box();
    await first.exec('touch /only-here');
    await first.release();
    const copy = join(world.dir, 'copy');
    cpSync(world.stateDir, copy, { recursive: true, filter: (path) => !path.endsWith('owners') });
    for (const stateDir of [join(world.dir, 'other'), copy]) {
      const box = world.box({}, { stateDir });
      expect((await box.exec('test -e /only-here')).exitCode).toBe(1);
      await box.reset();
    }
    expect(await first.exec('test -e /only-here')).toMatchObject({ exitCode: 0, recreated: false });
  });

  test('one holder letting go leaves the container to the others', async () => {
    const world = new World(engine);
    const [leaving, staying] = [world.supervisor(), world.box()];
    await leaving.sandbox('key').exec('true');
    const { result } = await running(staying, 'until [ -e finish ]; do sleep 0.05; done');
    expect((await leaving.sandbox('key').release()).container).toBe('kept');
    await leaving.close();
    await staying.exec('touch finish');
    expect((await result).exitCode).toBe(0);
    expect(world.events.map(({ type }) => type)).toEqual(['created', 'attached', 'released']);
  });

  test('a stopped container is started again, with its files', async () => {
    const world = new World(engine);
    const first = world.box();
    await first.exec('touch /installed');
    await first.release();
    const [{ id }] = world.containers();
    world.cli('stop', '--time=0', id);
    expect(await world.box().exec('test -e /installed')).toMatchObject({ exitCode: 0, recreated: false });
    expect(world.containers()).toMatchObject([{ id, state: 'running' }]);
  });

  test('a create that fails is rolled back, and takes nothing that was there before', async () => {
    const world = new World(engine);
    await world.box().writeFile('file', 'earlier');
    await world.box().stop();
    await world.supervisor().sandbox('bystander').exec('true');
    // The engine accepts the container, and then can't start it.
    const supervisor = world.supervisor({ backend: world.backend({ extraArgs: ['--workdir=/bin/sh/x'] }) });
    for (const key of ['key', 'new'])
      expect((await failureOf(supervisor.sandbox(key).exec('true'))).code).toBe('CREATE_FAILED');
    expect(world.containers().map(({ key }) => key)).toEqual(['bystander']);
    expect(world.stored('data')).toHaveLength(2);
    expect(String(await world.box().readFile('file'))).toBe('earlier');
  });

  test('there is no I/O before first use, and with the reaper off the engine is never listed', async () => {
    const world = new World(engine);
    const log = join(world.dir, 'calls');
    const backend = world.backend({ binary: world.faultyBinary('echo "$1" >>"$dir/calls"') });
    world.supervisor({ backend, reaper: {} }).sandbox('key');
    const supervisor = world.supervisor({ backend });
    const box = supervisor.sandbox('key');
    await new Promise((resolve) => setImmediate(resolve));
    expect([existsSync(log), existsSync(world.stateDir)]).toEqual([false, false]);
    await box.exec('true');
    await supervisor.close();
    const calls = readFileSync(log, 'utf8').trim().split('\n');
    const acts = calls.filter((verb) => !['--version', 'version', 'info', 'image', 'container'].includes(verb));
    // An exec is tried only if the agent is slow to come to its door.
    expect(acts.join(' ')).toMatch(/^run( exec)?$/);
  });

  test('a sweep that hangs or fails neither delays nor fails a command', async () => {
    const world = new World(engine);
    const binary = world.faultyBinary(`if [ "$1" = ps ]; then
      until ls "$dir"/state/profiles/*/data/*/workspace/go >/dev/null 2>&1; do sleep 0.1; done
      exit 1
    fi`);
    const onEvent = (event) => {
      world.events.push(event);
      throw new Error('a listener that throws harms nothing');
    };
    const box = world.box({}, { backend: world.backend({ binary }), reaper: { intervalMs: 50 }, onEvent });
    for (const command of ['true', 'true', 'touch go']) expect((await box.exec(command)).exitCode).toBe(0);
    await expect
      .poll(() => world.eventsOf('warning'))
      .toMatchObject([{ reason: expect.stringContaining('could not sweep') }]);
    expect((await box.exec('sleep 0.5')).exitCode).toBe(0);
    expect(world.events.map(({ type }) => type)).toEqual(['created', 'warning']);
  });
});
