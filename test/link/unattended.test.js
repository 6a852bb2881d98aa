import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { outputOf } from '../support/shells.js';
import { mainEngine, World } from '../support/world.js';

const { images } = mainEngine;

describe('on Debian', () => {
  const cleanups = [];
  let box;
  beforeAll(async () => {
    const world = new World(mainEngine, (cleanup) => cleanups.unshift(cleanup));
    box = world.box({ image: images.debian, env: { TERM: 'xterm' }, timeoutMs: 20_000 });
    await box.exec('git init -q; git config user.name A; git config user.email a@localhost');
  });
  afterAll(async () => {
    for (const cleanup of cleanups) await cleanup();
  });

  test.each([
    ['git commit --allow-empty', {}],
    ['git commit --allow-empty', { EDITOR: 'vi' }],
    ['git commit --allow-empty', { VISUAL: '/usr/bin/editor -n' }],
    ['editor file', {}],
    ['$EDITOR file', {}],
    ['sh -c "vi file"', {}],
  ])('%j with %j fails, says why, and leaves nothing behind', async (command, env) => {
    const { outcome, exitCode, stdout, stderr } = await box.exec(command, { env });
    expect([outcome, exitCode > 0]).toEqual(['exited', true]);
    expect(stdout + stderr).toContain('nobody is at the keyboard');
    expect(await outputOf(box, 'ls -A')).toBe('.git\n');
  });

  test('an editor that needs no keys is used, however it is named', async () => {
    const commit = 'commit -q --allow-empty';
    await box.exec(`EDITOR='echo one >' git ${commit}; git -c core.editor='echo two >' ${commit}`);
    await box.exec(`git ${commit}`, { env: { GIT_EDITOR: 'echo three >' } });
    expect(await outputOf(box, 'git log --format=%s')).toBe('three\ntwo\none\n');
    const scripted = `echo a >/tmp/f; editor -es -c s/a/b/ -c wq /tmp/f; printf 'Ac\\033:wq\\n' | vi /tmp/f >/dev/null`;
    expect(await outputOf(box, `${scripted}; cat /tmp/f`)).toBe('bc\n');
  });

  test('commands and jobs have a UTF-8 locale that exists, and no prompts', async () => {
    const command =
      'locale charmap; printf 张三 | wc -m; echo $PAGER $GIT_TERMINAL_PROMPT $DEBIAN_FRONTEND $PIP_NO_INPUT';
    const expected = 'UTF-8\n2\ncat 0 noninteractive 1\n';
    expect(await box.exec(command)).toMatchObject({ stdout: expected, stderr: '' });
    const job = await box.spawn(command);
    await job.wait();
    expect((await job.logs()).output).toBe(expected);
  });

  test('bytes that are not UTF-8 still carry over in that locale', async () => {
    await box.exec("raw=$'\\xe5\\xff张\\xe5'; f() { echo 张; }");
    expect(await outputOf(box, 'printf %s "$raw" | od -An -tx1; f')).toBe(' e5 ff e5 bc a0 e5\n张\n');
  });

  test('a venv that one command activates, the next can deactivate', async () => {
    const path = await outputOf(box, 'echo "$PATH"');
    await box.exec('python3 -m venv --without-pip /tmp/venv && . /tmp/venv/bin/activate');
    expect(await outputOf(box, 'command -v python; deactivate')).toBe('/tmp/venv/bin/python\n');
    expect(await outputOf(box, 'echo "$PATH$VIRTUAL_ENV"; type deactivate')).toBe(path);
  });
});

test('the defaults give way to env, the profile and the shell, and name no locale that the image lacks', async () => {
  const box = new World(mainEngine).box({ env: { EDITOR: 'mine', PAGER: '' } });
  await box.writeFile('~/.profile', 'export DEBIAN_FRONTEND=readline');
  await box.stop();
  await box.exec('unset GIT_TERMINAL_PROMPT');
  const look = 'echo "$EDITOR [$PAGER] $DEBIAN_FRONTEND ${GIT_TERMINAL_PROMPT-unset} ${LANG-unset} $PIP_NO_INPUT"';
  expect(await outputOf(box, look)).toBe('mine [] readline unset unset 1\n');
});
