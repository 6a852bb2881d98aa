import { beforeAll, expect, test } from 'vitest';
import { notebookImage } from '../../fixtures/images/notebook.js';
import { FOREVER, PNG } from '../support/code.js';
import { mainEngine, World } from '../support/world.js';
import { serving } from './mcp-client.js';

let image;
beforeAll(() => {
  image = notebookImage(mainEngine);
}, 600_000);

test('run_code shows values, plots and errors, keeps variables between connections, and says when they are gone', async () => {
  const box = new World(mainEngine).box({ image });
  const { call, client } = await serving(box, { answerWithinMs: Infinity });
  const run = (code, more) => call('run_code', { code, ...more });
  await call('exec', { command: 'mkdir data; cd data' });
  expect(await run('import os; x = 6')).toBe('[The cell ran, and showed nothing.]');
  expect(await run('print(os.getcwd()); x * 7')).toBe('/workspace/data\n42\n');
  expect(await run("from IPython.display import HTML; HTML('<b>bold</b>')")).toBe('<b>bold</b>\n');
  expect(await run("print('x' * 100_000)")).toMatch(/^x{16000,17000}\n\[.*dropped.*\]\nx+\n\[The middle/);
  expect(await run(FOREVER, { timeout_seconds: 0.5 })).toMatch(/^error: .*\[The cell timed out after 500ms.*\]$/s);

  const code = `import matplotlib.pyplot as plt
plt.plot([1, x]); plt.show()
display({'image/png': 'AAAA'}, raw=True)
1 / 0`;
  expect(await client.callTool({ name: 'run_code', arguments: { code } }, { timeout: 170_000 })).toMatchObject({
    isError: true,
    content: [
      { type: 'image', mimeType: 'image/png', data: PNG },
      { type: 'text', text: /ZeroDivisionError.*\[An image was left out/s },
    ],
  });

  const hurried = await serving(box, { answerWithinMs: 1 });
  const waiting = "while not os.path.exists('go'): time.sleep(0.05)\nx";
  const [, job_id] = /Job (\S+): running/.exec(await hurried.call('run_code', { code: `import time\n${waiting}` }));
  await box.writeFile('data/go', '');
  await expect.poll(() => hurried.call('job_output', { job_id })).toMatch(/^6\n\[Job \S+: exited with code 0/);

  expect(await run('os._exit(9)')).toMatch(/^error: \[The kernel died with exit code 9/);
  expect(await run('1')).toBe('1\n[This is a new Python kernel: the variables of earlier cells are gone.]');
});
