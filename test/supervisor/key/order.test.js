import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { failureOf, mainEngine, running, World } from '../../support/world.js';

const KILLERS = ['interrupt', 'stop', 'reset'];
const REMOVES = {
  turn: ['endTurn', 'release', 'stop', 'reset'],
  session: ['release', 'stop', 'reset'],
  persistent: ['stop', 'reset'],
};

/** Prints the container's name for itself, and the numbers of the commands whose files are in the workspace. */
const commandFor = (n) => `touch ${n}; hostname; ls`;

/**
 * Checks results against the lifecycle table. A command that was cut short may or may not have got as far as its
 * container or its file, so the model keeps what must be there apart from what may be.
 */
function checkAgainstModel(lifetime, calls, results, finalContainers) {
  let container = 'no';
  let name;
  const retired = new Set();
  let [must, may] = [new Set(), new Set()];
  let unkilled = 0;
  for (const [n, { call }] of calls.entries()) {
    const result = results[n];
    const later = calls.slice(n + 1);
    if (call === 'exec') {
      const awaitedAt = calls.findIndex(({ settle }, index) => index >= n && settle);
      const doomed = calls
        .slice(n + 1, awaitedAt < 0 ? undefined : awaitedAt + 1)
        .some((next) => KILLERS.includes(next.call));
      expect(doomed ? ['interrupted', 'exited'] : ['exited']).toContain(result.outcome);
      // With no pause before the kill, it can't have begun.
      const killerAt = later.findIndex((next) => KILLERS.includes(next.call));
      if (doomed && calls.slice(n, n + 1 + killerAt).every(({ pauseMs }) => !pauseMs))
        expect(result.outcome).toBe('interrupted');
      may.add(n);
      if (result.outcome === 'interrupted') {
        unkilled++;
        if (container === 'no') container = 'maybe';
        continue;
      }
      const [hostname, ...files] = result.stdout.trim().split('\n');
      expect([hostname, retired.has(hostname), result.recreated]).toEqual([name ?? hostname, false, false]);
      [name, container] = [hostname, 'yes'];
      // Commands run side by side, so an earlier one is sure to have written only if something waited for it.
      expect(files.map(Number)).toEqual(expect.arrayContaining([...must, n]));
      const resetAt = later.findIndex((next) => next.call === 'reset');
      for (const file of files.map(Number))
        expect(may.has(file) || (file > n && (resetAt < 0 || file <= n + resetAt))).toBe(true);
    } else {
      const removes = REMOVES[lifetime].includes(call);
      const allowed = {
        no: ['absent'],
        maybe: ['absent', removes ? 'removed' : 'kept'],
        yes: [removes ? 'removed' : 'kept'],
      };
      // An endTurn() with nothing to remove holds nothing up, so it reports on a later moment.
      if (call !== 'endTurn' || removes) expect(allowed[container]).toContain(result.container);
      if (KILLERS.includes(call)) unkilled -= result.commandsKilled;
      else expect(result.commandsKilled).toBe(0);
      if (removes) [container, name] = ['no', void retired.add(name)];
      if (call === 'reset') [must, may] = [new Set(), new Set()];
    }
    if (calls[n].settle || REMOVES[lifetime].includes(call))
      must = new Set([...may].filter((m) => results[m].outcome === 'exited'));
  }
  expect(unkilled).toBe(0);
  expect({ no: [0], maybe: [0, 1], yes: [1] }[container]).toContain(finalContainers);
}

describe.each([mainEngine])('on $name', (engine) => {
  test.each(['turn', 'session', 'persistent'])(
    'random concurrent calls on a %s sandbox follow the table',
    async (lifetime) => {
      const world = new World(engine);
      const supervisor = world.supervisor({ sandbox: { lifetime } });
      const step = fc.record({
        call: fc.constantFrom('exec', 'exec', 'exec', 'exec', 'interrupt', 'endTurn', 'release', 'stop', 'reset'),
        pauseMs: fc.constantFrom(0, 0, 0, 5, 60, 400),
        settle: fc.constantFrom(false, false, true),
      });
      let run = 0;
      const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 14 }), async (calls) => {
        const box = supervisor.sandbox(`run${run++}`);
        const pending = [];
        for (const [n, { call, pauseMs, settle }] of calls.entries()) {
          pending.push(call === 'exec' ? box.exec(commandFor(n)) : box[call]());
          if (settle) await Promise.all(pending);
          else if (pauseMs) await new Promise((resolve) => setTimeout(resolve, pauseMs));
        }
        const results = await Promise.all(pending);
        // A create that a kill overtook may still be finishing; any call in the order waits for it.
        await box.interrupt();
        checkAgainstModel(lifetime, calls, results, world.containers().filter(({ key }) => key === box.key).length);
        await box.stop();
      });
      await fc.assert(property, { seed: 20_260_101 + lifetime.length, numRuns: 8, endOnFailure: true });
    },
  );

  test('a command right after a reset waits for it, and gets a fresh container', async () => {
    const world = new World(engine);
    const box = world.box();
    const old = await box.exec('touch file; hostname');
    const [, fresh] = await Promise.all([box.reset(), box.exec('hostname; ls')]);
    expect(fresh).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/^\w+\n$/), recreated: false });
    expect(fresh.stdout).not.toBe(old.stdout);
    expect(world.states()).toEqual(['running']);
  });

  test.each(KILLERS)('%s() kills at once, though it is queued behind a release() that waits', async (call) => {
    const world = new World(engine);
    const box = world.box({ lifetime: 'session', timeoutMs: Infinity });
    const { result } = await running(box, 'sleep 900');
    const [released, killed] = await Promise.all([box.release(), box[call]()]);
    expect([(await result).outcome, released.container, killed.commandsKilled]).toEqual(['interrupted', 'removed', 1]);
    expect(world.containers()).toEqual([]);
  });

  test('a write and a job that were asked for before a stop() take effect before it', async () => {
    const world = new World(engine);
    const box = world.box();
    const [, , report] = await Promise.all([box.writeFile('note', 'first'), box.spawn('sleep 900'), box.stop()]);
    expect(report).toMatchObject({ jobsKilled: 1, container: 'removed' });
    expect(readFileSync(join(world.stored('data')[0], 'workspace/note'), 'utf8')).toBe('first');
  });

  test('a key whose removal hangs holds up no other, and teardowns go eight at a time', async () => {
    const world = new World(engine);
    const binary = world.faultyBinary(
      '[ "$1" = rm ] && echo >>"$dir/removing" && until [ -e "$dir/go" ]; do sleep 0.1; done',
    );
    const supervisor = world.supervisor({ backend: world.backend({ binary }), shutdownMs: 120_000 });
    const boxes = Array.from({ length: 10 }, (_, n) => supervisor.sandbox(`key${n}`));
    await Promise.all(boxes.map((box) => box.exec('true')));
    const stops = Promise.all(boxes.map((box) => box.stop()));
    const removing = () => existsSync(join(world.dir, 'removing')) && readFileSync(join(world.dir, 'removing')).length;
    await expect.poll(removing).toBe(8);
    expect((await supervisor.sandbox('other').exec('echo free')).stdout).toBe('free\n');
    expect(removing()).toBe(8);
    writeFileSync(join(world.dir, 'go'), '');
    await stops;
    expect(world.containers().map(({ key }) => key)).toEqual(['other']);
  });

  test('stop() does not wait for ever behind a call that the sandbox hangs', async () => {
    const world = new World(engine);
    const box = world.box();
    await box.spawn('sleep 900');
    const agent = (await box.exec('echo $PPID')).stdout.trim();
    world.cli('exec', world.containers()[0].id, 'kill', '-STOP', agent);
    const hung = [failureOf(box.jobs()), failureOf(box.jobs())];
    expect((await box.stop()).container).toBe('removed');
    for (const { message } of await Promise.all(hung)) expect(message).toContain('after stop() was called');
  });

  test("a job's wait() gives up in time, though its key is held up", async () => {
    const world = new World(engine);
    const box = world.box({ timeoutMs: Infinity });
    const job = await box.spawn('sleep 900');
    await running(box, 'sleep 900');
    const released = box.release();
    expect(await job.wait({ timeoutMs: 100 })).toEqual({ state: 'running', exitCode: null });
    await Promise.all([box.interrupt(), released]);
  });

  test('close() joins a stopAll() in flight', async () => {
    const world = new World(engine);
    await world.box().exec('true');
    const supervisor = world.supervisor({ shutdownMs: 120_000 });
    const stopped = supervisor.stopAll();
    expect([await supervisor.close(), world.containers()]).toEqual([{ unfinished: [] }, []]);
    expect(await stopped).toMatchObject([{ key: 'key', container: 'removed' }]);
  });

  test.skipIf(engine.cannotPause)(
    'other settings never cost a held sandbox its container, even while it is slow to answer',
    async () => {
      const world = new World(engine);
      const supervisor = world.supervisor();
      await supervisor.sandbox('key').exec('true');
      const before = world.containers();
      world.cli('pause', before[0].id);
      expect((await failureOf(supervisor.sandbox('key', { shmMb: 99 }).exec('true'))).code).toBe('SPEC_CONFLICT');
      expect(world.containers()).toEqual(before);
    },
  );
});
