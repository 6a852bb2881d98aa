import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { describe, expect, test } from 'vitest';
import { exampleHost } from '../support/example-hosts.js';
import { mainEngine, World } from '../support/world.js';

async function startGateway(world, ...flags) {
  const host = world.start(process.execPath, [...exampleHost('gateway.js', world), '--port=0', '--undo=off', ...flags]);
  await expect.poll(() => host.said[0] ?? host.stderr).toHaveProperty('listening');

  /** Resolves at the reply's first bytes, to `{ text, response, ended }`; `text` grows. */
  async function begin(chat, message, headers) {
    const [response] = await once(
      request(`${host.said[0].listening}/chats/${chat}`, { method: 'POST', headers }).end(message),
      'response',
    );
    const reply = { text: '', response };
    reply.ended = new Promise((resolve) => response.on('error', () => {}).on('close', () => resolve(reply.text)));
    response.setEncoding('utf8').on('data', (text) => {
      reply.text += text;
    });
    return reply;
  }
  const terminate = () => host.child.kill('SIGTERM') && host.ended;
  return { host, begin, terminate, send: async (...args) => (await begin(...args)).ended };
}

describe.each([mainEngine])('the gateway on $name', (engine) => {
  test('20 chats at once each get a sandbox of their own, and SIGTERM leaves no session behind', async () => {
    const world = new World(engine);
    const gateway = await startGateway(world, '--lifetime=session');
    const chats = Array.from({ length: 20 }, (_, index) => `room/${index}`);

    const first = await Promise.all(
      chats.map((chat) => gateway.send(chat, `echo ${chat} >>note; export CHAT=${chat}`)),
    );
    expect(first).toEqual(chats.map(() => '[exit 0]\n'));
    const second = await Promise.all(chats.map((chat) => gateway.send(chat, 'cat note; echo $CHAT')));
    expect(second).toEqual(chats.map((chat) => `${chat}\n${chat}\n[exit 0]\n`));
    expect(world.states()).toEqual(chats.map(() => 'running'));

    expect(await gateway.terminate()).toEqual({ code: 0, signal: null });
    expect(gateway.host.stderr).toBe('');
    expect(world.containers()).toEqual([]);
  });

  test('/stop in the middle of a command, and /reset, say what they did and spare other chats', async () => {
    const world = new World(engine);
    const { begin, send } = await startGateway(world);
    await send('a', 'echo mine >note');
    for (const job of ['sleep 601', 'sleep 602']) expect(await send('a', `/job ${job}`)).toMatch(/^Started /);
    const turn = await begin('a', 'echo begun; sleep 603');
    const neighbour = await begin('b', 'echo begun; until test -e go; do sleep 0.1; done');

    expect(await send('a', '/stop')).toBe(
      'Stopped 1 command and 2 jobs. Sandbox removed, files kept. Installs in its system folders were discarded.\n',
    );
    expect(world.containers()).toMatchObject([{ key: expect.stringMatching(/^chat-b-/) }]);
    expect(await turn.ended).toMatch(/^begun\n.*\[interrupted\]\n$/s);
    expect(await send('a', '/stop')).toBe('No sandbox was running, files kept.\n');
    expect(await send('a', 'cat note')).toBe('mine\n[exit 0]\n');

    expect(await send('a', '/reset')).toBe('Sandbox removed, files moved to the trash.\n');
    expect(world.stored('trash')).toHaveLength(1);
    expect(await send('a', 'ls')).toBe('[exit 0]\n');

    await send('b', 'touch go');
    expect(await neighbour.ended).toBe('begun\n[exit 0]\n');
    await Promise.all([send('a', '/stop'), send('b', '/stop')]);
    expect(world.containers()).toEqual([]);
  });

  test("a restart, after SIGTERM or SIGKILL, finds a chat's job still running", async () => {
    const world = new World(engine);
    let gateway = await startGateway(world);
    await gateway.send('a', 'cd /tmp');
    const [, job] = /^Started (\S+)\.\n$/.exec(await gateway.send('a', '/job sleep 601'));
    const before = world.containers();

    for (const signal of ['SIGTERM', 'SIGKILL']) {
      gateway.host.child.kill(signal);
      await gateway.host.ended;
      gateway = await startGateway(world);
      expect(await gateway.send('a', '/jobs')).toBe(`${job} running: sleep 601\n`);
      expect(await gateway.send('a', 'pwd')).toBe('/tmp\n[exit 0]\n');
      expect(world.processes()).toContain('sleep 601');
      expect(world.containers()).toEqual(before);
    }
    expect(await gateway.send('a', '/stop')).toBe(
      'Stopped 1 job. Sandbox removed, files kept. Installs in its system folders were discarded.\n',
    );
    expect(world.containers()).toEqual([]);
  });

  test('SIGTERM takes no new message, and lets a turn finish', async () => {
    const world = new World(engine);
    const gateway = await startGateway(world, '--lifetime=turn', '--drain-ms=600000');
    const turn = await gateway.begin('a', 'echo begun; until test -e /tmp/go; do sleep 0.1; done; echo finished');
    const ended = gateway.terminate();
    await expect.poll(() => gateway.send('b', '/jobs').catch((error) => error.code)).toBe('ECONNREFUSED');

    // The container may be gone before the engine's client has said that this went well.
    spawnSync(engine.binary, ['exec', world.containers()[0].id, 'touch', '/tmp/go']);
    expect(await turn.ended).toBe('begun\nfinished\n[exit 0]\n');
    expect(await ended).toEqual({ code: 0, signal: null });
    expect(world.containers()).toEqual([]);
  });

  test('SIGTERM interrupts a turn that outlasts the drain, and keeps a persistent sandbox', async () => {
    const world = new World(engine);
    const gateway = await startGateway(world, '--drain-ms=100');
    const turn = await gateway.begin('a', 'echo begun; sleep 601');
    expect(await gateway.terminate()).toEqual({ code: 0, signal: null });
    expect(await turn.ended).toMatch(/\[interrupted\]\n$/);
    expect(world.processes()).not.toContain('sleep 601');
    expect(world.states()).toEqual(['running']);
  });
});

describe('the gateway, whatever the engine', () => {
  const engine = mainEngine;

  test('/preview and /download give links to a server and a file in the sandbox', async () => {
    const { send } = await startGateway(new World(engine));
    await send('a', 'echo "<h1>mine</h1>" >index.html; head -c 3000000 /dev/zero >"a b.bin"');
    await send('a', '/job busybox httpd -f -p 127.0.0.1:5173');
    const preview = await send('a', '/preview 5173');
    expect(await (await fetch(preview)).text()).toBe('<h1>mine</h1>\n');

    const link = await send('a', '/download a b.bin');
    const file = await fetch(link);
    expect(file.headers.get('content-disposition')).toBe('attachment');
    expect(Buffer.from(await file.arrayBuffer()).equals(Buffer.alloc(3_000_000))).toBe(true);
    expect(await send('a', '/download missing')).toContain('missing');
    await send('a', 'rm "a b.bin"');
    expect((await fetch(link)).status).toBe(404);

    await send('a', '/stop');
    await expect(fetch(preview)).rejects.toThrow();
  });

  test('/undo takes back one turn at a time, and /fork begins a chat that goes its own way', async () => {
    const { send } = await startGateway(new World(engine), '--undo=on');
    expect(await send('a', '/undo')).toBe('Nothing to undo.\n');
    for (const word of ['one', 'two', 'three'])
      expect(await send('a', `echo ${word} >>note; export LAST=${word}`)).toBe('[exit 0]\n');
    expect(await send('a', '/fork b')).toMatch(/\/chats\/b\n$/);

    for (let turns = 0; turns < 2; turns++) expect(await send('a', '/undo')).toBe('The last turn is undone.\n');
    expect(await send('a', 'cat note; echo $LAST')).toBe('one\none\n[exit 0]\n');
    expect(await send('b', 'cat note; echo $LAST')).toBe('one\ntwo\nthree\nthree\n[exit 0]\n');
  });

  test('after a restart, /undo goes on from where it had got', async () => {
    const world = new World(engine);
    const before = await startGateway(world, '--undo=on');
    for (const word of ['one', 'two', 'three']) await before.send('a', `echo ${word} >>note`);
    await before.send('a', '/undo');
    await before.terminate();
    const { send } = await startGateway(world, '--undo=on');
    expect(await send('a', '/undo')).toBe('The last turn is undone.\n');
    expect(await send('a', 'cat note')).toBe('one\n[exit 0]\n');

    await send('a', 'echo four >>note');
    await send('a', '/job echo five >>note');
    await send('a', '/undo');
    expect(await send('a', 'cat note')).toBe('one\nfour\n[exit 0]\n');
  });

  test('the links of /fork and /download lead to what was named', async () => {
    const { send } = await startGateway(new World(engine));
    await send('a', 'mkdir other; echo named >note; echo another >other/note');
    const link = await send('a', '/download note');
    const [, fork] = /(http:\S+)\n$/.exec(await send('a', '/fork my 张')) ?? [];
    await send('a', 'cd other');
    expect(await (await fetch(link)).text()).toBe('named\n');
    expect(await (await fetch(fork, { method: 'POST', body: 'cat note' })).text()).toBe('named\n[exit 0]\n');
  });

  test('a client that leaves ends its command, and a bad request starts none', async () => {
    const world = new World(engine);
    const { begin } = await startGateway(world);
    expect((await begin('a', 'true', { Origin: 'http://localhost' })).response.statusCode).toBe(403);
    expect((await begin('a'.repeat(2000), 'true')).response.statusCode).toBe(400);
    expect(world.containers()).toEqual([]);

    const turn = await begin('a', 'echo begun; sleep 601');
    await expect.poll(() => world.processes()).toContain('sleep 601');
    turn.response.destroy();
    await expect.poll(() => world.processes()).not.toContain('sleep 601');
  });
});
