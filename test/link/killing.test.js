import { expect, test } from 'vitest';
import { onEveryShell, outputOf } from '../support/shells.js';
import { running } from '../support/world.js';

const FAMILY = `
  sleep 701 &
  nohup sleep 702 >/dev/null 2>&1 &
  (setsid sleep 703 &)
  (env -i sleep 704 &)
  setsid env -i sh -c '(sleep 705 &); sleep 706' &
  (trap '' TERM; exec sleep 707) &
  until [ "$(busybox ps -o args | grep -c '^sleep 70[1-7]')" = 7 ]; do sleep 0.02; done`;

onEveryShell((shared) => {
  const sleepers = (pattern) => shared.world.processes().filter((line) => pattern.test(line));

  test('an abort kills all that the command started, and nothing else', async () => {
    const { box } = shared;
    await box.exec('sleep 801 & echo $! >/tmp/earlier');
    const job = await box.spawn('sleep 802');
    const other = await running(box, 'until [ -e /tmp/finish ]; do sleep 0.05; done');
    const controller = new AbortController();
    const result = await box.exec(`${FAMILY}; echo so far; wait`, {
      signal: controller.signal,
      onStdout: () => controller.abort(),
    });
    expect(result).toMatchObject({ outcome: 'interrupted', exitCode: null, stdout: 'so far\n' });
    expect(sleepers(/^sleep [78]0/).sort()).toEqual(['sleep 801', 'sleep 802']);
    await box.exec('touch /tmp/finish; kill $(cat /tmp/earlier)');
    expect((await other.result).exitCode).toBe(0);
    expect((await job.kill()).state).toBe('killed');
  });

  test('an abort in answer to a line of output does not repeat the line', async () => {
    for (let round = 0; round < 12; round++) {
      const controller = new AbortController();
      const options = { signal: controller.signal, onStdout: () => controller.abort() };
      expect((await shared.box.exec('sleep 708 & echo once; wait', options)).stdout).toBe('once\n');
    }
  });

  test('a timeout sends TERM first, and returns what was printed', async () => {
    const result = await shared.box.exec("trap 'echo cleaned up; exit' TERM; echo working; sleep 709 & wait", {
      timeoutMs: 1500,
    });
    expect(result).toMatchObject({ outcome: 'timeout', exitCode: null, stdout: 'working\ncleaned up\n' });
    expect(sleepers(/sleep 709/)).toEqual([]);
  });

  test('interrupt() kills a command that floods, one that replaced its shell, and those that wait their turn', async () => {
    const { box } = shared;
    const commands = ['yes', 'exec env -i sleep 710', ...Array(6).fill('sleep 710')];
    const begun = await Promise.all(commands.map((command) => running(box, command)));
    const waiting = box.exec('touch /tmp/never');
    expect(await box.interrupt()).toEqual({ commandsKilled: 9, jobsKilled: 0, container: 'kept', data: 'kept' });
    const results = await Promise.all([...begun.map(({ result }) => result), waiting]);
    expect(new Set(results.map(({ outcome }) => outcome))).toEqual(new Set(['interrupted']));
    expect(sleepers(/^(yes|sleep 710)/)).toEqual([]);
    expect((await box.exec('test -e /tmp/never')).exitCode).toBe(1);
  });

  test('an abort at any moment leaves the command either not begun or killed, and its changes unsaved', async () => {
    const { box, world } = shared;
    const earlier = world.eventsOf('warning').length;
    for (const delayMs of [-1, 0, 1, 2, 3, 5, 8]) {
      const signal = delayMs < 0 ? AbortSignal.abort() : AbortSignal.timeout(delayMs);
      expect((await box.exec('export HALF=done; sleep 711', { signal, stdin: 'x' })).outcome).toBe('interrupted');
    }
    expect(sleepers(/sleep 711/)).toEqual([]);
    expect(await outputOf(box, 'echo ${HALF-unset}')).toBe('unset\n');
    expect(world.eventsOf('warning').slice(earlier)).toEqual([]);
  });

  test('what a command runs as another user is killed too, or could not be started', async () => {
    const { box, isUser } = shared;
    const controller = new AbortController();
    const options = { signal: controller.signal, onStdout: () => controller.abort() };
    const { stdout } = await box.exec("su nobody -c 'id -u; sleep 712'", options);
    expect(stdout).toBe(isUser ? '' : '65534\n');
    expect(sleepers(/sleep 712/)).toEqual([]);
  });

  test("a command dies with its host, and the host's job lives on", async () => {
    const { world, sandbox, box } = shared;
    const host = world.host(
      `const box = supervisor.sandbox('key');
       await box.spawn('sleep 803');
       await box.exec('setsid sleep 713 & echo; sleep 713', { onStdout: () => say('running') });`,
      { sandbox },
    );
    await host.hears('running');
    host.child.kill('SIGKILL');
    await expect.poll(() => sleepers(/^sleep (713|803)/)).toEqual(['sleep 803']);
    expect((await (await box.jobs()).at(-1).kill()).state).toBe('killed');
  });
});
