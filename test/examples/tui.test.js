import { describe, expect, test } from 'vitest';
import { exampleHost } from '../support/example-hosts.js';
import { Terminal } from '../support/tmux.js';
import { mainEngine, World } from '../support/world.js';

async function startTui(world, ...flags) {
  const terminal = new Terminal([process.execPath, ...exampleHost('tui.js', world), ...flags]);
  await terminal.shows('sandbox>');
  return terminal;
}

async function enter(terminal, line, reply) {
  const before = terminal.screen().trimEnd().length;
  terminal.type(line);
  await expect.poll(() => terminal.screen().slice(before)).toContain(reply);
}

describe.each([mainEngine])('the TUI on $name', (engine) => {
  test('Ctrl-C interrupts the command and not the program, and /quit removes the sandbox', async () => {
    const world = new World(engine);
    const terminal = await startTui(world);
    await enter(terminal, 'cd /tmp; sleep 600 &', '[exit 0]');
    const before = world.containers();
    await enter(terminal, 'setsid sleep 601 & echo begun; sleep 602', '\nbegun');
    terminal.press('C-c');
    await terminal.shows('[interrupted]\nsandbox>');
    expect(world.processes().filter((line) => line.startsWith('sleep 60'))).toEqual(['sleep 600']);

    terminal.press('C-c');
    await terminal.shows('To leave, type /quit.');
    await enter(terminal, 'pwd', '/tmp\n[exit 0]');
    expect(world.containers()).toEqual(before);
    await enter(terminal, '/quit', '<ended 0>');
    expect(world.containers()).toEqual([]);
  });

  test('/term is a real terminal, which is resized and takes Ctrl-C, and then the prompt is back', async () => {
    const terminal = await startTui(new World(engine));
    await enter(terminal, '/term', '#');
    await enter(terminal, 'stty size', '50 200');
    terminal.resize(150, 40);
    await enter(terminal, 'until stty size | grep 40.150; do sleep 0.1; done; sleep 600', '40 150');
    terminal.press('C-c');
    await terminal.shows('^C');
    await enter(terminal, 'exit 3', '[exit 3]\nsandbox>');
    await enter(terminal, 'echo back', 'back\n[exit 0]');
    await enter(terminal, '/quit', '<ended 0>');
  });

  test('/stop ends a running command and keeps the files, /reset does not, and Ctrl-D leaves', async () => {
    const world = new World(engine);
    const terminal = await startTui(world);
    await enter(terminal, 'echo mine >note; echo begun; sleep 601', '\nbegun');
    await enter(
      terminal,
      '/stop',
      'Stopped 1 command. Sandbox removed, files kept. Installs in its system folders were discarded.',
    );
    expect(world.containers()).toEqual([]);
    await enter(terminal, 'cat note', 'mine\n[exit 0]');
    await enter(terminal, '/reset', 'Sandbox removed, files moved to the trash.');
    expect(world.containers()).toEqual([]);
    await enter(terminal, 'cat note', '[exit 1]');
    terminal.press('C-d');
    await terminal.shows('<ended 0>');
    expect(world.containers()).toEqual([]);
  });

  test("closing the terminal in the middle of a command removes the session's sandbox before the program ends", async () => {
    const world = new World(engine);
    const terminal = await startTui(world);
    await enter(terminal, 'while echo tick; do sleep 0.05; done', '\ntick');
    terminal.close();
    await expect.poll(() => terminal.isRunning).toBe(false);
    expect(world.containers()).toEqual([]);
  });

  test('closing one of two terminals only lets go of the sandbox that they share', async () => {
    const world = new World(engine);
    const [closed, other] = await Promise.all([1, 2].map(() => startTui(world, '--lifetime=persistent')));
    await enter(closed, 'echo begun; sleep 601', '\nbegun');
    await enter(other, 'echo begun; sleep 602', '\nbegun');
    closed.close();
    await expect.poll(() => closed.isRunning).toBe(false);
    await expect.poll(() => world.processes().filter((line) => line.startsWith('sleep 60'))).toEqual(['sleep 602']);
    expect(await world.supervisor().list()).toMatchObject([{ holders: [{ pid: other.pid }] }]);
    await enter(other, '/quit', '<ended 0>');
    expect(world.processes()).not.toContain('sleep 602');
    expect(world.states()).toEqual(['running']);
  });
});
