// An agent works over MCP, while its user saves, copies, stops and undoes from the command line.
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, onTestFinished, test } from 'vitest';
import { imageId } from '../support/inside.js';
import { flagsFor, installed, sandkeeper } from '../support/installed.js';
import { mainEngine, PACKAGE_ROOT, World } from '../support/world.js';

const image = mainEngine.images.debian;
const TEST = 'cd /workspace/sum && make --always-make --silent && python3 -m unittest';

test("flags given once hold through an agent's edit, test, snapshot, fork, stop and rollback", {
  timeout: 400_000,
}, async () => {
  const world = new World(mainEngine);
  const cli = async (...args) => {
    const result = await sandkeeper([...flagsFor(world), ...args]);
    expect(result, args.join(' ')).toMatchObject({ code: 0 });
    return result.stdout.trim();
  };
  const agent = async (key, ...flags) => {
    const client = new Client({ name: 'tests', version: '1' });
    await client.connect(
      new StdioClientTransport({
        command: installed.binary,
        args: [...flagsFor(world), 'mcp', '--key', key, ...flags],
      }),
    );
    onTestFinished(() => client.close());
    return async (name, input) => (await client.callTool({ name, arguments: input })).content[0].text;
  };
  const expectSameSandbox = async (key) => {
    expect(await cli('run', key, '--', 'sh', '-c', 'lint; ls /sys/class/net')).toBe('lint 1.0\nlo');
    const { id } = world.containers().find((container) => container.key === key);
    expect(JSON.parse(world.cli('container', 'inspect', id))[0]).toMatchObject({
      Image: imageId(world, image),
      HostConfig: { NetworkMode: 'none', Memory: 512 * 2 ** 20, NanoCpus: 1.5e9, PidsLimit: 300 },
    });
  };

  const call = await agent(
    'fix',
    '--image',
    image,
    '--no-network',
    '--memory',
    '512',
    '--cpus',
    '1.5',
    '--pids',
    '300',
  );
  await call('write_file', { path: '/usr/local/bin/lint', content: '#!/bin/sh\necho lint 1.0\n' });
  await call('exec', { command: 'chmod +x /usr/local/bin/lint' });
  await cli('cp', join(PACKAGE_ROOT, 'test/samples/project'), 'fix:/workspace/sum');
  expect(await call('exec', { command: TEST })).toMatch('AssertionError: -1 != 5');
  await call('edit_file', { path: 'sum.c', old_text: 'a - b', new_text: 'a + b' });
  expect(await call('exec', { command: `${TEST} && export STEP=mended` })).toMatch(/Ran 1 test.*OK/s);
  await expectSameSandbox('fix');

  await cli('snapshot', 'fix', '--name', 'green');
  await cli('fork', 'fix', 'try');
  const other = await agent('try');
  await other('edit_file', { path: '/workspace/sum/sum.c', old_text: 'a + b', new_text: 'a * b' });
  expect(await other('exec', { command: TEST })).toMatch('AssertionError: 6 != 5');
  await expectSameSandbox('try');

  await call('exec', { command: 'rm -r /workspace/sum /usr/local/bin/lint; unset STEP' });
  expect(await cli('stop', 'fix')).toBe('Sandbox removed, files kept. Installs in its system folders were discarded.');
  await cli('rollback', 'fix', 'green');
  await expectSameSandbox('fix');
  const afterRollback = await call('exec', { command: `echo $STEP $PWD; ${TEST}` });
  expect(afterRollback).toMatch(/mended \/workspace\/sum\n.*OK/s);
  expect(afterRollback).toMatch(/snapshot/);

  await call('write_file', { path: 'NOTES', content: 'sum() adds\n' });
  expect(await call('exec', { command: 'lint' })).not.toMatch(/snapshot/);
  expect(await cli('cp', 'fix:/workspace/sum/NOTES', '-')).toBe('sum() adds');
  expect(await cli('cp', 'try:/workspace/sum/sum.c', '-')).toContain('a * b');
  await expectSameSandbox('fix');
});
