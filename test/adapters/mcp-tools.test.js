// The official client, and a server in this process.
import fc from 'fast-check';
import { beforeEach, describe, expect, test } from 'vitest';
import { printed } from '../support/inside.js';
import { sharingWorld } from '../support/ports.js';
import { mainEngine, World } from '../support/world.js';
import { serving } from './mcp-client.js';
import { edits, faultIn, png, saved } from './samples.js';

const UNTIL_TOLD = 'until [ -e /workspace/go ]; do sleep 0.05; done';
const jobIn = (text) => /Job (\S+):/.exec(text)[1];

describe('over MCP', () => {
  let world, box, call, client;
  sharingWorld(mainEngine, (shared) => {
    world = shared;
    box = world.box();
  });
  beforeEach(async () => {
    await printed(box, 'cd /workspace; rm -rf ./*');
    ({ call, client } = await serving(box));
  });

  test('an edit that is sent with a cd is of one file, and says which', async () => {
    for (let round = 0; round < 5; round++) {
      await call('exec', { command: 'cd /workspace; mkdir -p A B; echo "A old" >A/f; echo "B old" >B/f; cd A' });
      const edit = { path: 'f', old_text: 'old', new_text: 'new' };
      const [, said] = await Promise.all([call('exec', { command: 'cd ../B' }), call('edit_file', edit)]);
      expect(await printed(box, 'cat /workspace/A/f /workspace/B/f')).toBe('A old\nB new');
      expect(said).toContain('/workspace/B/f');
    }
  });

  test('calls that are sent together take effect in that order', async () => {
    const results = await Promise.all([
      call('write_file', { path: 'a', content: '1' }),
      call('write_file', { path: 'b', content: '2' }),
      call('exec', { command: 'cat a b; sleep 0.2; echo 3 >c' }),
      call('read_file', { path: 'c' }),
    ]);
    expect(results.slice(2)).toEqual(['12\n[Exit code 0]', '3\n']);
  });

  test('each connection has its own directory and variables', async () => {
    const other = await serving(box);
    await other.call('exec', { command: 'cd /tmp; WHO=other' });
    await call('write_file', { path: './mine', content: 'x' });
    expect(await call('exec', { command: 'echo "$WHO" /workspace/*' })).toBe(' /workspace/mine\n[Exit code 0]');
    expect(await other.call('write_file', { path: 'theirs', content: '' })).toBe('Wrote 0 bytes to /tmp/theirs.');
    expect(await other.call('start_job', { command: 'echo $WHO $PWD' })).toMatch(/^other \/tmp\n|running/);
    expect(await call('write_file', { path: '~/x', content: '' })).toBe('Wrote 0 bytes to /root/x.');
  });

  test('servers that name a shell share it', async () => {
    await (await serving(box, { shell: 'ours' })).call('exec', { command: 'cd /tmp' });
    expect(await (await serving(box, { shell: 'ours' })).call('exec', { command: 'pwd' })).toMatch(/^\/tmp\n/);
  });

  test('the shells of past connections do not pile up, and a connection that loses its own is told', async () => {
    await call('exec', { command: 'cd /tmp' });
    await printed(box, 'cd /tmp', { shell: 'of the host' });
    for (let count = 0; count < 36; count++) await (await serving(box)).call('exec', { command: 'cd /etc' });
    expect(Number(await printed(box, 'ls -d /var/lib/sandkeeper/shells/*/ | wc -l'))).toBeLessThanOrEqual(35);
    expect(await printed(box, 'pwd', { shell: 'of the host' })).toBe('/tmp');
    expect(await call('exec', { command: 'pwd' })).toMatch(/^\/workspace\n\[This connection's shell is new/);
  });

  test('the shells that go are those that were used longest ago, though all were used in one second', async () => {
    const marks = Array.from({ length: 40 }, (_, n) => `${n + 10}.mcp`);
    const shells = 'mkdir -p /var/lib/sandkeeper/shells && cd /var/lib/sandkeeper/shells';
    await printed(box, `(${shells} && for mark in ${marks.join(' ')}; do : >$mark; sleep 0.01; done)`);
    await call('exec', { command: 'true' });
    expect((await printed(box, `(${shells} && echo ??.mcp)`)).split(' ')).toEqual(marks.slice(-31));
  });

  test('edit_file changes no byte outside the edit, whatever the encoding, the mark and the line ends', async () => {
    const property = fc.asyncProperty(edits, async (edit) => {
      await box.writeFile('/workspace/f', edit.bytes);
      const said = await call('edit_file', { path: '/workspace/f', old_text: edit.oldText, new_text: edit.newText });
      expect([said, faultIn(await box.readFile('/workspace/f'), edit)]).toEqual([/^Replaced/, undefined]);
    });
    await fc.assert(property, { seed: 20, numRuns: 20, endOnFailure: true });
  });

  test('an edit with LF matches a file with CRLF, and keeps it so', async () => {
    await box.writeFile('f', 'red\r\ngreen\r\n');
    await call('edit_file', { path: 'f', old_text: 'red\ngreen', new_text: 'red\nblue\ngreen' });
    expect(String(await box.readFile('f'))).toBe('red\r\nblue\r\ngreen\r\n');
  });

  test.each(['UTF-16LE', 'UTF-16BE'])('a %s file is edited and paged as its mark says', async (name) => {
    const lines = Array.from({ length: 9000 }, (_, n) => `\u0a00\u0a0a😀 ${n + 1}\r\n`).join('');
    await box.writeFile('f', saved(name, 'n=1\r\n'));
    await call('edit_file', { path: 'f', old_text: '1', new_text: '25' });
    expect(await box.readFile('f')).toEqual(saved(name, 'n=25\r\n'));
    expect(await call('read_file', { path: 'f' })).toBe('n=25\r\n');
    await box.writeFile('f', saved(name, lines));
    let read = '';
    for (let offset = 1; offset; ) {
      const [, text, next] = /^(.*?)(?:\[Lines .* offset (\d+)\.\])?$/s.exec(
        await call('read_file', { path: 'f', offset }),
      );
      [read, offset] = [read + text, Number(next)];
    }
    expect(read).toBe(lines);
  });

  test('text of an unknown encoding is said to be so, and none is guessed', async () => {
    await box.writeFile('f', saved('Latin-1', 'title=Café\nn=1\n'));
    expect(await call('read_file', { path: 'f' })).toMatch(/^title=Caf\ufffd\nn=1\n\[The file is not UTF-8/);
    expect(await call('edit_file', { path: 'f', old_text: 'n=1', new_text: 'n=é' })).toMatch(/^error: .*iconv/);
    await box.writeFile('f', `\ufffd${'张'.repeat(20_000)}`);
    expect(await call('read_file', { path: 'f' })).toMatch(/^\ufffd张+\n\[Line 1 was cut[^[]*$/);
  });

  test('a log with a stray NUL is text', async () => {
    await box.writeFile('log', 'started\n\0\0\0\0\0\0stopped\n');
    expect(await call('read_file', { path: 'log' })).toMatch(/^started\n␀{6}stopped\n\[.*NUL/);
  });

  test('an image that a provider would refuse is a message', async () => {
    const read = (bytes) => box.writeFile('a.png', bytes).then(() => call('read_file', { path: 'a.png' }));
    expect(await read(png(1280, 12_000))).toMatch(/^error: .*1280 by 12000/);
    expect(await read(png(8, 8).subarray(0, 40))).toMatch(/^error: .*cut short/);
    expect(await read(png(8000, 8))).toBe('image/png');
  });

  test('a name that only looks right gets the real one', async () => {
    await box.writeFile('cafe\u0301/Shot 9.41\u202fAM.txt', 'found');
    const said = await call('read_file', { path: 'caf\u00e9/Shot 9.41 AM.txt' });
    expect(said).toContain('"/workspace/cafe\\u0301/Shot 9.41\\u202fAM.txt"');
    expect(await call('read_file', { path: JSON.parse(/"\/.*"/.exec(said)[0]) })).toBe('found');
    expect(await call('list_files', { depth: 2 })).toContain('9.41\\u202fAM');
  });

  test('arguments work as real clients send them, and one that would change the meaning is refused', async () => {
    const extras = { wait_for_previous: true, description: 'Counts' };
    const input = { command: 'seq 3 >f', cwd: '', stdin: null, timeout_seconds: '30', ...extras };
    expect(await call('exec', input)).toBe('[Exit code 0]');
    expect(await call('edit_file', { path: 'f', old_text: '1', new_text: '0', replace_all: 'false' })).toMatch(
      /^Replaced/,
    );
    expect(await call('write_file', { path: 'f', content: '4', append: true })).toMatch(/^error: .*"append"/);
    expect(await call('read_file', { path: 'f', offset: 0, lines: 1 })).toMatch(
      /^0\n2\n3\n\[There is no argument "lines"/,
    );
  });

  test('the schemas hold only keywords that every client takes', async () => {
    const { tools } = await client.listTools();
    const schemas = tools.flatMap(({ inputSchema }) => [inputSchema, ...Object.values(inputSchema.properties)]);
    const keywords = 'description maximum minLength minimum properties required type';
    expect([...new Set(schemas.flatMap(Object.keys))].sort().join(' ')).toBe(keywords);
  });

  test("a job's pages join up to its output, with no character split", async () => {
    const command = "printf '\\377'; yes 张😀 | head -9000; printf '\\377\\377'";
    const job_id = jobIn(await call('start_job', { command }));
    expect(await call('job_output', { job_id, wait_seconds: 40 })).toMatch(/^[张😀\n]+\ufffd{2}\n\[/u);
    let read = '';
    for (let offset = 0; offset >= 0; ) {
      const page = await call('job_output', { job_id, offset });
      read += page.slice(0, page.indexOf('[')).replaceAll('\n', '');
      offset = Number(/next, .* offset (\d+)/.exec(page)?.[1]);
    }
    expect(read).toBe(`\ufffd${'张😀'.repeat(9000)}\ufffd\ufffd`);
  });

  test('a long command goes on as a job before the client gives up, and moves no later call', async () => {
    const quick = await serving(box, { answerWithinMs: 1500 });
    const ask = (name, input) => quick.call(name, input, { timeout: 20_000 });
    await ask('exec', { command: 'mkdir app; cd app' });
    const [first, second] = await Promise.all([
      ask('exec', { command: `cd /tmp; echo begun; ${UNTIL_TOLD}; echo ended; exit 3` }),
      ask('exec', { command: 'touch /workspace/too-early' }),
    ]);
    expect([first, second]).toEqual([/goes on as a job/, /^error: Nothing was done.*still running/]);
    const job_id = jobIn(first);
    expect(await ask('job_output', { job_id, wait_seconds: 3600 })).toMatch(`${job_id}: running`);
    expect(await ask('list_jobs')).toMatch(`${job_id}\trunning`);
    await ask('write_file', { path: '../go', content: '' });
    await expect.poll(() => ask('job_output', { job_id })).toMatch(/^begun\nended\n.*exited with code 3/);
    expect(await ask('write_file', { path: 'f', content: '' })).toBe('Wrote 0 bytes to /workspace/app/f.');
    expect(await ask('exec', { command: 'pwd; ls ..' })).toBe('/workspace/app\napp\ngo\n[Exit code 0]');
  });

  test('commands that go on as jobs are few, can be killed, and end with their connection', async () => {
    const quick = await serving(box, { answerWithinMs: 1 });
    const said = [];
    for (let count = 0; count < 5; count++) said.push(await quick.call('exec', { command: `sleep 60${count}` }));
    expect(said[4]).toMatch(/^error: .*too many/);
    expect(await quick.call('kill_job', { job_id: jobIn(said[0]) })).toMatch('killed');
    expect(world.processes()).not.toContain('sleep 600');
    await quick.client.close();
    await expect.poll(() => world.processes().join()).not.toContain('sleep 60');
  });
});

test("a command that goes on as a job keeps the sandbox's own timeout, and says so", async () => {
  const box = new World(mainEngine).box({ timeoutMs: 4000 });
  await box.prewarm();
  const { call } = await serving(box, { answerWithinMs: 1 });
  const said = await call('exec', { command: 'sleep 600' });
  expect(said).toMatch('4 s after it began');
  await expect.poll(() => call('job_output', { job_id: jobIn(said) })).toMatch(/killed.*timed out/s);
});
