import { describe, expect, test } from 'vitest';
import { AS_SHIPPED, mainEngine, World } from '../support/world.js';

const TOO_MANY_FILES = { code: 'LIMIT_REACHED', message: expect.stringMatching(/limit on open files.*ulimit -n/) };

/** For a host program: `leave(count)` takes all descriptors but so many, and `giveBack()` frees them. */
const HOARDING = `const fs = await import('node:fs');
  const held = [];
  const giveBack = (count) => held.splice(0, count ?? held.length).map((descriptor) => fs.closeSync(descriptor)).length;
  const leave = (count) => { try { for (;;) held.push(fs.openSync('/dev/null')); } catch { giveBack(count); } };
  const outcome = (call) => call.then(() => 'done', ({ name, code, message }) => ({ name, code, message }));`;

const FEW_FILES = { before: 'ulimit -n 128', library: AS_SHIPPED };
const underLimit = (world, body, options) =>
  world.inHost(HOARDING + body, { ...FEW_FILES, binary: world.engine.binary, ...options });

describe('a host that runs out of descriptors', () => {
  test('with many keys gets errors that name the limit, lives on, and recovers', async () => {
    const world = new World(mainEngine);
    const { outcomes, again, unfinished } = await underLimit(
      world,
      `const boxes = Array.from({ length: 40 }, (_, n) => supervisor.sandbox('key' + n));
       // The host's own connections.
       await boxes[0].exec('true');
       leave(60);
       const outcomes = await Promise.all(boxes.map((box) => outcome(box.exec('true'))));
       for (const box of boxes) await box.release();
       const again = (await boxes[outcomes.findIndex((one) => one !== 'done')].exec('echo recovered')).stdout;
       return { outcomes, again, ...(await supervisor.close()) };`,
      { sandbox: { lifetime: 'session', network: false } },
    );
    const failures = outcomes.filter((outcome) => outcome !== 'done');
    expect(failures.length).toBeGreaterThan(10);
    for (const failure of failures) expect(failure).toEqual({ name: 'SandboxError', ...TOO_MANY_FILES });
    expect([again, unfinished]).toEqual(['recovered\n', []]);
    await expect.poll(() => world.containers()).toEqual([]);
  });

  test('before its first call, and at each step of one, loses nothing for good', async () => {
    const { outcomes, lost, stdout } = await underLimit(
      new World(mainEngine),
      `const box = supervisor.sandbox('key');
       const outcomes = [];
       const tryWith = async (count) => {
         leave(count);
         for (const call of [() => box.exec('true'), () => supervisor.list()]) outcomes.push(await outcome(call()));
         giveBack();
       };
       const countFree = () => (leave(0), giveBack());
       for (const count of [0, 1, 8, 20]) await tryWith(count);
       await supervisor.list();
       await box.stop();
       const free = countFree();
       for (let count = 0; count < 10; count++) await tryWith(count);
       return { outcomes, lost: free - countFree(), stdout: (await box.exec('echo recovered')).stdout };`,
    );
    expect(outcomes).toEqual(Array(28).fill({ name: 'SandboxError', ...TOO_MANY_FILES }));
    expect([lost, stdout]).toEqual([0, 'recovered\n']);
  });

  test("at each step of a call to the engine's API loses nothing for good", async () => {
    const { outcomes, lost, stdout } = await new World(mainEngine).inHost(
      `${HOARDING}
       const [box, outcomes] = [supervisor.sandbox('key'), []];
       await box.exec('true');
       await box.release();
       const countFree = () => (leave(0), giveBack());
       const free = countFree();
       for (const count of [0, 1, 2, 4, 8, 20]) {
         leave(count);
         outcomes.push(await outcome(box.exec('true')));
         giveBack();
       }
       return { outcomes, lost: free - countFree(), stdout: (await box.exec('echo recovered')).stdout };`,
      FEW_FILES,
    );
    expect(outcomes).toEqual(Array(6).fill({ name: 'SandboxError', ...TOO_MANY_FILES }));
    expect(lost).toBeLessThanOrEqual(0);
    expect(stdout).toBe('recovered\n');
  });

  test('in the instant of a spawn is not ended by it', async () => {
    const outcomes = await underLimit(
      new World(mainEngine),
      `await supervisor.list();
       const channel = (await import('node:diagnostics_channel')).channel('child_process');
       const takeAll = () => leave(0);
       channel.subscribe(takeAll);
       const starved = await outcome(supervisor.list());
       channel.unsubscribe(takeAll);
       giveBack();
       return [starved, await outcome(supervisor.list())];`,
    );
    expect(outcomes).toMatchObject([TOO_MANY_FILES, 'done']);
  });
});

test('a host that may start no more processes gets an error that names the limit, and recovers', async () => {
  const world = new World(mainEngine);
  // The limit does not bind root.
  const outcomes = await world.inHost(
    `${HOARDING}
     const { spawn } = await import('node:child_process');
     const { once } = await import('node:events');
     await supervisor.list();
     const script = 'limit=$(prlimit -p $PPID -u -o SOFT --noheadings --raw); prlimit -p $PPID --nproc=1:; echo; read _; prlimit -p $PPID --nproc=$limit:';
     const limiter = spawn('sh', ['-c', script]);
     await once(limiter.stdout, 'data');
     const starved = await outcome(supervisor.list());
     await once(limiter.stdin.end() && limiter, 'exit');
     return [starved, await outcome(supervisor.list())];`,
    { asUser: true, binary: world.engine.binary },
  );
  expect(outcomes).toMatchObject([{ code: 'LIMIT_REACHED', message: expect.stringContaining('ulimit -u') }, 'done']);
});
