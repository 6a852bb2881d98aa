import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Transform } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, test } from 'vitest';
import { KIND } from '../../dist/link/wire/frames.js';
import { startEngine, stopEngine } from '../../fixtures/engines/engines.js';
import { backendWith, withoutDoor } from '../support/retention.js';
import { engineNamed, failureOf, mainEngine, running, World } from '../support/world.js';

/** Longer than a session's keeper waits for a holder. */
const PAST_THE_GRACE_MS = 4000;
/** Outlasts the deadline of a call, and then that of any attempt to open another connection. */
const FREEZE_MS = 36_000;
/** Takes every pid that comes free, ours too. */
const GREEDY = `exec sh -c "until [ -e /tmp/begin ]; do sleep 0.05; done
  while :; do command eval 'sleep 600 &' || read -t 0.002 _ <>/tmp/quiet; done 2>/dev/null"`;
/** Leaves no pid free but its own. */
const FILL = `exec sh -c 'while sleep 600 & do :; done'`;

const count = (world, line) => world.processes().filter((process) => process === line).length;

// These mostly wait, so they do it together.
describe.concurrent('under stress', () => {
  let ownEngine;
  beforeAll(() => {
    ownEngine = startEngine('docker');
    return () => stopEngine(ownEngine);
  });

  test('a frozen engine costs a session no job or state, and a command that failed never runs', async (context) => {
    const { expect, onTestFinished } = context;
    const daemon = Number(readFileSync(join(ownEngine.dir, 'engine.pid'), 'utf8'));
    const world = new World(ownEngine, onTestFinished);
    const supervisor = world.supervisor({ sandbox: { lifetime: 'session' }, backend: withoutDoor(world.backend()) });
    const throughDoor = world.box({ lifetime: 'session' });
    await throughDoor.exec('true');
    const boxes = ['called', 'timed out'].map((key) => supervisor.sandbox(key));
    const jobs = await Promise.all(boxes.map((box) => box.spawn('sleep 600')));
    await Promise.all(boxes.map((box) => box.exec('cd /tmp; export STATE=kept')));
    const { result: timedOut } = await running(boxes[1], 'sleep 601', { timeoutMs: 3000 });

    process.kill(daemon, 'SIGSTOP');
    const thaw = sleep(FREEZE_MS);
    try {
      expect(await failureOf(boxes[0].exec('touch /tmp/ran'))).toMatchObject({ code: 'ENGINE_UNAVAILABLE' });
      expect(await throughDoor.exec('echo unaffected')).toMatchObject({ stdout: 'unaffected\n' });
      expect(await timedOut).toMatchObject({ outcome: 'timeout' });
      await thaw;
    } finally {
      process.kill(daemon, 'SIGCONT');
    }
    await sleep(PAST_THE_GRACE_MS);
    for (const box of boxes) {
      const { stdout, recreated } = await box.exec('echo $PWD $STATE; ls /tmp; busybox ps -o args | grep "^sleep"');
      expect([stdout, recreated]).toEqual(['/tmp kept\nsleep 600\n', false]);
    }
    for (const job of jobs) expect((await job.status()).state).toBe('running');
  });

  test('a command whose start is held up until it has been reported never runs', async ({ expect, onTestFinished }) => {
    const world = new World(mainEngine, onTestFinished);
    let holdUp;
    async function exec(open) {
      const stream = await open();
      const transform = (chunk, _, next) => void Promise.resolve(holdUp?.(chunk)).then(() => next(null, chunk));
      const stdin = new Transform({ transform });
      stdin.pipe(stream.stdin);
      return { ...stream, stdin };
    }
    const box = world.box({ lifetime: 'session' }, { backend: backendWith(world, { exec }) });
    await box.exec('export STATE=kept');
    // What follows comes later still, or the kill might win the race against a command that did begin.
    holdUp = (chunk) => (chunk.includes('"call":"run"') ? result : chunk[4] === KIND.stop && sleep(1000));
    const result = box.exec('echo >/tmp/ran', { timeoutMs: 100 });
    expect((await result).outcome).toBe('timeout');
    await sleep(PAST_THE_GRACE_MS);
    holdUp = undefined;
    expect(await box.exec('echo $STATE; ls /tmp')).toMatchObject({ stdout: 'kept\n', recreated: false });
  });

  test('busy loops that starve the sandbox and ignore TERM are dead after the timeout', async (context) => {
    const { expect, onTestFinished } = context;
    const world = new World(mainEngine, onTestFinished);
    const box = world.box({ cpus: 0.1 });
    const loop = `sh -c 'trap "" TERM; until [ -e /tmp/go ]; do sleep 1; done; while :; do :; done'`;
    const loops = `for n in $(seq 16); do ${loop} & setsid ${loop} & done; touch /tmp/go; echo all; wait`;
    expect(await box.exec(loops, { timeoutMs: 8000 })).toMatchObject({ outcome: 'timeout', stdout: 'all\n' });
    expect(world.processes().filter((line) => line.includes('TERM'))).toEqual([]);
    expect(world.eventsOf('warning')).toEqual([]);
  });

  test.for([
    ['session', 'docker', 'bash'],
    ['persistent', 'podman', 'ash'],
  ])('a %s sandbox at its pid limit answers, kills and is kept, on %s', async ([lifetime, id, kind], context) => {
    const { expect, onTestFinished } = context;
    const engine = engineNamed(id);
    const world = new World(engine, onTestFinished);
    const box = world.box({ lifetime, pids: 64, image: engine.images[kind] });
    await box.exec('export STATE=kept; mkfifo /tmp/quiet');
    const [{ id: container }] = world.containers();
    const job = await box.spawn(GREEDY);
    const { result: waiting } = await running(box, 'echo >/tmp/begin; read _ <>/tmp/quiet');
    await sleep(2000);

    const atLimit = { outcome: 'timeout', limit: 'pids', recreated: false };
    expect(await box.exec('sleep 600', { timeoutMs: 2000 })).toMatchObject(atLimit);
    expect(await box.interrupt()).toMatchObject({ commandsKilled: 1, container: 'kept' });
    expect(await waiting).toMatchObject({ outcome: 'interrupted', limit: 'pids' });
    await sleep(PAST_THE_GRACE_MS);
    expect(await box.exec('sleep 600 | sleep 600', { timeoutMs: 1000 })).toMatchObject({ limit: 'pids' });
    expect(await box.jobs()).toMatchObject([{ id: job.id, command: GREEDY }]);
    expect((await job.kill()).state).toBe('killed');
    expect(await box.exec('/bin/echo $STATE')).toMatchObject({ stdout: 'kept\n', limit: null, recreated: false });
    expect([count(world, 'sleep 600'), world.containers()]).toMatchObject([0, [{ id: container }]]);
  });

  test('a new process can attach to a sandbox at its pid limit, and kill the job', async (context) => {
    const { expect, onTestFinished } = context;
    const world = new World(mainEngine, onTestFinished);
    const first = world.box({ pids: 48 });
    await first.exec('mkfifo /tmp/quiet');
    await first.spawn(GREEDY);
    await first.exec('echo >/tmp/begin');
    await first.release();
    await sleep(2000);

    const box = world.box({ pids: 48 });
    expect(await box.exec('sleep 1', { timeoutMs: 1000 })).toMatchObject({ limit: 'pids', recreated: false });
    expect((await (await box.jobs())[0].kill()).state).toBe('killed');
    expect(await box.exec('ls /tmp')).toMatchObject({ stdout: 'begin\nquiet\n', recreated: false });
  });

  test('what a command leaves at the pid limit can be killed by the next', async ({ expect, onTestFinished }) => {
    const box = new World(mainEngine, onTestFinished).box({ pids: 32, image: mainEngine.images.dash });
    expect(await box.exec(FILL)).toMatchObject({ outcome: 'exited', limit: 'pids' });
    const killSleeps = 'for p in /proc/[0-9]*; do read c <$p/comm; [ $c = sleep ] && kill ${p#/proc/}; done; true';
    expect(await box.exec(killSleeps, { shell: false })).toMatchObject({ exitCode: 0, recreated: false });
    await expect.poll(async () => (await box.exec('echo free | cat')).stdout).toBe('free\n');
  });
});
