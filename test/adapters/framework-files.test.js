// Each framework's own file tools, on files that are not plain UTF-8.
import { createWorkspaceTools, Workspace } from '@mastra/core/workspace';
import { Manifest } from '@openai/agents-core/sandbox';
import { beforeEach, describe, expect, test } from 'vitest';
import { toAiSdk } from '../../dist/adapters/ai-sdk/index.js';
import { toDeepAgents } from '../../dist/adapters/deepagents/index.js';
import { toMastra } from '../../dist/adapters/mastra/index.js';
import { toOpenAiAgents } from '../../dist/adapters/openai-agents/index.js';
import { printed } from '../support/inside.js';
import { sharingWorld } from '../support/ports.js';
import { failureOf, mainEngine } from '../support/world.js';
import { png, saved } from './samples.js';

async function mastraTool(box, name, input) {
  const sandbox = toMastra(box);
  const workspace = new Workspace({ sandbox, filesystem: sandbox.filesystem });
  const tools = await createWorkspaceTools(workspace);
  return tools[`mastra_workspace_${name}`].execute(input, { workspace }).catch(String);
}

const prefixed = (sign, text) => text.replace(/^/gm, sign);

/** Each replaces whole lines. */
const EDITORS = {
  deepagents: (box, path, from, to) => toDeepAgents(box).edit(path, from, to),
  'OpenAI Agents': (box, path, from, to) =>
    toOpenAiAgents(box).updateFile({ path, diff: `@@\n${prefixed('-', from)}\n${prefixed('+', to)}\n` }),
  Mastra: (box, path, old_string, new_string) => mastraTool(box, 'edit_file', { path, old_string, new_string }),
};

const openAiSession = (box) => toOpenAiAgents(box).create({ manifest: new Manifest() });

/** Each gives what the model is told of an image, or `image` if it is sent. */
const VIEWERS = {
  deepagents: async (box, path) => (await toDeepAgents(box).read(path)).error ?? 'image',
  'OpenAI Agents': async (box, path) =>
    (await openAiSession(box)).viewImage({ path }).then(
      ({ type }) => type,
      ({ name }) => name,
    ),
  Mastra: (box, path) => mastraTool(box, 'read_file', { path }).then((said) => (said.data ? 'image' : said)),
};

describe('in a framework', () => {
  let box;
  sharingWorld(mainEngine, (world) => {
    box = world.box({ image: mainEngine.images.debian });
  });
  beforeEach(() => printed(box, 'rm -rf /workspace/*'));

  describe.each(Object.entries(EDITORS))('%s', (framework, edit) => {
    test.each([
      ['CRLF', 'UTF-8', 'red\r\ngreen\r\nend', 'red\r\nblue\r\n25\r\nend'],
      ['mixed line ends', 'UTF-8', 'a\nred\r\ngreen\r\nb\n', 'a\nred\r\nblue\r\n25\r\nb\n'],
      ['a UTF-8 mark', 'UTF-8 with a mark', 'red\ngreen\né\n', 'red\nblue\n25\né\n'],
      ['UTF-16', 'UTF-16BE', 'red\r\ngreen\r\né\r\n', 'red\r\nblue\r\n25\r\né\r\n'],
    ])('an edit keeps %s', async (_, encoding, before, after) => {
      await box.writeFile('f.txt', saved(encoding, before));
      await edit(box, 'f.txt', 'red\ngreen', 'red\nblue\n25');
      expect(await box.readFile('f.txt')).toEqual(saved(encoding, after));
    });

    test('an edit changes no byte of an unknown encoding', async () => {
      await box.writeFile('f.txt', saved('Latin-1', 'title=Café\nn=1\n'));
      const said = await edit(box, 'f.txt', 'n=1', 'n=2');
      const isRefused = framework === 'Mastra';
      expect(await box.readFile('f.txt')).toEqual(saved('Latin-1', `title=Café\nn=${isRefused ? 1 : 2}\n`));
      expect(/not UTF-8/.test(said)).toBe(isRefused);
    });

    test('an image that a provider would refuse is a message', async () => {
      const view = (bytes) => box.writeFile('a.png', bytes).then(() => VIEWERS[framework](box, 'a.png'));
      expect(await view(png(1280, 12_000))).toMatch(/12000|oversized/);
      expect(await view(png(8, 8).subarray(0, 40))).toMatch('damaged');
      expect(await view(png(8, 8))).toBe('image');
    });

    test('a name that only looks right gets the real one', async () => {
      await box.writeFile('9.41\u202fAM.png', png(8, 8));
      expect(await VIEWERS[framework](box, '9.41 AM.png')).toContain('9.41\\u202fAM.png');
    });
  });

  test('deepagents reads text by its mark, says when it has no known encoding, and finds lines in it', async () => {
    const backend = toDeepAgents(box);
    await box.writeFile('a.txt', saved('UTF-16LE', '1\n张\n3\n'));
    await box.writeFile('b.txt', saved('Latin-1', 'title=Café\n'));
    expect(await backend.read('a.txt', 1, 1)).toMatchObject({
      content: '张\n',
      startLine: 2,
      endLine: 2,
      nextOffset: 2,
    });
    expect(await backend.read('b.txt')).toMatchObject({
      content: /^title=Caf\ufffd \[The file is not UTF-8/,
      totalLines: 1,
    });
    expect((await backend.grep('title', '/workspace')).matches).toMatchObject([{ path: '/workspace/b.txt', line: 1 }]);
  });

  test('the AI SDK reads text by its mark and writes it back so, and is asked for an encoding that nothing says', async () => {
    const session = toAiSdk(box);
    await box.writeFile('a', saved('UTF-16LE', 'n=1\r\n'));
    const text = await session.readTextFile({ path: 'a' });
    await session.writeTextFile({ path: 'a', content: text.replace('1', '25') });
    expect([text, await box.readFile('a')]).toEqual(['n=1\r\n', saved('UTF-16LE', 'n=25\r\n')]);
    await box.writeFile('b', saved('Latin-1', 'Café'));
    expect(await failureOf(session.readTextFile({ path: 'b' }))).toMatchObject({ message: /not UTF-8.*`encoding`/ });
    expect(await session.readTextFile({ path: 'b', encoding: 'latin1' })).toBe('Café');
  });

  test('edits that are sent together all take effect, before the command that follows them', async () => {
    const [backend, client, session, sandbox] = [toDeepAgents(box), toOpenAiAgents(box), toAiSdk(box), toMastra(box)];
    const last = async (...calls) => (await Promise.all(calls)).at(-1);
    const patch = (from, to) => client.updateFile({ path: 'f', diff: `@@\n-${from}\n+${to}\n` });
    await box.writeFile('f', 'a\nb\n');
    expect(
      await last(backend.edit('f', 'a', 'c'), backend.edit('f', 'b', 'd'), backend.execute('cat f')),
    ).toMatchObject({ output: 'c\nd\n' });
    expect(await last(patch('c', 'e'), patch('d', 'f'), client.run({ commands: ['cat f'] }))).toMatchObject({
      output: [{ stdout: 'e\nf\n' }],
    });
    expect(
      await last(session.writeTextFile({ path: 'f', content: 'g' }), session.run({ command: 'cat f' })),
    ).toMatchObject({ stdout: 'g' });
    expect(await last(sandbox.filesystem.appendFile('f', 'h'), sandbox.executeCommand('cat f'))).toMatchObject({
      stdout: 'gh',
    });
  });
});
