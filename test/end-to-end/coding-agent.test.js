// A real coding agent works on a private copy, and its user reviews and applies that from the command line.
import { randomBytes } from 'node:crypto';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { codingAgent } from '../../fixtures/coding-agent.js';
import { flagsFor, installed, sandkeeper } from '../support/installed.js';
import { NO_HOST_PROXY, site } from '../support/network.js';
import { HostProject } from '../support/projects.js';
import { scriptedModel } from '../support/scripted-model.js';
import { Terminal } from '../support/tmux.js';
import { mainEngine, PACKAGE_ROOT, scratchFolder, World } from '../support/world.js';

const TEST = 'make --always-make --silent && python3 -m unittest';
const LOOK =
  "grep -ls 'sk-[r]eal' /proc/*/environ; grep -rls 'sk-[r]eal' /workspace /root /tmp /etc; echo nothing else";
const shell = (command) => ['run_shell_command', { command, is_background: false }];
const STEPS = [
  shell(TEST),
  ['edit', { file_path: '/workspace/sum.c', old_string: 'a - b', new_string: 'a + b' }],
  shell(TEST),
  shell(LOOK),
];

const modelBehind = (authorization, results) => (request, response) =>
  request.headers.authorization === authorization
    ? scriptedModel(STEPS, 'The sum is mended.', results)(request, response)
    : response.writeHead(401).end();

test('an agent edits the project and runs its tests without the token, and diff and apply bring the work home', {
  timeout: 400_000,
}, async () => {
  const [world, root] = [new World(mainEngine), scratchFolder()];
  cpSync(join(PACKAGE_ROOT, 'test/samples/project'), root, { recursive: true });
  const project = HostProject.committed({}, root).write({ '.env': 'sk-real-in-a-file', '.git/info/exclude': '.env\n' });
  const [token, results] = [`Bearer sk-real-${randomBytes(8).toString('hex')}`, []];
  const model = await site('http://127.0.0.1', { answer: modelBehind(token, results) });
  const cli = (...args) => sandkeeper([...flagsFor(world), ...args]);
  const before = project.tree();

  const settings = [
    ...[
      '--project',
      root,
      '--image',
      mainEngine.images.debian,
      '--allow',
      model.host,
      '--credential',
      `${model.host}:authorization=MODEL_TOKEN`,
    ],
    ...['--mount', `${process.execPath}:/usr/local/bin/node:ro`, '--mount', `${codingAgent()}:/opt/agent:ro`],
    ...['--setup', `mkdir ~/.qwen && echo '{ "privacy": { "usageStatisticsEnabled": false } }' >~/.qwen/settings.json`],
  ];
  const agent = [
    // The model's server is on the host's loopback, which the agent would otherwise take for the sandbox's own.
    ...[
      'env',
      'NO_PROXY=',
      'no_proxy=',
      `OPENAI_BASE_URL=${model.url}/v1`,
      'OPENAI_API_KEY=stand-in',
      'OPENAI_MODEL=scripted',
    ],
    ...['/opt/agent/node_modules/.bin/qwen', '--yolo', 'Mend the sum.'],
  ];
  const argv = [installed.binary, ...flagsFor(world), 'run', '-t', ...settings, 'fix', '--', ...agent];
  const terminal = new Terminal(argv, { ...NO_HOST_PROXY, MODEL_TOKEN: token });
  await expect.poll(() => terminal.screen(), { timeout: 300_000 }).toMatch('<ended');
  expect(terminal.screen()).toMatch(/The sum is mended.*<ended 0>/s);
  expect(results).toMatchObject([/-1 != 5/, /sum\.c/, /Ran 1 test.*OK/, /Output: nothing else/]);
  expect(project.tree()).toEqual(before);

  await cli('stop', 'fix');
  expect(await cli('diff', 'fix')).toMatchObject({
    code: 0,
    stdout: /^diff --git a\/sum.c b\/sum.c\n.*^-.*a - b.*^\+.*a \+ b/ms,
  });
  expect(await cli('apply', 'fix')).toMatchObject({
    code: 0,
    stdout: 'modified: sum.c\nApplied to the working tree.\n',
  });
  expect([project.git('status', '--short'), project.read('sum.c').includes('a + b')]).toEqual([' M sum.c', true]);
});
