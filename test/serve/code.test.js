// E2B's code-interpreter SDKs, unmodified, against one server.
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { javascriptSdk } from '../../fixtures/e2b.js';
import { notebookImage } from '../../fixtures/images/notebook.js';
import { FOREVER, PNG } from '../support/code.js';
import { ask, runPython, serveIn } from '../support/serve.js';
import { mainEngine, World } from '../support/world.js';

const e2b = javascriptSdk('@e2b/code-interpreter');
const world = new World(mainEngine, afterAll);
let [config, server, box] = [];

const create = (options) => e2b.Sandbox.create({ ...server.options, timeoutMs: 3_600_000, ...options });
const PATIENT = { timeoutMs: 170_000 };
const textOf = async (code, options) => (await box.runCode(code, { ...PATIENT, ...options })).text;

/** Resolves once the cell is running, to `{ ended }`, which gives its result or its error. */
function runningForever() {
  return new Promise((resolve) => {
    const options = { timeoutMs: 0, onStdout: () => resolve({ ended }) };
    const ended = box.runCode(`print(flush=True)\n${FOREVER}`, options).catch((error) => error);
    ended.then(() => resolve({ ended }));
  });
}

beforeAll(async () => {
  config = { image: notebookImage(mainEngine), templates: { bare: { image: mainEngine.images.bash } } };
  server = await serveIn(world, { config });
  box = await create({ envs: { GREETING: 'héllo' } });
}, 600_000);

test.each(['sync', 'async'])('the %s Python SDK analyses a CSV, and makes every call for code', async (kind) => {
  const script = fileURLToPath(new URL('python/code_cells.py', import.meta.url));
  expect(await runPython(server, script, kind, box.sandboxId)).toBe('done\n');
});

describe('the JavaScript SDK', () => {
  test('gets output, results and errors as they come, with every character whole', async () => {
    await box.restartCodeContext('default');
    const seen = [];
    const listeners = Object.fromEntries(
      ['onStdout', 'onStderr', 'onResult', 'onError'].map((name) => [name, () => seen.push(name)]),
    );
    const code = `import sys
from PIL import Image
x = 6
print('😀' * 50_000)
print('oh', file=sys.stderr)
display(Image.effect_noise((64, 64), 50), {'a': 1})
1 / 0`;
    const execution = await box.runCode(code, { ...PATIENT, ...listeners });
    expect(execution).toMatchObject({
      executionCount: 1,
      results: [{ png: PNG, isMainResult: false }, { json: { a: 1 } }],
      error: { name: 'ZeroDivisionError', value: 'division by zero', traceback: /1 \/ 0/ },
    });
    expect([execution.logs.stdout.join('') === `${'😀'.repeat(50_000)}\n`, execution.logs.stderr.join('')]).toEqual([
      true,
      'oh\n',
    ]);
    expect(new Set(seen).size).toBe(4);
    const read = "import os; os.environ['GREETING'] + os.environ.get('OWN', '')";
    expect([await textOf(read, { envs: { OWN: '!' } }), await textOf(read, { language: 'python' })]).toEqual([
      'héllo!',
      'héllo',
    ]);
  });

  test('makes, lists, restarts and removes contexts', async () => {
    const context = await box.createCodeContext({ cwd: '/tmp' });
    expect(await textOf("import os; os.getcwd(), 'x' in dir()", { context })).toBe("('/tmp', False)");
    expect(await box.listCodeContexts()).toEqual(
      expect.arrayContaining([context, { id: 'default', language: 'python', cwd: '/workspace' }]),
    );
    await box.restartCodeContext(context);
    await box.removeCodeContext(context);
    await expect(box.runCode('1', { context })).rejects.toThrow(e2b.NotFoundError);
    await expect(box.restartCodeContext(context)).rejects.toThrow(e2b.NotFoundError);
    await expect(box.removeCodeContext(context)).rejects.toThrow(e2b.NotFoundError);
    await expect(box.createCodeContext({ cwd: '/nowhere' })).rejects.toThrow(/nowhere/);
  });

  test('is told what is not offered, and what an image lacks', async () => {
    await expect(box.runCode('1', { language: 'r' })).rejects.toThrow(/501 .*any language but Python/);
    await expect(box.runCode('1', { envs: { 'no name': '' } })).rejects.toThrow(/400 .*must be a variable name/);
    const bare = await create({ template: 'bare' });
    expect(await bare.listCodeContexts()).toMatchObject([{ id: 'default' }]);
    await expect(bare.runCode('1')).rejects.toThrow(/501 .*pip install ipykernel/);

    const headers = { 'e2b-sandbox-id': box.sandboxId, 'e2b-sandbox-port': '49999' };
    const status = async (more, body = '{"code":"1"}') =>
      (await ask(server, '/execute', { method: 'POST', body, headers: { ...headers, ...more } })).status;
    const own = { 'x-access-token': box.envdAccessToken };
    expect([
      await status({}),
      await status({ 'x-access-token': bare.envdAccessToken }),
      await status({ ...own, origin: 'https://example.test' }),
      await status(own, '{"code":7}'),
    ]).toEqual([401, 401, 403, 400]);
    await bare.kill();
  });

  test("keeps its variables through a timeout, a pause and the server's death", async () => {
    await expect(box.runCode(FOREVER, { timeoutMs: 1000 })).rejects.toThrow(e2b.TimeoutError);
    expect(await textOf('x')).toBe('6');

    const { ended } = await runningForever();
    await box.pause();
    expect(await ended).toBeInstanceOf(e2b.TimeoutError);
    await box.connect({ timeoutMs: 3_600_000 });
    expect(await textOf('x')).toBe('6');

    await runningForever();
    await server.stop('SIGKILL');
    server = await serveIn(world, { config });
    box = await e2b.Sandbox.connect(box.sandboxId, server.options);
    expect(await textOf('x')).toBe('6');
  });

  test('is told when the sandbox is killed under a cell, and nothing is left', async () => {
    const { ended } = await runningForever();
    await box.kill();
    expect(await ended).toBeInstanceOf(e2b.TimeoutError);
    await expect(box.runCode('1')).rejects.toThrow(e2b.TimeoutError);
    await expect.poll(() => world.containers()).toEqual([]);
  });
});
