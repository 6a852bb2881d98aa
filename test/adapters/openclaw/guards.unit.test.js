import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { checkedBinds } from '../../../dist/adapters/openclaw/binds.js';
import { relay } from '../../../dist/adapters/openclaw/relay.js';
import { scratchFolder } from '../../support/world.js';

const EXTERNAL = { dangerouslyAllowExternalBindSources: true };

test.each([
  ['ROOT/work/data:/data:ro', {}, undefined],
  ['ROOT/other:/data', {}, 'outside the workspace'],
  ['ROOT/work/to-other:/data', {}, 'outside the workspace'],
  ['ROOT/work/../other:/data', {}, 'outside the workspace'],
  ['ROOT/other:/data', EXTERNAL, undefined],
  ['ROOT/home/.ssh:/data', EXTERNAL, 'would show the sandbox'],
  ['ROOT/home:/data', EXTERNAL, 'would show the sandbox'],
  ['ROOT/work/to-keys:/data', EXTERNAL, 'would show the sandbox'],
  ['cache:/data', EXTERNAL, 'not an absolute path'],
  ['ROOT/work/data:/x/../agent/data', {}, 'reserved'],
  ['ROOT/work/data:/workspace', { dangerouslyAllowReservedContainerTargets: true }, undefined],
])("the bind %s, with %o, is held to OpenClaw's rules", (written, settings, fault) => {
  const root = scratchFolder();
  vi.stubEnv('OPENCLAW_HOME', join(root, 'home'));
  onTestFinished(() => vi.unstubAllEnvs());
  for (const name of ['work/data', 'other', 'home/.ssh']) mkdirSync(join(root, name), { recursive: true });
  symlinkSync('../other', join(root, 'work/to-other'));
  symlinkSync('../home/.ssh', join(root, 'work/to-keys'));
  const [work, docker] = [join(root, 'work'), { ...settings, binds: [written.replace('ROOT', root)] }];
  const check = () => checkedBinds({ workspaceDir: work, agentWorkspaceDir: work, cfg: { docker } });
  if (fault) expect(check).toThrow(fault);
  else expect(check()).toHaveLength(1);
});

test('a relay serves only the program that has its token, and only once', async () => {
  const run = vi.fn(async ({ stdout }) => {
    stdout.write('ran');
    return 0;
  });
  const { argv, env, finalizeToken } = await relay(run);
  onTestFinished(finalizeToken);
  const start = (given) => promisify(execFile)(argv[0], argv.slice(1), { env: { ...env, ...given } });
  const silent = connect(Number(env.SANDKEEPER_PORT), '127.0.0.1').resume();
  await expect(start({ SANDKEEPER_TOKEN: '0'.repeat(32) })).rejects.toMatchObject({ code: 125, stdout: '' });
  expect(run).not.toHaveBeenCalled();
  expect(await start()).toMatchObject({ stdout: 'ran' });
  await expect(start()).rejects.toMatchObject({ code: 125 });
  expect(run).toHaveBeenCalledOnce();
  await Promise.all([once(silent, 'close'), finalizeToken()]);
});

test('a command that could not start says why', async () => {
  const { argv, env, finalizeToken } = await relay(() => Promise.reject(new Error('No engine answers.')));
  onTestFinished(finalizeToken);
  const failure = { code: 125, stderr: '[sandkeeper: No engine answers.]' };
  await expect(promisify(execFile)(argv[0], argv.slice(1), { env })).rejects.toMatchObject(failure);
});
