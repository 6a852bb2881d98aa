// The real OpenClaw, with the plug-in as our tarball installs it.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { variablesFor } from '../../../fixtures/engines/api.js';
import { openClaw } from '../../../fixtures/hosts.js';
import { installed } from '../../support/installed.js';
import { LAST_WORDS, MODEL_URL, offlineWithModel } from '../../support/offline.js';
import { mainEngine, World } from '../../support/world.js';

beforeAll(() => void openClaw(), 900_000);

const STEPS = [
  ['exec', { command: 'echo "the answer is 41" >answer; hostname; echo "$GIVEN"; touch /etc/new; exit 3' }],
  ['edit', { path: 'answer', edits: [{ oldText: '41', newText: '42' }] }],
  ['read', { path: '/workspace/answer' }],
  ['exec', { command: 'setsid sleep 801 & sleep 802', timeoutSeconds: 2, yieldMs: 120_000 }],
];

function openClawIn(world) {
  const [home, workspace] = [join(world.dir, '.openclaw'), join(world.dir, 'workspace')];
  const docker = { image: mainEngine.images.debian, env: { GIVEN: "it's set" } };
  const config = {
    update: { checkOnStart: false },
    logging: { file: join(world.dir, 'log') },
    models: {
      mode: 'replace',
      providers: {
        scripted: {
          baseUrl: MODEL_URL,
          apiKey: 'none',
          api: 'openai-completions',
          models: [{ id: 'one', name: 'one' }],
        },
      },
    },
    agents: {
      defaults: {
        model: { primary: 'scripted/one' },
        workspace,
        skipBootstrap: true,
        sandbox: { mode: 'all', backend: 'sandkeeper', workspaceAccess: 'rw', docker },
      },
    },
    plugins: {
      allow: ['sandkeeper'],
      slots: { memory: 'none' },
      load: { paths: [join(installed.folder, 'node_modules/sandkeeper')] },
      entries: { sandkeeper: { enabled: true, config: { profile: world.profile, stateDir: world.stateDir } } },
    },
  };
  for (const folder of [home, workspace]) mkdirSync(folder);
  writeFileSync(join(home, 'openclaw.json'), JSON.stringify(config));

  const { node, folder } = openClaw();
  const env = { ...variablesFor(mainEngine), HOME: world.dir, OPENCLAW_NO_RESPAWN: '1', DO_NOT_TRACK: '1' };
  async function run(...args) {
    const host = world.start(...offlineWithModel(STEPS, node, join(folder, 'openclaw.mjs'), ...args), { env });
    await host.ended;
    expect(host.said[0]?.code, host.said[0]?.printed ?? host.stderr).toBe(0);
    return host.said[0];
  }
  return { run, workspace };
}

test("a turn runs commands and edits a file in our sandbox, which OpenClaw's commands list and remove", {
  timeout: 900_000,
}, async () => {
  const world = new World(mainEngine);
  const { run, workspace } = openClawIn(world);

  const { printed, results } = await run('agent', '--local', '--agent=main', '--message=Go.');
  expect(printed).toContain(LAST_WORDS);
  const [{ id }, ...others] = world.containers();
  expect(others).toEqual([]);
  expect(results).toMatchObject([
    /it's set.*Read-only.*code 3|Read-only.*it's set.*code 3/,
    /answer/,
    /is 42/,
    /timed out/,
  ]);
  expect(results[0]).toContain(world.cli('exec', id, 'hostname'));
  expect(readFileSync(join(workspace, 'answer'), 'utf8')).toBe('the answer is 42\n');
  expect(world.cli('top', id)).not.toContain('sleep 80');
  expect(world.cli('inspect', '--format={{.HostConfig.NetworkMode}}', id)).toBe('none');

  const listed = JSON.parse(/^\{.*^\}/ms.exec((await run('sandbox', 'list', '--json')).printed)[0]);
  expect(listed.containers).toMatchObject([{ backendId: 'sandkeeper', running: true, imageMatch: true }]);

  await run('sandbox', 'recreate', '--all', '--force');
  expect(world.containers()).toEqual([]);
  expect(readFileSync(join(workspace, 'answer'), 'utf8')).toBe('the answer is 42\n');
});
