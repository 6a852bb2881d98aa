import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { createSupervisor, local } from '../../../dist/index.js';
import { notebookImage, notebookPackages } from '../../../fixtures/images/notebook.js';
import { evaluated, runningCell } from '../../support/code.js';
import { printed } from '../../support/inside.js';
import { failureOf, mainEngine, scratchFolder, World } from '../../support/world.js';

let image;
beforeAll(() => {
  image = notebookImage(mainEngine);
}, 600_000);

const HAS_X = "'x' in dir()";
const WITHOUT_X = { results: [{ text: 'False' }], executionCount: 1 };

test('a kernel outlasts a snapshot and keeps no sandbox awake; after a fork or a sleep, the cell says that it is new', async () => {
  const world = new World(mainEngine);
  const box = world.box({ image }, { retention: { sleepMs: 0 } });
  await evaluated(box, "x = 1; open('file', 'w').write('kept')");
  const twin = await box.fork('twin');
  expect(await twin.runCode(`print(open('file').read()); ${HAS_X}`)).toMatchObject({
    ...{ ...WITHOUT_X, stdout: 'kept\n', kernelRestarted: true },
  });
  await twin.destroy();
  expect(await evaluated(box, 'x')).toBe('1');
  await box.release();
  await expect.poll(() => world.states()).toEqual(['exited']);
  expect(await box.runCode(HAS_X)).toMatchObject({ ...WITHOUT_X, kernelRestarted: true, recreated: false });
});

test("stop() ends a cell, this process's or another's, and each result says that the variables are gone", async () => {
  const world = new World(mainEngine);
  const [box, other] = [world.box({ image }), world.box({ image })];
  const own = await runningCell(box);
  expect(await box.stop()).toMatchObject({ commandsKilled: 1, jobsKilled: 0, container: 'removed' });
  expect(await own.result).toMatchObject({ outcome: 'interrupted', kernelEnded: true });
  expect(await box.codeContexts.list()).toEqual([]);
  expect(world.containers()).toEqual([]);

  const theirs = await runningCell(box);
  await other.stop();
  expect(await theirs.result).toMatchObject({ outcome: 'lost', kernelEnded: true, error: { name: 'DeadKernelError' } });
});

test('a cell runs as the user, behind the rules and within the limits, and its result tells of them', async () => {
  const world = new World(mainEngine);
  const box = world.box({ image, user: '1234:1234', memoryMb: 300, network: { allow: ['allowed.test'] } });
  const fetch = "import os, urllib.request; print(os.getuid()); urllib.request.urlopen('http://refused.test')";
  expect(await box.runCode(fetch)).toMatchObject({
    ...{ stdout: '1234\n', error: { name: 'HTTPError' } },
    refused: [{ host: 'refused.test', port: 80 }],
  });
  expect(await box.runCode("x = b'x' * (600 << 20)")).toMatchObject({
    ...{ outcome: 'crashed', limit: 'memory', kernelEnded: true },
    error: { message: /out of memory/ },
  });
  expect(await printed(box, 'echo alive')).toBe('alive');
});

test('a kernel starts under gVisor', async () => {
  const world = new World(mainEngine);
  const backend = world.backend({ extraArgs: ['--runtime=runsc'] });
  expect(await evaluated(world.box({ image, network: false }, { backend }), '1 + 1')).toBe('2');
});

test('an image with no Python, no kernel or a broken one is UNSUPPORTED, and the error says what to do', async () => {
  const supervisor = new World(mainEngine).supervisor();
  const bare = supervisor.sandbox('bare');
  expect(await failureOf(bare.runCode('1'))).toMatchObject({ code: 'UNSUPPORTED', message: /no python3.*ipykernel/ });
  expect(await bare.codeContexts.list()).toEqual([]);

  const box = supervisor.sandbox('python', { image: mainEngine.images.debian });
  expect(await failureOf(box.runCode('1'))).toMatchObject({
    code: 'UNSUPPORTED',
    message: /\/usr\/bin\/python3 has none.*pip install ipykernel/,
  });
  await printed(box, 'mkdir -p site/ipykernel && : >site/ipykernel/__init__.py && export PYTHONPATH=$PWD/site');
  expect(await failureOf(box.runCode('1'))).toMatchObject({
    code: 'UNSUPPORTED',
    message: /did not start.*No module/s,
  });
});

test('local() runs cells, however long the path of its folder', async () => {
  const folder = scratchFolder();
  const supervisor = createSupervisor({
    ...{ backend: local({ directory: join(folder, 'long'.repeat(30)) }), stateDir: join(folder, 'state') },
    sandbox: { env: { PYTHONPATH: notebookPackages() } },
  });
  onTestFinished(() => supervisor.stopAll().finally(() => supervisor.close()));
  const box = supervisor.sandbox('key');
  const pid = await evaluated(box, 'import os; x = 2; os.getpid()');
  expect(await evaluated(box, 'x')).toBe('2');
  await box.stop();
  await expect.poll(() => printed(box, `grep -c . /proc/${pid}/cmdline 2>/dev/null || :`)).toMatch(/^0?$/);
});
