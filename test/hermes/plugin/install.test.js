import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { installed, sandkeeper } from '../../support/installed.js';
import { PACKAGE_ROOT, scratchFolder } from '../../support/world.js';

test('the installed package has neither host, and puts the whole plug-in in place of an older copy', async () => {
  const packages = readdirSync(join(installed.folder, 'node_modules'));
  expect(packages.filter((name) => /openclaw|hermes/.test(name))).toEqual([]);

  const home = scratchFolder();
  const folder = join(home, 'plugins/sandkeeper');
  expect(await sandkeeper(['hermes-install', '--home', home])).toMatchObject({
    code: 0,
    stdout: /HERMES_HOME='.*' hermes plugins enable sandkeeper/,
  });
  writeFileSync(join(folder, 'of_an_older_release.py'), '');
  expect((await sandkeeper(['hermes-install'], { env: { HERMES_HOME: home } })).code).toBe(0);

  const source = readdirSync(join(PACKAGE_ROOT, 'lib/hermes/plugin')).filter((name) => name !== '__pycache__');
  expect(readdirSync(folder).sort()).toEqual([...source, 'command.json'].sort());
  const [, program] = JSON.parse(readFileSync(join(folder, 'command.json'), 'utf8'));
  expect(program).toBe(realpathSync(installed.binary));
  expect(readdirSync(home)).toEqual(['plugins']);
});

test("it makes no home, replaces no folder of the user's, and takes no flag that it would ignore", async () => {
  const home = scratchFolder();
  const refusal = async (...flags) => {
    const { code, stderr } = await sandkeeper(['hermes-install', ...flags]);
    return code !== 0 && stderr;
  };
  expect(await refusal('--home', join(home, 'none'))).toMatch('There is no hermes home');
  expect(await refusal('--home', home, '--backend', 'podman')).toMatch('takes only --home or --profile');
  expect(readdirSync(home)).toEqual([]);
  const own = join(home, 'plugins/sandkeeper/own.py');
  mkdirSync(join(own, '..'), { recursive: true });
  writeFileSync(own, '');
  expect(await refusal('--home', home)).toMatch('did not put there');
  expect(existsSync(own)).toBe(true);
});

test('a copy of the plug-in from another release is told to install again', async () => {
  const ended = await sandkeeper(['hermes-bridge', '--protocol=0', `--home=${scratchFolder()}`]);
  expect(ended).toMatchObject({ code: 1, stdout: '', stderr: /hermes-install` again/ });
});
