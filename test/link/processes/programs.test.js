import { tracingChannel } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { printed } from '../../support/inside.js';
import { sharingWorld } from '../../support/ports.js';
import { exitedWith, expectNothingLeft, INTERRUPTED, PTY, talkTo } from '../../support/processes.js';
import { failureOf, mainEngine, World } from '../../support/world.js';

const RPC_SERVER = `import json, sys
for line in sys.stdin:
    call = json.loads(line)
    print(json.dumps({'jsonrpc': '2.0', 'id': call['id'], 'result': call['params'][0].upper()}), flush=True)`;

describe('real programs', () => {
  let box;
  sharingWorld(mainEngine, (world) => {
    box = world.box({ image: mainEngine.images.debian });
  });

  test.each([
    ['Ctrl-C in a terminal', PTY, ({ type }) => type('\x03')],
    ['SIGINT on pipes', {}, ({ process }) => process.kill('SIGINT')],
  ])('a Python REPL takes %s, and keeps its variables', async (_, options, interrupt) => {
    const repl = await talkTo(box, 'python3 -qi', options);
    repl.type('import time; x = 6; print("be" + "gun", flush=True); time.sleep(600)\n');
    await repl.shows('begun');
    await box.interrupt();
    await interrupt(repl);
    await expect.poll(() => repl.out + repl.err).toContain('KeyboardInterrupt');
    repl.type('print(x * 7)\n');
    await repl.shows('42');
    repl.process.stdin.end();
    expect(await repl.process.exited).toEqual(exitedWith(0));
  });

  test('a full-screen editor is resized, and saves a file', async () => {
    const { process, type, shows } = await talkTo(box, 'vi note', PTY);
    await shows('\x1b[23;1H~');
    await shows('\x1b[?25h');
    await process.resize(120, 40);
    await shows(`\x1b[39;1H~${' '.repeat(119)}`);
    type('ihéllo\x1b:wq\r');
    expect([await process.exited, await printed(box, 'cat note')]).toEqual([exitedWith(0), 'héllo']);
  });

  test('a JSON-RPC server answers 500 calls in order, one of them of 3 MB', async () => {
    await box.writeFile('server.py', RPC_SERVER);
    const { stdin, stdout, exited } = await box.start('python3 server.py');
    const texts = Array.from({ length: 500 }, (_, id) => (id === 250 ? 'x'.repeat(3e6) : `é${id}`));
    for (const [id, text] of texts.entries())
      stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method: 'upper', params: [text] })}\n`);
    stdin.end();
    const results = [];
    for await (const line of createInterface(stdout)) results.push(JSON.parse(line).result);
    expect(results.join() === texts.join().toUpperCase()).toBe(true);
    expect(await exited).toEqual(exitedWith(0));
  });

  test('output that nobody reads holds the process back, and no command', async () => {
    const process = await box.start('cat /dev/zero');
    await once(process.stdout, 'readable');
    await sleep(500);
    expect([await printed(box, 'echo free'), process.stdout.readableLength < 2e6]).toEqual(['free', true]);
    await process.kill();
    await expectNothingLeft(box);
  });

  test.each([
    ['destroyed', {}, (stdin) => stdin.destroy(new Error('the source broke'))],
    ['ended in the middle of a line of a terminal', PTY, (stdin) => stdin.end('abc')],
  ])('input that is %s has ended for the process', async (_, options, finish) => {
    const { stdin, exited } = await box.start('cat', options);
    finish(stdin);
    expect(await exited).toEqual(exitedWith(0));
  });

  test('a signal kills it, and one that has aborted starts nothing', async () => {
    const controller = new AbortController();
    const { exited } = await box.start('sleep 600', { signal: controller.signal });
    controller.abort();
    expect(await exited).toEqual(INTERRUPTED);
    expect(await (await box.start('touch begun', { signal: controller.signal })).exited).toEqual(INTERRUPTED);
    expect((await box.exec('ls begun')).exitCode).toBe(2);
  });

  test('with keepBackground, what it leaves can still write after its end, and kill() still ends all', async () => {
    const writer = '(until [ -e cue ]; do sleep 0.02; done; head -c 300000 /dev/zero && touch wrote) &';
    expect(await (await box.start(writer, { keepBackground: true })).exited).toEqual(exitedWith(0));
    expect(await box.exec('touch cue; until [ -e wrote ]; do sleep 0.02; done')).toMatchObject({ exitCode: 0 });
    const killed = await talkTo(box, 'sleep 601 & echo begun; wait', { keepBackground: true });
    await killed.shows('begun');
    await killed.process.kill();
    await expectNothingLeft(box);
  });

  test('bad input is named', async () => {
    expect(await failureOf(box.start('cat', { pty: { cols: 0, rows: 1 } }))).toMatchObject({ message: /pty.cols/ });
    const process = await box.start('cat');
    expect(await failureOf(process.resize(80, 24))).toMatchObject({ code: 'INVALID_OPTION', message: /no terminal/ });
    expect(await failureOf(process.kill('$(reboot)'))).toMatchObject({ code: 'INVALID_OPTION' });
    await process.kill();
  });
});

test('a process counts as use, and neither endTurn() nor release() waits for it', async () => {
  const world = new World(mainEngine);
  for (const [lifetime, call] of [
    ['turn', 'endTurn'],
    ['persistent', 'release'],
  ]) {
    const box = world.box({ lifetime }, { retention: { idleMs: 100 } });
    const { process, type, shows } = await talkTo(box, 'cat -u');
    await sleep(500);
    type('still here\n');
    await shows('still here');
    await box[call]();
    expect(await process.exited).toEqual(INTERRUPTED);
  }
  await expect.poll(() => world.processes()).not.toContain('cat -u');
});

test("a host's SIGKILL ends its process, its terminal and its connection in a sandbox that stays", async () => {
  const world = new World(mainEngine);
  const box = world.box();
  const host = world.host(`const box = supervisor.sandbox('key');
    await box.start('setsid sleep 601 & nc -ll -p 7000 -e cat');
    await box.start('sleep 602', { pty: { cols: 80, rows: 24 } });
    await box.ports.wait(7000);
    await box.ports.connect(7000);
    say('ready');
    await heard();`);
  await Promise.all([box.prewarm(), host.hears('ready')]);
  const theirs = () => world.processes().filter((line) => /^sleep 60|^nc -ll/.test(line));
  expect(theirs().length).toBeGreaterThanOrEqual(3);
  host.child.kill('SIGKILL');
  await expect.poll(theirs).toEqual([]);
  await expectNothingLeft(box);
});

test('inspect() creates and wakes nothing, and is no use', async () => {
  const world = new World(mainEngine);
  const box = world.box({}, { retention: { sleepMs: 0 } });
  expect(await box.inspect()).toMatchObject({ state: 'absent', usage: null, processes: null });
  await box.exec('true');
  await box.release();
  await expect.poll(async () => (await box.inspect()).state).toBe('sleeping');
  expect(await box.inspect()).toMatchObject({ holders: [], usage: null, processes: null });
  expect(world.states()).toEqual(['exited']);
});

test('inspect() shows a sandbox that nobody holds as running nothing of the user', async () => {
  const world = new World(mainEngine);
  const box = world.box();
  await box.exec('true');
  await box.release();
  const { processes } = await box.inspect();
  expect(processes.filter(({ pid, command }) => pid > 1 && command !== '[sandkeeper]')).toEqual([]);
});

test('commands and lifecycle calls are traced, without output or secrets', async () => {
  const world = new World(mainEngine);
  const seen = [];
  const handlers = { asyncEnd: (message) => message.profile === world.profile && seen.push(message) };
  for (const channel of ['sandkeeper:exec', 'sandkeeper:lifecycle'].map((name) => tracingChannel(name))) {
    channel.subscribe(handlers);
    onTestFinished(() => void channel.unsubscribe(handlers));
  }
  const box = world.box({ env: { TOKEN: 'top-secret' } });
  await box.exec('echo top-secret; exit 3');
  await box.stop();
  expect(seen).toMatchObject([
    { key: 'key', call: 'exec', command: /^echo .*exit 3$/, result: { exitCode: 3 } },
    { key: 'key', call: 'stop', result: { container: 'removed' } },
  ]);
  expect(JSON.stringify(seen)).not.toContain('top-secret');
});
