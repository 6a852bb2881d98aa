import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { flagsFor, installed, sandkeeper } from '../../support/installed.js';
import { HostProject } from '../../support/projects.js';
import { Terminal } from '../../support/tmux.js';
import { mainEngine, World } from '../../support/world.js';

test('what an MCP client did in a project is shown safely, paged and applied, on a sandbox that is asleep', async () => {
  const world = new World(mainEngine);
  const project = HostProject.committed({
    Dockerfile: `FROM ${mainEngine.images.bash}\nENV BUILT=yes`,
    a: 'one\n',
    b: 'one\n',
  });
  const cli = (...args) => sandkeeper([...flagsFor(world), ...args]);
  const flags = [
    '--project',
    '.',
    '--build',
    'Dockerfile',
    '--service',
    'web:8000=httpd -f -p 8000',
    '--sleep-after',
    '0s',
  ];
  const transport = new StdioClientTransport({
    ...{ command: installed.binary, args: [...flagsFor(world), 'mcp', '--key', 'fix', ...flags] },
    ...{ cwd: project.root, stderr: 'pipe' },
  });
  let progress = '';
  transport.stderr.on('data', (text) => (progress += text));
  const client = new Client({ name: 'tests', version: '1' });
  await client.connect(transport);
  onTestFinished(() => client.close());
  const { tools } = await client.listTools();
  expect(tools.filter(({ name }) => /apply/.test(name))).toEqual([]);
  expect(tools.find(({ name }) => name === 'exec').description).toMatch(/private copy.*"fix".*web \(port 8000\)/);
  const command = String.raw`printf '\t\033[2Jtwo\r\n' >>a; printf '\0' >image; ln -s /etc out; pidof httpd && echo $BUILT`;
  expect((await client.callTool({ name: 'exec', arguments: { command } })).content[0].text).toMatch('yes');
  await client.close();
  expect(progress).toMatch('ENV BUILT=yes');
  await expect.poll(() => world.states()).toEqual(['exited']);

  expect(await cli('diff', 'fix', '--stat', '--sleep-after', '1h')).toMatchObject({
    stdout: ' a     |   1 +\n image | Bin\n 2 files changed, 1 insertion(+), 0 deletions(-)\n',
    stderr: 'sandkeeper: warning: out is left out: it is a link that leads out of the project.\n',
  });
  const terminal = new Terminal([installed.binary, ...flagsFor(world), 'diff', 'fix'], {
    GIT_PAGER: 'sed s/^/paged:/',
  });
  await terminal.shows(/paged:\+\s+\\u001b\[2Jtwo\\r\n.*paged:Binary files differ\n<ended 0>/s);
  expect(terminal.screen('-e')).toMatch('\x1b[32m+');

  project.write({ a: 'other\n' });
  expect(await cli('apply', 'fix')).toMatchObject({ code: 1, stderr: /conflicting changes in a\./ });
  expect(await cli('apply', 'fix', '--branch', 'work')).toMatchObject({
    code: 0,
    stdout: /^modified: a\nadded: {4}image\nThe branch work is at \w{12}/,
  });
  project.write({ a: 'one\n', b: 'two\n' });
  expect(JSON.parse((await cli('sync', 'fix', '--json')).stdout)).toEqual({
    files: [{ path: 'b', status: 'modified' }],
  });
  expect(await cli('diff', 'fxi')).toMatchObject({ code: 1, stderr: /Did you mean "fix".*has no project/s });
  expect(await cli('run', '-t', 'fix', '--', 'true')).toMatchObject({ code: 125, stderr: /-t needs a terminal/ });
  expect(await cli('run', '--setup', String.raw`printf 'one\n\033two'; false`, 'fix', '--', 'true')).toMatchObject({
    code: 125,
    stderr: /It ended with:\n {4}one\n {4}\\u001btwo\n$/,
  });
  expect(world.containers()).toHaveLength(1);
});
