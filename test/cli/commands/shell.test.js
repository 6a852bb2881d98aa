import { describe, expect, test } from 'vitest';
import { flagsFor, installed } from '../../support/installed.js';
import { Terminal } from '../../support/tmux.js';
import { engines, World } from '../../support/world.js';

async function openShell(world, ...flags) {
  const terminal = new Terminal([installed.binary, 'shell', ...flagsFor(world), ...flags, 'key']);
  await terminal.shows(/[#$]$/m);
  return terminal;
}

async function startSleeping(world, terminal) {
  terminal.type('sleep 601 & sleep 602');
  await expect.poll(() => world.processes()).toContain('sleep 602');
}

const leftIn = (world) => world.processes().filter((line) => /^sleep 60|sh -i$/.test(line));

describe.each(engines)('shell on $name', (engine) => {
  test("it is a real terminal in the host's container, with its shell's state", async () => {
    const world = new World(engine);
    const box = world.box({ network: false, env: { DOCKER_HOST: 'inside' } });
    await box.exec('mkdir app; cd app; export COLOUR=teal; greet() { echo "hello $1"; }');
    const before = world.containers();
    const terminal = await openShell(world);

    terminal.type('greet "$COLOUR $PWD $DOCKER_HOST $(tty)"');
    await terminal.shows('hello teal /workspace/app inside /dev/pts/');
    terminal.type('echo "defaults:[$EDITOR$GIT_EDITOR$EXINIT$PAGER$DEBIAN_FRONTEND]"');
    await terminal.shows('defaults:[]');
    terminal.resize(120, 40);
    terminal.type('until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo "re"sized');
    await terminal.shows('resized');
    terminal.type('sleep 602');
    await expect.poll(() => world.processes()).toContain('sleep 602');
    terminal.press('C-c');
    await expect.poll(() => world.processes()).not.toContain('sleep 602');
    terminal.type('echo typed >note; exit 3');
    await terminal.shows('<ended 3>');

    expect((await box.exec('cat note')).stdout).toBe('typed\n');
    expect(world.containers()).toEqual(before);
    expect(leftIn(world)).toEqual([]);
  });

  test.each(['ash', 'dash'])('it creates a sandbox for a new key, on an image with %s alone', async (kind) => {
    const world = new World(engine);
    const terminal = await openShell(world, '--image', engine.images[kind]);
    terminal.type('echo "in $PWD"');
    await terminal.shows('in /workspace');
    terminal.type('exit');
    await terminal.shows('<ended 0>');
    expect(world.states()).toEqual(['running']);
  });

  test('what it was told to leave in the background outlives its exit', async () => {
    const world = new World(engine);
    const terminal = await openShell(world, '--image', engine.images.bash);
    terminal.type('nohup sleep 601 >/dev/null 2>&1 &');
    await expect.poll(() => leftIn(world)).toContain('sleep 601');
    terminal.type('exit');
    await terminal.shows('<ended 0>');
    expect(leftIn(world)).toEqual(['sleep 601']);
  });

  test('closing the terminal ends the shell and what it started, and keeps the sandbox', async () => {
    const world = new World(engine);
    const terminal = await openShell(world, '--image', engine.images.bash);
    await startSleeping(world, terminal);
    terminal.close();
    await expect.poll(() => terminal.isRunning).toBe(false);
    await expect.poll(() => leftIn(world)).toEqual([]);
    expect(await world.supervisor().list()).toMatchObject([{ state: 'running', holders: [] }]);
  });

  test('SIGTERM ends the shell, and gives the terminal back as it was', async () => {
    const world = new World(engine);
    const terminal = await openShell(world, '--image', engine.images.bash);
    await startSleeping(world, terminal);
    process.kill(terminal.pid, 'SIGTERM');
    await terminal.shows('<ended 143>');
    expect(leftIn(world)).toEqual([]);
  });

  test('it holds the sandbox against the reaper, and gives way to a stop', async () => {
    const world = new World(engine);
    const terminal = await openShell(world, '--image', engine.images.bash);
    const supervisor = world.supervisor({ retention: { removeMs: 0 } });
    expect(await supervisor.reap()).toEqual({ actions: [], errors: [] });
    await supervisor.sandbox('key').stop();
    await terminal.shows(/went away.*\n<ended 125>/);
    expect(world.containers()).toEqual([]);
  });

  test('a client that dies leaves no shell behind', async () => {
    const world = new World(engine);
    const terminal = await openShell(world, '--image', engine.images.bash);
    await startSleeping(world, terminal);
    process.kill(terminal.pid, 'SIGKILL');
    await terminal.shows('<ended 137');
    await expect.poll(() => leftIn(world)).toEqual([]);
  });
});

describe('shell, whatever the engine', () => {
  const [engine] = engines;

  test('an engine that refuses the sandbox does not hang it, nor change the terminal', async () => {
    const world = new World(engine);
    const binary = world.faultyBinary('case " $* " in *" --label"*) echo "no sandbox today" >&2; exit 125 ;; esac');
    const flags = [...flagsFor(world), '--binary', binary, '--image', engine.images.bash];
    await new Terminal([installed.binary, 'shell', ...flags, 'key']).shows(/no sandbox today.*<ended 125>/s);
  });

  test("it has the user's TERM, passes a bare line feed on, and leaves only its background work when it exits", async () => {
    const world = new World(engine);
    const flags = [...flagsFor(world), '--image', engine.images.bash];
    const terminal = new Terminal([installed.binary, 'shell', ...flags, 'key'], { TERM: 'vt220' });
    await terminal.shows(/[#$]$/m);
    terminal.type(String.raw`sleep 601 & stty -opost; printf '\r\n%s\nnext\r\n' $TERM; stty opost; exit 4`);
    await terminal.shows(/^vt220\n {5}next$.*<ended 4>/ms);
    await expect.poll(() => leftIn(world)).toEqual(['sleep 601']);
  });
});
