import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { importImage } from '../../../fixtures/images/images.js';
import { holdingHost, killHost, leaveSandbox } from '../../support/retention.js';
import { engines, failureOf, World } from '../../support/world.js';

describe.each(engines)('on $name', (engine) => {
  const stateOf = (world, key) => world.containers().find((container) => container.key === key)?.state;

  test("a SIGKILLed host's turn and session containers remove themselves, busy or not", async () => {
    const world = new World(engine);
    const host = world.host(`
      const session = supervisor.sandbox('session', { lifetime: 'session' });
      await session.spawn('sleep 1000');
      await session.exec('setsid sleep 1000 &');
      await supervisor.sandbox('no-sleep', { lifetime: 'session', image: '${engine.images.dash}' }).exec('rm /bin/sleep');
      const turn = supervisor.sandbox('turn', { lifetime: 'turn', image: '${engine.images.ash}' });
      await turn.exec('echo; sleep 1000', { onStdout: () => say('busy') });`);
    await host.hears('busy');
    expect(world.states()).toEqual(['running', 'running', 'running']);
    await killHost(host);
    await expect.poll(() => world.containers(), { interval: 500 }).toEqual([]);
  });

  test("a session container is gone within 5 s of its host's SIGKILL", async () => {
    const world = new World(engine);
    const host = world.host(
      `const box = supervisor.sandbox('key');
       await box.spawn('sleep 1000');
       await box.exec('trap "" TERM; echo; sleep 1000', { onStdout: () => say('busy') });`,
      { sandbox: { lifetime: 'session' } },
    );
    await host.hears('busy');
    expect(world.states()).toEqual(['running']);
    await Promise.all([killHost(host), sleep(5000)]);
    expect(world.containers()).toEqual([]);
  });

  test("a SIGKILLed host's persistent container goes to sleep with no host running", async () => {
    const world = new World(engine);
    await killHost(await holdingHost(world, { retention: { sleepMs: 1000 } }));
    await expect.poll(() => world.states(), { interval: 500 }).toEqual(['exited']);
  });

  describe('after the agent and the host are both killed', () => {
    /** The host is stopped first, so that it can't start another agent. */
    async function killBoth(world, body, options) {
      const host = world.host(
        `const box = supervisor.sandbox('key');
         ${body}
         await box.exec('echo $PPID >/tmp/agent; echo; sleep 1000', { onStdout: () => say('busy') });`,
        { retention: { sleepMs: 1000 }, ...options },
      );
      await host.hears('busy');
      host.child.kill('SIGSTOP');
      world.cli('exec', world.containers()[0].id, 'sh', '-c', 'kill -9 $(cat /tmp/agent)');
      await killHost(host);
    }

    test.each([
      ['no entrypoint', []],
      ['an entrypoint', ['ENTRYPOINT ["env"]']],
    ])("the host's commands and processes end, and a sandbox with %s sleeps", async (_, changes) => {
      const world = new World(engine);
      const image = importImage(engine, `localhost/sandkeeper-orphans:${changes.length}`, { kind: 'bash', changes });
      await killBoth(world, `await box.start('sleep 1001');`, { sandbox: { image, entrypoint: 'image' } });
      await expect.poll(() => world.states(), { interval: 500 }).toEqual(['exited']);
    });

    test('a job goes on to its end, however much it prints', async () => {
      const world = new World(engine);
      const job = 'until [ -e /tmp/go ]; do sleep 0.1; done; head -c 3000000 /dev/zero && echo done >/workspace/end';
      await killBoth(world, `await box.spawn('${job}');`);
      world.cli('exec', world.containers()[0].id, 'touch', '/tmp/go');
      await expect.poll(() => world.states(), { interval: 500 }).toEqual(['exited']);
      expect((await world.box().exec('cat /workspace/end')).stdout).toBe('done\n');
    });
  });

  test.each(['bash', 'ash', 'dash'])(
    'a sleeping %s sandbox wakes with its files, programs and shell state',
    async (kind) => {
      const world = new World(engine);
      const box = world.box({ image: engine.images[kind] }, { retention: { sleepMs: 0 } });
      await box.exec('echo work >file; echo home >~/file; echo installed >/usr/bin/tool; export MARK=set; cd /etc');
      const [{ id }] = world.containers();
      await box.release();
      await expect.poll(() => world.states(), { interval: 500 }).toEqual(['exited']);

      const result = await box.exec('cat /workspace/file ~/file /usr/bin/tool; echo $MARK');
      expect(result).toMatchObject({ stdout: 'work\nhome\ninstalled\nset\n', cwd: '/etc', recreated: false });
      expect(world.containers()).toMatchObject([{ id, state: 'running' }]);
      expect(world.eventsOf('resumed')).toHaveLength(1);
    },
  );

  test('a holder, a job, a background process and a memory workspace each keep a sandbox awake', async () => {
    const world = new World(engine);
    const supervisor = world.supervisor({ retention: { sleepMs: 0 } });
    const [held, job, background] = ['held', 'job', 'background'].map((key) => supervisor.sandbox(key));
    const memory = supervisor.sandbox('memory', { workspace: 'memory' });
    const untilTold = 'until [ -e /tmp/end ]; do sleep 1; done';
    await Promise.all([held.exec(':'), job.spawn(untilTold), background.exec(`(${untilTold}) &`), memory.exec(':')]);
    // Another holder's leaving must not count as the last one's.
    await leaveSandbox(world, { key: 'held', retention: { sleepMs: 0 } });
    await Promise.all([job.release(), background.release(), memory.release()]);

    // The witness shows that enough time has passed: it is let go last, and waits longer.
    await leaveSandbox(world, { key: 'witness', retention: { sleepMs: 3000 } });
    await expect.poll(() => stateOf(world, 'witness'), { interval: 500 }).toBe('exited');
    const awake = world.containers().filter(({ state }) => state === 'running');
    expect(awake.map(({ key }) => key).sort()).toEqual(['background', 'held', 'job', 'memory']);

    for (const { id, key } of awake)
      if (key === 'job' || key === 'background') world.cli('exec', id, 'touch', '/tmp/end');
    const states = () => [stateOf(world, 'job'), stateOf(world, 'background')];
    await expect.poll(states, { interval: 500 }).toEqual(['exited', 'exited']);
  });

  test('a change of retention applies to the same container', async () => {
    const world = new World(engine);
    const { id } = await leaveSandbox(world, { retention: { sleepMs: Infinity } });
    await leaveSandbox(world, { retention: { sleepMs: 0, removeMs: 1 } });
    await expect.poll(() => world.containers(), { interval: 500 }).toMatchObject([{ id, state: 'exited' }]);
  });

  test('a command that meets its sandbox falling asleep runs once, in the same container', async () => {
    const world = new World(engine);
    const box = world.box({}, { retention: { sleepMs: 0 } });
    for (const gapMs of [0, 0, 20, 60, 150]) {
      expect(await box.exec('echo ran >>/runs')).toMatchObject({ exitCode: 0, recreated: false });
      await box.release();
      await sleep(gapMs);
    }
    expect((await box.exec('wc -l </runs')).stdout.trim()).toBe('5');
  });

  test('a host that finds no keeper to hold the sandbox with gives up, and leaves no process', async () => {
    const world = new World(engine);
    const holder = world.box();
    // What the agent sees when a host comes just as the keeper ends: a FIFO that nobody reads.
    await holder.exec('rm /dev/.sandkeeper/hold && mkfifo /dev/.sandkeeper/hold');
    const { length } = world.processes();
    expect(await failureOf(world.box().exec(':'))).toMatchObject({ code: 'ENGINE_UNAVAILABLE' });
    await expect.poll(() => world.processes().length).toBeLessThanOrEqual(length + 1);
  });

  test('an idle host lets go by itself, and then the sandbox sleeps', async () => {
    const world = new World(engine);
    await world.box({}, { retention: { idleMs: 100, sleepMs: 200 } }).exec(':');
    await expect.poll(() => world.states(), { interval: 500 }).toEqual(['exited']);
    expect(world.eventsOf('released')).toMatchObject([{ reason: expect.stringContaining('idleMs') }]);
  });
});
