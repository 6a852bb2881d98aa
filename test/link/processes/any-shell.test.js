import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { exitedWith, expectNothingLeft, INTERRUPTED, PTY, talkTo } from '../../support/processes.js';
import { onEveryShell } from '../../support/shells.js';

onEveryShell((shared) => {
  test("a process starts from its shell's state, keeps its streams apart, and saves nothing", async () => {
    const { box } = shared;
    await box.exec('cd /tmp; KEPT=kept', { shell: 'own' });
    const command = 'echo "$PWD $KEPT $GIVEN $PAGER" >/dev/stdout; cat >/dev/stderr; cd /; KEPT=lost; exit 7';
    const heard = await talkTo(box, command, { shell: 'own', env: { GIVEN: "it's\ngiven" } });
    heard.process.stdin.end('the input');
    expect(await heard.process.exited).toEqual(exitedWith(7));
    expect(heard).toMatchObject({ out: "/tmp kept it's\ngiven cat\n", err: 'the input' });
    expect((await box.exec('echo "$PWD $KEPT"', { shell: 'own' })).stdout).toBe('/tmp kept\n');
  });

  test('kill() ends all that it started, and so does its own end', async () => {
    const { box } = shared;
    const children = 'setsid sleep 601 & nohup sleep 602 >/dev/null 2>&1 & echo begun';
    const killed = await talkTo(box, `trap 'echo goodbye' TERM; ${children}; while :; do sleep 0.1; done`);
    await killed.shows('begun\n');
    await killed.process.kill();
    expect(await killed.process.exited).toEqual(INTERRUPTED);
    expect(killed.out).toBe('goodbye\n');
    expect(await (await box.start(children)).exited).toEqual(exitedWith(0));
    expect(shared.world.processes().filter((line) => line.includes('sleep 60'))).toEqual([]);
    await expectNothingLeft(box);
  });

  test("a signal is the program's to handle", async () => {
    const heard = await talkTo(
      shared.box,
      `/bin/sh -c 'trap "echo reloaded" HUP; echo begun; while :; do sleep 0.1; done'`,
    );
    await heard.shows('begun\n');
    await heard.process.kill('SIGHUP');
    await heard.shows('reloaded\n');
    await heard.process.kill('SIGTERM');
    expect(await heard.process.exited).toEqual(exitedWith(143));
  });

  test('a terminal has a size, job control and Ctrl-C, and leaves nothing', async () => {
    const { process, type, shows } = await talkTo(shared.box, 'sh -i', PTY);
    type('stty size; echo "$TERM" >&2\r');
    await shows(/24 80\r\nxterm/);
    await process.resize(132, 43);
    type(`sh -c 'stty size; exec sleep 600'\r`);
    await shows('43 132\r\n');
    type('\x03');
    await shows('^C');
    type('exit $?\r');
    expect(await process.exited).toEqual(exitedWith(130));
    await expectNothingLeft(shared.box);
  });

  test('a raw terminal carries every byte both ways', async () => {
    const special = Buffer.from('\r\n\r\0\0\xff\xff\xf1\xff\0', 'latin1');
    const bytes = Buffer.concat([special, randomBytes(100_000)]);
    const process = await shared.box.start(`stty raw -echo; printf '>'; head -c ${bytes.length}`, PTY);
    process.stdout.once('data', () => process.stdin.write(bytes));
    const chunks = [];
    process.stdout.on('data', (chunk) => chunks.push(chunk));
    expect(await process.exited).toEqual(exitedWith(0));
    expect(Buffer.concat(chunks).subarray(1).equals(bytes)).toBe(true);
    expect(await buffer(process.stderr)).toHaveLength(0);
  });

  test('mergeOutput keeps the order, that of the shell complaining included', async () => {
    const command = 'for n in 1 2 3; do echo o$n; echo e$n >&2; done; echo last >/dev/stderr';
    const merged = await shared.box.exec(command, { mergeOutput: true });
    expect(merged).toMatchObject({ stdout: 'o1\ne1\no2\ne2\no3\ne3\nlast\n', stderr: '' });
    const broken = await shared.box.exec('if then', { mergeOutput: true });
    expect(broken).toMatchObject({ stdout: expect.stringMatching(/syntax error/i), stderr: '' });
    expect(await shared.box.exec('echo apart >&2')).toMatchObject({ stdout: '', stderr: 'apart\n' });
  });

  test('inspect() shows what runs, and what it costs', async () => {
    const process = await shared.box.start("sh -c 'sleep 604; :' 'two words'");
    const sleeper = async () => (await shared.box.inspect()).processes.find(({ command }) => command === 'sleep 604');
    await expect.poll(sleeper).toBeDefined();
    const { parentPid } = await sleeper();
    const { processes, usage, state } = await shared.box.inspect();
    expect(processes.find(({ pid }) => pid === parentPid).command).toBe('sh -c sleep 604; : two words');
    expect(processes.filter(({ command }) => /_sk_|_SANDKEEPER|^cat$/.test(command))).toEqual([]);
    expect(state).toBe('running');
    expect(usage.pids).toBeGreaterThan(5);
    expect(usage.memoryBytes).toBeGreaterThan(100_000);
    expect(usage.cpuMs).toBeGreaterThan(0);
    await process.kill();
  });
});
