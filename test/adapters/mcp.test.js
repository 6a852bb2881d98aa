// The official client, and the installed command.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, test } from 'vitest';
import { variablesFor } from '../../fixtures/engines/api.js';
import { flagsFor, installed, sandkeeper } from '../support/installed.js';
import { linkedProject, placeSample, samplesIn } from '../support/manual.js';
import { isOpen } from '../support/ports.js';
import { failureOf, mainEngine, World } from '../support/world.js';
import { connectTo } from './mcp-client.js';

const serverOf = (world, ...flags) => ({
  command: installed.binary,
  args: [...flagsFor(world), 'mcp', '--image', mainEngine.images.debian, ...flags],
});

const connect = (server) => connectTo(new StdioClientTransport(server));

test('a model builds and serves a program, and the next session finds its files and its job', async () => {
  const world = new World(mainEngine);
  const server = serverOf(world, '--key', 'project', '--no-network');
  const { client, call } = await connect(server);
  const content = '#include <stdio.h>\nint main(void) { printf("%d", 6 * 6); }\n';
  await call('exec', { command: 'mkdir app && cd app' });
  expect(await call('write_file', { path: 'sum.c', content })).toBe(
    `Wrote ${content.length} bytes to /workspace/app/sum.c.`,
  );
  expect(await call('edit_file', { path: 'sum.c', old_text: '6', new_text: '7' })).toMatch(
    /^error: .* 2 times.*replace_all/,
  );
  expect(await call('edit_file', { path: 'sum.c', old_text: '* 6', new_text: '* 7' })).toBe(
    'Replaced it in 1 place in /workspace/app/sum.c.',
  );
  expect(await call('exec', { command: 'cc sum.c && ./a.out >answer; echo one; echo two >&2; exit 3' })).toBe(
    'one\ntwo\n[Exit code 3]',
  );
  expect(await call('list_files')).toMatch(/^a.out\t\d+\nanswer\t2\nsum.c\t\d+\n\[In \/workspace\/app\]$/);
  const [, job_id] = /Job (\S+): running/.exec(await call('start_job', { command: 'python3 -u -m http.server 8000' }));
  const url = new URL(await call('forward_port', { port: 8000 }));
  expect(await (await fetch(new URL('answer', url))).text()).toBe('42');
  await client.close();
  expect(await isOpen(url)).toBe(false);

  const before = world.containers();
  const { call: again } = await connect({ ...server, args: [...flagsFor(world), 'mcp', '--key', 'project'] });
  expect(await again('read_file', { path: '/workspace/app/answer' })).toBe('42');
  expect(await again('list_jobs')).toMatch(`${job_id}\trunning`);
  expect(await again('job_output', { job_id })).toMatch('GET /answer');
  expect(await again('kill_job', { job_id })).toMatch('killed');
  expect([world.containers(), world.processes().join()]).toEqual([before, expect.not.stringContaining('http.server')]);
});

test('results are bounded, errors say what to do, and no argument reaches the host', async () => {
  const world = new World(mainEngine);
  const { call } = await connect(serverOf(world));
  const long = await call('exec', { command: 'seq 100000 | tee numbers' });
  expect([long.length < 34_000, long]).toEqual([
    true,
    expect.stringMatching(/^1\n.*100000\n\[The middle of the output was cut/s),
  ]);
  expect(await call('read_file', { path: 'numbers', offset: 50_000, limit: 2 })).toMatch(
    /^50000\n50001\n.*use offset 50002/,
  );
  expect(await call('read_file', { path: '/bin/ls' })).toMatch(/^error: The file is not text/);
  expect(await call('exec', { command: 'sleep 600', timeout_seconds: 0.2 })).toMatch(/^error: .*timed out.*start_job/s);
  const [, job_id] = /Job (\S+):/.exec(
    await call('start_job', { command: 'echo first; yes 张 | head -20000; echo last' }),
  );
  const [end, start] = [
    await call('job_output', { job_id, wait_seconds: 60 }),
    await call('job_output', { job_id, offset: 0 }),
  ];
  expect([end, start, Buffer.byteLength(end) < 34_000]).toEqual([/last\n.*offset 0/s, /^first.*offset 32766/s, true]);
  expect(await call('job_output', { job_id: 'none' })).toMatch(/^error: .*list_jobs/);
  expect(await call('forward_port', { port: 9, wait_seconds: 0.2 })).toMatch(/^error: .*start_job/);

  const path = join(world.dir, 'of-the-host');
  writeFileSync(path, 'private');
  expect(await call('read_file', { path })).toMatch(/^error: .*no such file/);
  await call('write_file', { path, content: 'changed' });
  expect(readFileSync(path, 'utf8')).toBe('private');
  expect(await call('exec', { command: 'true', mounts: ['/:/host'] })).toMatch(/^error: .*mounts/);
});

test('a long call reports progress, and cancelling it kills its command', async () => {
  const world = new World(mainEngine);
  const { call } = await connect(serverOf(world));
  const controller = new AbortController();
  const messages = [];
  const options = { signal: controller.signal, onprogress: ({ message }) => messages.push(message) };
  const calling = failureOf(call('exec', { command: 'echo compiling; sleep 600' }, options));
  await expect.poll(() => messages).toContain('compiling');
  expect(world.processes()).toContain('sleep 600');
  controller.abort();
  await calling;
  await expect.poll(() => world.processes()).not.toContain('sleep 600');
  expect(await call('exec', { command: 'echo alive' })).toBe('alive\n[Exit code 0]');
});

test.each([
  ['alone', (pid) => pid],
  ['with its whole group', (pid) => -pid],
])(
  'a client that is killed %s in the middle of a call leaves no command running, and its files are kept',
  async (_, victim) => {
    const [world, project] = [new World(mainEngine), linkedProject()];
    const program = `import { Client } from '@modelcontextprotocol/client';
    import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
    const client = new Client({ name: 'tests', version: '1' });
    await client.connect(new StdioClientTransport(${JSON.stringify(serverOf(world))}));
    const onprogress = ({ message }) => console.log(JSON.stringify(message));
    await client.callTool({ name: 'exec', arguments: { command: 'echo work >note; echo begun; sleep 600' } }, { onprogress, timeout: 600000 });`;
    const host = world.start(process.execPath, ['--input-type=module', '--eval', program], { cwd: project });
    await host.hears('begun');
    process.kill(victim(host.child.pid), 'SIGKILL');
    // The server has the client's stderr, so this waits for it too.
    await host.ended;
    expect(host.stderr).toContain('--key mcp-');
    await expect.poll(() => world.processes()).not.toContain('sleep 600');
    const { call } = await connect(serverOf(world, '--key', /--key (mcp-\w+)/.exec(host.stderr)[1]));
    expect(await call('read_file', { path: 'note' })).toBe('work\n');
  },
);

test("the manual's own server answers", async () => {
  const world = new World(mainEngine);
  const { call } = await connect({
    command: process.execPath,
    args: ['sample.js'],
    ...placeSample(world, samplesIn('docs/mcp.md')[0]),
  });
  expect(await call('exec', { command: 'pwd' })).toBe('/workspace\n[Exit code 0]');
});

test('a message that is too large is an error result, and the server goes on', async () => {
  const world = new World(mainEngine);
  const { call } = await connect(serverOf(world));
  await call('write_file', { path: 'kept', content: 'work' });
  const content = '"id": 0}, \\'.repeat(1_000_000);
  expect(await call('write_file', { path: 'kept', content })).toMatch(/^error: .*over 10 MiB/);
  expect(await call('read_file', { path: 'kept' })).toBe('work');
  expect(await call('write_file', { path: 'large', content: 'x'.repeat(10_400_000) })).toMatch(/^Wrote 10400000/);
});

test("doctor's configuration finds the user's engine and sandboxes, in a client that passes on no variable", async () => {
  const world = new World(mainEngine);
  world.stateDir = join(world.dir, 'sandkeeper');
  await world.supervisor().sandbox('my-project').writeFile('note', 'from the shell');
  const env = { ...variablesFor(mainEngine), XDG_STATE_HOME: world.dir };
  const { stdout } = await sandkeeper(['doctor', '--binary', mainEngine.client, '--profile', world.profile], { env });
  expect(stdout).toContain('"mcpServers"');
  const { sandbox } = JSON.parse(stdout.slice(stdout.indexOf('\n{'))).mcpServers;
  expect(sandbox.env).toMatchObject({ DOCKER_HOST: env.DOCKER_HOST, XDG_STATE_HOME: world.dir });
  const { call } = await connect({ ...sandbox, cwd: '/' });
  expect(await call('read_file', { path: 'note' })).toBe('from the shell');
});
