import { expect, test } from 'vitest';
import { onEveryShell, outputOf } from '../support/shells.js';
import { World } from '../support/world.js';

onEveryShell((shared) => {
  test("a job starts in its shell's state, and its logs can be followed from an offset", async () => {
    const { box } = shared;
    await box.exec('export GREETING=hello; cd /tmp');
    const command =
      'echo $GREETING $OWN $PWD; until [ -e go ]; do sleep 0.02; done; echo é >&2; export GREETING=no; exit 3';
    const job = await box.spawn(command, { env: { OWN: 'job' } });
    await expect.poll(() => job.logs()).toEqual({ output: 'hello job /tmp\n', nextOffset: 15, droppedBytes: 0 });
    expect(await job.wait({ timeoutMs: 20 })).toEqual({ state: 'running', exitCode: null });
    await box.exec('touch go');
    expect(await job.wait()).toEqual({ state: 'exited', exitCode: 3 });
    expect(await job.logs({ offset: 15 })).toEqual({ output: 'é\n', nextOffset: 18, droppedBytes: 0 });
    expect(await job.logs({ offset: 18 })).toEqual({ output: '', nextOffset: 18, droppedBytes: 0 });
    expect(await outputOf(box, 'echo $GREETING')).toBe('hello\n');
    expect((await box.jobs()).at(-1)).toMatchObject({ id: job.id, command });
  });

  test("a job's log is bounded on disk, and keeps its end", async () => {
    const { box } = shared;
    const job = await box.spawn('seq 1500000');
    await job.wait();
    const whole = `${Array.from({ length: 1_500_000 }, (_, n) => n + 1).join('\n')}\n`;
    const { output, nextOffset, droppedBytes } = await job.logs();
    expect([nextOffset, output === whole.slice(droppedBytes)]).toEqual([whole.length, true]);
    expect(output.length).toBeGreaterThanOrEqual(512 * 1024);
    expect(Number(await outputOf(box, `cat /var/lib/sandkeeper/jobs/${job.id}/* | wc -c`))).toBeLessThan(2 * 2 ** 20);
  });

  test('killing a job sends TERM, ends all that it started, and spares other jobs', async () => {
    const { box, world } = shared;
    const other = await box.spawn('sleep 901');
    const job = await box.spawn("trap 'echo last words; exit' TERM; (setsid sleep 902 &); echo up; sleep 902 & wait");
    await expect.poll(async () => (await job.logs()).output).toBe('up\n');
    expect(await job.kill()).toEqual({ state: 'killed', exitCode: null });
    expect((await job.logs()).output).toBe('up\nlast words\n');
    expect(world.processes().filter((line) => line.startsWith('sleep 90'))).toEqual(['sleep 901']);
    await other.kill();
  });

  test('stop() gives jobs a TERM and counts those that ran', async () => {
    const world = new World(shared.engine);
    const box = world.box(shared.sandbox);
    expect(await box.jobs()).toEqual([]);
    expect(world.containers()).toEqual([]);
    await (await box.spawn('true')).wait();
    const polite = await box.spawn("trap 'echo saved >farewell; exit' TERM; echo up; sleep 600 & wait");
    await box.spawn("trap '' TERM; sleep 600");
    await expect.poll(async () => (await polite.logs()).output).toBe('up\n');
    expect(await box.stop()).toMatchObject({ jobsKilled: 2, container: 'removed' });
    expect((await polite.status()).state).toBe('killed');
    expect(await outputOf(box, 'cat farewell')).toBe('saved\n');
  });

  test('killing a job that has ended kills the daemon that it left', async () => {
    const job = await shared.box.spawn('setsid sleep 903 >/dev/null 2>&1 &');
    await job.wait();
    await expect.poll(() => shared.world.processes()).toContain('sleep 903');
    expect(await job.kill()).toEqual({ state: 'exited', exitCode: 0 });
    expect(shared.world.processes()).not.toContain('sleep 903');
  });

  test('only the latest ended jobs are kept', async () => {
    const { box } = shared;
    const lasting = await box.spawn('sleep 600');
    for (let n = 0; n < 36; n++) await (await box.spawn('true')).wait();
    const ids = (await box.jobs()).map(({ id }) => id);
    expect([ids.length, ids[0]]).toEqual([34, lasting.id]);
    await lasting.kill();
  });

  test("a job's last bytes are given even if they are not UTF-8, and a split character waits for its end", async () => {
    const { box } = shared;
    const job = await box.spawn(
      "printf 'a\\345\\274'; until [ -e rest ]; do sleep 0.02; done; printf '\\240 caf\\351'",
    );
    await expect.poll(() => job.logs()).toMatchObject({ output: 'a', nextOffset: 1 });
    await box.exec('touch rest');
    await job.wait();
    expect(await job.logs({ offset: 1 })).toMatchObject({ output: '张 caf\uFFFD', nextOffset: 9 });
  });

  test('a job may be long, and can take SIGINT', async () => {
    const job = await shared.box.spawn(`: ${"'a'".repeat(300_000)}; sh -c 'trap "echo caught" INT; kill -s INT $$'`);
    expect([await job.wait(), (await job.logs()).output]).toEqual([{ state: 'exited', exitCode: 0 }, 'caught\n']);
  });
});
