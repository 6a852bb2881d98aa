import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { notebookImage } from '../../../fixtures/images/notebook.js';
import { evaluated, FOREVER, PNG, runningCell } from '../../support/code.js';
import { printed } from '../../support/inside.js';
import { failureOf, mainEngine, World } from '../../support/world.js';

const atEnd = [];
const hostEnv = { TOKEN: 'the first token' };
let world;
let sandbox;
let box;

beforeAll(() => {
  world = new World(mainEngine, (end) => atEnd.unshift(end));
  sandbox = { image: notebookImage(mainEngine), network: false, forwardEnv: ['TOKEN'] };
  box = world.box(sandbox, { hostEnv });
}, 600_000);
afterAll(async () => {
  for (const end of atEnd) await end();
});

describe('a cell', () => {
  test('gives its output and its value, and leaves its variables, whatever modules the workspace has', async () => {
    await box.exec(
      "for name in json socket select zmq; do echo 'raise SystemExit' >$name.py; done; echo n=40 >mine.py",
    );
    const code = 'import sys\nfrom mine import n\nprint("é😀")\nprint("oh", file=sys.stderr)\nn + 1';
    expect(await box.runCode(code)).toEqual({
      ...{ outcome: 'finished', error: null, executionCount: 1, truncated: false },
      ...{ results: [{ isMain: true, text: '41' }], stdout: 'é😀\n', stderr: 'oh\n' },
      ...{ kernelRestarted: false, kernelEnded: false, recreated: false, recreatedAs: null, refused: [], limit: null },
      durationMs: expect.any(Number),
    });
    await box.exec('rm json.py socket.py select.py zmq.py');
    expect(await evaluated(box, 'n + 2')).toBe('42');
    expect(await box.jobs()).toEqual([]);
  });

  test('shows plots, tables and data in their formats', async () => {
    await box.writeFile('sales.csv', 'month,sales\n1,10\n2,30\n');
    const seen = [];
    const plot = await box.runCode("import pandas\ndf = pandas.read_csv('sales.csv')\ndf.plot(); df.shape", {
      onResult: (result) => seen.push(result),
    });
    expect(plot).toMatchObject({ error: null, stderr: '' });
    expect(plot.results).toMatchObject([
      { isMain: true, text: '(2, 2)' },
      { isMain: false, png: PNG },
    ]);
    expect(seen).toEqual(plot.results);
    const shown = await box.runCode(
      "display(df, {'a': [1, None]}, [object], {'n': float('nan')})\n" +
        "display({'application/vnd.x+json': {'b': 2}, 'text/csv': 'a,b'}, raw=True)",
    );
    expect(shown.results).toEqual([
      { isMain: false, text: expect.stringContaining('sales'), html: expect.stringContaining('<td>30</td>') },
      { isMain: false, text: "{'a': [1, None]}", json: { a: [1, null] } },
      { isMain: false, text: '[object]' },
      { isMain: false, text: "{'n': nan}" },
      { isMain: false, other: { 'application/vnd.x+json': { b: 2 }, 'text/csv': 'a,b' } },
    ]);
  });

  test.each([
    ['def fail(): return 1 / 0\nfail()', { name: 'ZeroDivisionError', message: 'division by zero', traceback: /fail/ }],
    ['if', { name: 'SyntaxError' }],
    ['input()', { name: 'StdinNotImplementedError' }],
    ['%nothing', { name: 'UsageError' }],
    ['raise SystemExit(3)', { name: 'SystemExit', message: '3' }],
  ])('that raises is a result, in plain text: %j', async (code, error) => {
    const result = await box.runCode(code);
    expect(result).toMatchObject({ outcome: 'finished', error, kernelEnded: false });
    expect(result.error.traceback).not.toContain('\x1b');
  });

  test('can await, and has the output of the programs that it runs', async () => {
    const code = `import asyncio, os, subprocess, sys
await asyncio.sleep(0)
os.system('echo one; echo error >&2')
subprocess.run(['echo', 'two'], stdout=sys.stdout);`;
    expect(await box.runCode(code)).toMatchObject({ error: null, stdout: 'one\ntwo\n', stderr: 'error\n' });
    expect((await box.runCode('!echo three')).stdout).toMatch(/^three\r?\n$/);
  });

  test("has its own variables only while it runs, and the host's as they are now", async () => {
    const read = "import os; [os.environ.get(name) for name in ('OWN', 'TOKEN')]";
    expect(await evaluated(box, read, { env: { OWN: 'it\'s "\n' } })).toBe(`['it\\'s "\\n', 'the first token']`);
    hostEnv.TOKEN = 'the second token';
    expect(await evaluated(box, read)).toBe("[None, 'the second token']");
  });

  test('finds none of the programs that run it among its variables', async () => {
    const read = "import os; [name for name, value in os.environ.items() if 'import ' in value]";
    expect(await evaluated(box, read)).toBe('[]');
  });

  test('that prints or shows too much keeps the start and the end, and says so', async () => {
    let streamed = '';
    const code =
      "print('start', 'x' * 6_000_000, 'end')\ndisplay({'text/html': 'y' * 17_000_000}, raw=True)\n'z' * 2_000_000";
    const { stdout, results, truncated } = await box.runCode(code, { onStdout: (text) => (streamed += text) });
    expect(truncated).toBe(true);
    expect(stdout.replace(/x{100,}/g, 'X')).toMatch(/^start X\n\[\.\.\. \d+ bytes dropped \.\.\.\]\nX end\n$/);
    expect(streamed === stdout).toBe(true);
    expect(results.map(({ text }) => text.replace(/z{100,}/g, 'Z'))).toEqual([
      "'Z\n[... 951426 characters dropped ...]\nZ'",
    ]);
  });

  test('that is wrong, or has a wrong option, is refused', async () => {
    expect(await failureOf(box.runCode(7))).toMatchObject({ code: 'INVALID_OPTION', message: /Python code/ });
    expect(await failureOf(box.runCode('#'.repeat(2 ** 22 + 1)))).toMatchObject({ message: /over 4 MiB/ });
    expect(await failureOf(box.runCode('1', { context: '' }))).toMatchObject({ message: /options.context/ });
  });
});

describe('a cell is interrupted, and its variables stay,', () => {
  const cut = { error: { name: 'KeyboardInterrupt' }, kernelEnded: false };
  beforeAll(() => evaluated(box, 'import asyncio; kept = 7'));

  test.each([
    FOREVER,
    'await asyncio.sleep(600)',
    `await asyncio.sleep(0)\n${FOREVER}`,
    "import os; os.system('sleep 600')",
  ])('by its timeout: %j', async (code) => {
    const result = await box.runCode(code, { timeoutMs: 500 });
    expect(result).toMatchObject({ ...cut, outcome: 'timeout', error: { message: /timed out after 500ms/ } });
    expect(await evaluated(box, 'kept')).toBe('7');
    expect(world.processes()).not.toContain('sleep 600');
  });

  test('by its signal, which also withdraws one that waits', async () => {
    const [first, second] = [new AbortController(), new AbortController()];
    const { result } = await runningCell(box, FOREVER, { signal: first.signal });
    const waiting = box.runCode('kept = 0', { signal: second.signal });
    second.abort();
    expect(await waiting).toMatchObject({
      outcome: 'interrupted',
      executionCount: null,
      error: { message: /not begun/ },
    });
    first.abort();
    expect(await result).toMatchObject({ ...cut, outcome: 'interrupted', stdout: 'begun\n' });
    expect(await evaluated(box, 'kept')).toBe('7');
  });

  test("by interrupt(), here or in another process, but not by the timeout of another process's cell", async () => {
    const other = world.box(sandbox);
    const { result } = await runningCell(box);
    expect(await other.runCode('kept = 0', { timeoutMs: 300 })).toMatchObject({
      outcome: 'timeout',
      executionCount: null,
    });
    expect(await box.interrupt()).toMatchObject({ commandsKilled: 1 });
    expect(await result).toMatchObject({ ...cut, outcome: 'interrupted' });
    const again = await runningCell(box);
    expect(await other.interrupt({ everywhere: true })).toMatchObject({ commandsKilled: 1 });
    expect(await again.result).toMatchObject({ ...cut, outcome: 'interrupted' });
    expect(await evaluated(other, 'kept')).toBe('7');
  });

  test('by the death of its host', async () => {
    const code = JSON.stringify(`theirs = kept + 1; print(flush=True)\n${FOREVER}`);
    const host = world.host(`await supervisor.sandbox('key').runCode(${code}, { onStdout: () => say('begun') });`, {
      sandbox,
    });
    await host.hears('begun');
    host.child.kill('SIGKILL');
    expect(await evaluated(box, 'theirs')).toBe('8');
  });
});

describe('a kernel', () => {
  test('runs the cells of its context in order, and shares nothing with another', async () => {
    const cells = ['order = []', ...[1, 2, 3].map((n) => `order.append(${n})`), 'order'];
    expect((await Promise.all(cells.map((code) => evaluated(box, code)))).at(-1)).toBe('[1, 2, 3]');
    await printed(box, 'mkdir -p sub; export FROM_SHELL=yes', { shell: 'mine' });
    const name = '../a "name"\0';
    expect(await box.codeContexts.create(name, { cwd: 'sub', shell: 'mine' })).toEqual({ name, cwd: '/workspace/sub' });
    const look = "import os; ('order' in dir(), os.getcwd(), os.environ['FROM_SHELL'])";
    expect(await evaluated(box, look, { context: name })).toBe("(False, '/workspace/sub', 'yes')");
    expect(await box.codeContexts.list()).toEqual([
      { name, cwd: '/workspace/sub' },
      { name: 'default', cwd: '/workspace' },
    ]);

    const start = "import subprocess; subprocess.Popen(['sleep', '601'], start_new_session=True)";
    await evaluated(box, start, { context: name });
    const { result } = await runningCell(box, FOREVER, { context: name });
    await box.codeContexts.remove(name);
    expect(await result).toMatchObject({ outcome: 'lost', kernelEnded: true });
    expect(world.processes()).not.toContain('sleep 601');
    expect(await box.codeContexts.list()).toMatchObject([{ name: 'default' }]);
    expect(await failureOf(box.codeContexts.restart(name))).toMatchObject({ code: 'NOT_FOUND' });
    expect(await failureOf(box.codeContexts.create('lost', { cwd: 'none' }))).toMatchObject({ reason: 'not-found' });
  });

  test('that dies, or heeds no interrupt, is reported by its cell and by the next; one that was restarted is not', async () => {
    expect(await box.runCode('import ctypes; print("last", flush=True); ctypes.string_at(0)')).toMatchObject({
      ...{ outcome: 'crashed', kernelEnded: true },
      error: { name: 'DeadKernelError', message: /signal 11.*variables are gone/ },
    });
    const deaf = 'import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)';
    const stopping = new AbortController();
    const options = { signal: stopping.signal, onStdout: () => stopping.abort() };
    expect(await box.runCode(`${deaf}; print(flush=True)\n${FOREVER}`, options)).toMatchObject({
      ...{ outcome: 'interrupted', kernelRestarted: true, kernelEnded: true, executionCount: 1 },
      error: { message: /could not be stopped.*variables are gone/ },
    });
    expect(await box.runCode('exit()')).toMatchObject({
      outcome: 'finished',
      kernelRestarted: true,
      kernelEnded: true,
    });
    await box.codeContexts.restart('default');
    expect(await box.runCode('1')).toMatchObject({ error: null, kernelRestarted: false, executionCount: 1 });
  });
});
