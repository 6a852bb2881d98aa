import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toBytes } from '../../dist/link/files/entry.js';
import { MODE } from '../../dist/link/project.js';
import { sandboxOptions } from '../../dist/options/sandbox.js';
import { diff } from '../../dist/project/diff.js';
import { undoInterrupted, writeAll } from '../../dist/project/host/journal.js';
import { readDevcontainer } from '../../dist/project/image/devcontainer.js';
import { Remote, Scratch, Source } from '../../dist/project/index.js';
import { isSafePath, isUnsafeLink, objectionTo } from '../../dist/project/paths.js';
import { withoutCredentials } from '../../dist/project/transfer/settings.js';
import { NEVER } from '../../dist/util/abort.js';
import { keepingAlive } from '../../dist/util/timing.js';

function folderWith(files) {
  const root = mkdtempSync(join(tmpdir(), 'sandkeeper-test-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(join(root, path, '..'), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return root;
}

const file = (text) => ({ mode: MODE.plain, data: Buffer.from(text) });

test("a path can't name the repository, on any file system, or leave the project", () => {
  const unsafe = [
    '',
    '/a',
    'a//b',
    '../a',
    'a/./b',
    'a\0',
    '.git',
    'a/.GIT/config',
    '.git. ',
    'git~1/x',
    'a\\.git\\b',
    '.git::$DATA',
    '.g\u200cit/x',
    '.sandkeeper-apply/plan.json',
    'a/.GitIgnore',
  ];
  expect(unsafe.map(toBytes).filter(isSafePath)).toEqual([]);
  expect(['.gitignore', '.github/x', 'a.git/b', '..a', 'ü\n'].map(toBytes).every(isSafePath)).toBe(true);
});

test('a link must stay in the project, whatever other links do', () => {
  const isUnsafe = (target) => isUnsafeLink('a/link', { mode: MODE.link, data: Buffer.from(target) });
  expect(['/etc', '../..', '../../x', 'b/../x', '../.git/config', ''].filter((target) => !isUnsafe(target))).toEqual(
    [],
  );
  expect(['x', './x/', '../x/y', '..', '.'].filter(isUnsafe)).toEqual([]);
});

test('no folder can be made a repository', () => {
  const heads = [
    ['a/HEAD', 'ref: refs/heads/main\n'],
    ['a/Head', `${'0'.repeat(40)}\n`],
    ['a/head', '<title>\n'],
    ['a/b', 'ref: refs/x'],
  ];
  expect(heads.map(([path, text]) => objectionTo(path, file(text)) !== undefined)).toEqual([true, true, false, false]);
});

test.each([
  ['https://token@example.test/a.git', 'https://example.test/a.git'],
  ['https://me:p@ss/word@example.test/a.git?token=1', 'https://example.test/a.git'],
  ['ssh://git:secret@example.test:22/a', 'ssh://git@example.test:22/a'],
  ['git@example.test:a/b.git', 'git@example.test:a/b.git'],
  ['me:secret@example.test:a', undefined],
  ['helper::https://secret@example.test', undefined],
])('the remote %s is copied as %s', (given, kept) => expect(withoutCredentials(given)).toBe(kept));

test.each([
  [{ image: 'a', build: 'devcontainer' }, /both image and build/],
  [{ build: 'Dockerfile' }, /"devcontainer" or \{ dockerfile \}/],
  [{ services: { db: { port: 1 } } }, /services.db.command is required/],
  [{ services: { db: { command: 'x', port: 0 } } }, /from 1 to 65535/],
])('%j is refused', (options, message) => expect(() => sandboxOptions(options, 'options')).toThrow(message));

describe('devcontainer.json', () => {
  const read = (json, more) =>
    readDevcontainer(folderWith({ '.devcontainer/devcontainer.json': JSON.stringify(json), ...more }));

  test('gives its variables as text, and nothing that acts on the host', () => {
    const variable = (name) => `\${${name}}`;
    const containerEnv = {
      A: 'say "$5"',
      PATH: `/x:${variable('containerEnv:PATH')}`,
      B: variable('localEnv:HOME:none'),
      C: 'a\nRUN b',
    };
    const postCreateCommand = { first: ['echo', 'a b'], second: 'true' };
    expect(
      read({ image: 'base', containerEnv, postCreateCommand, initializeCommand: 'x', mounts: [], features: {} }),
    ).toMatchObject({
      dockerfile: `FROM base\nENV A="say \\"\\$5\\""\nENV PATH="/x:${variable('PATH')}"\nENV B="none"\n`,
      setup: "(\n'echo' 'a b'\n) && (\ntrue\n)",
      warning: /left out: initializeCommand, mounts, features, containerEnv.C\./,
    });
  });

  test('fills in variables wherever it uses a value, with none of the host', () => {
    const [home, user, unset, folder] = [
      'containerEnv:HOME',
      'localEnv:USER:dev',
      'localEnv:HOME',
      'containerWorkspaceFolder',
    ].map((name) => `\${${name}}`);
    const postCreateCommand = {
      script: `echo ${home}/x ${user} [${unset}] \${OWN}`,
      words: ['echo', `${folder}/a  b`, home, '$OWN'],
    };
    const { dockerfile, setup } = read({ image: `base:${user}`, remoteUser: user, postCreateCommand });
    expect(dockerfile).toBe('FROM base:dev\nUSER dev\n');
    expect(execFileSync('/bin/sh', ['-c', setup], { env: { HOME: '/h', OWN: 'own' }, encoding: 'utf8' })).toBe(
      '/h/x dev [] own\n/workspace/a  b /h $OWN\n',
    );
    expect(read({ image: 'base', remoteUser: unset })).toMatchObject({
      dockerfile: 'FROM base\n',
      warning: /left out: remoteUser\./,
    });
  });

  test('that is not JSON is refused with the place of the mistake', () => {
    const text = '\ufeff{ // one\n  "image": "a" /* two */\n  "name": "b",\n}';
    expect(() => readDevcontainer(folderWith({ '.devcontainer.json': text }))).toThrow(
      `at position ${text.indexOf('"name"')}`,
    );
  });

  test.each([
    [{ build: { dockerfile: '../../Dockerfile' } }, /build.dockerfile leads out of the project/],
    [{ build: { dockerfile: 'Dockerfile', context: '/' } }, /build.context leads out of the project/],
    [{ build: { dockerfile: 'absent' } }, /does not exist/],
    [{ build: { dockerfile: '../.env' } }, /^\.env has no FROM line/],
    [{ dockerComposeFile: 'compose.yaml' }, /Compose files are not used/],
    [{ image: 'base', remoteUser: 'a\nRUN b' }, /remoteUser must be a name/],
  ])('%j is refused', (json, message) =>
    expect(() => read(json, { '.devcontainer/Dockerfile': 'FROM base', '.env': 'SECRET=1' })).toThrow(message),
  );
});

describe("the agent's answers", () => {
  /** `answers` gives the entries of each call. */
  function diffWith(answers) {
    const root = folderWith({ '.gitignore': '.env\n', '.env': 'secret\n' });
    const reader = { contents: (size) => [Buffer.alloc(size, 'x')] };
    const ask = async (call, _folder, items, visit) => {
      for (const entry of answers(call, items))
        await visit({ mode: MODE.plain, size: 0, link: 'both', ...entry }, reader);
    };
    const remote = new Remote({ project: { ask } }, '/baseline', [], NEVER);
    return keepingAlive(Scratch.during(NEVER, async (scratch) => diff(await Source.open(root, scratch), remote)));
  }

  test('count only for paths that the host allows', async () => {
    const paths = ['/.env', '/../out', '/.git/config', '/fine'].map((path) => ({ path }));
    const answers = (call, items) =>
      call === 'scan' ? paths : items.map(({ side }) => ({ size: side === 'work' ? 2 : 1 }));
    expect(await diffWith(answers)).toMatchObject({
      files: [{ path: 'fine' }],
      leftOut: [{ path: '../out' }, { path: '.env' }, { path: '.git/config' }],
    });
  });

  test('are bounded in number and in size', async () => {
    function* endless() {
      for (;;) yield { path: '/a' };
    }
    const deep = Array.from({ length: 5000 }, (_, index) => ({ path: `/${index}${'/a'.repeat(60)}` }));
    await expect(diffWith(() => deep)).rejects.toMatchObject({ code: 'LIMIT_REACHED' });
    await expect(diffWith(endless)).rejects.toMatchObject({ code: 'LIMIT_REACHED', message: /too many changed files/ });
    await expect(diffWith(() => [{ path: '/a', size: 2 ** 40 }])).rejects.toMatchObject({
      code: 'LIMIT_REACHED',
      message: /too large.*"a" has 1 TiB/,
    });
  });
});

test('an apply that fails halfway puts back what it had changed', async () => {
  const root = folderWith({ 'old/gone': 'gone', a: 'one', b: 'edited meanwhile' });
  const writes = [
    { path: 'old/gone', before: file('gone') },
    { path: 'a', before: file('one'), after: file('two') },
    { path: 'new/file', after: file('new') },
    { path: 'b', before: file('one'), after: file('two') },
  ];
  await expect(writeAll(root, writes)).rejects.toMatchObject({ code: 'CONFLICT', files: ['b'] });
  expect(readdirSync(root, { recursive: true }).sort()).toEqual(['a', 'b', 'old', 'old/gone']);
  expect(readFileSync(join(root, 'a'), 'utf8')).toBe('one');
});

test('an apply under way is neither undone nor joined by one of another profile', async () => {
  const names = Array.from({ length: 50 }, (_, index) => `file-${index}`);
  const root = folderWith(Object.fromEntries(names.map((name) => [name, 'old'])));
  const writes = names.map((path) => ({ path, before: file('old'), after: file('new') }));
  const applying = writeAll(root, writes);
  while (!existsSync(join(root, '.sandkeeper-apply/0.old'))) await new Promise(setImmediate);
  const refusal = { code: 'CONFLICT', message: expect.stringMatching(/Another apply/) };
  await expect(undoInterrupted(root)).rejects.toMatchObject(refusal);
  await expect(writeAll(root, writes)).rejects.toMatchObject(refusal);
  await applying;
  expect(readdirSync(root).map((name) => readFileSync(join(root, name), 'utf8'))).toEqual(names.map(() => 'new'));
});
