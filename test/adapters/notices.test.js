// What every adapter tells the model, beyond a command's output.
import { mkdirSync } from 'node:fs';
import { Manifest } from '@openai/agents-core/sandbox';
import { describe, expect, test } from 'vitest';
import { toAiSdk } from '../../dist/adapters/ai-sdk/index.js';
import { toDeepAgents } from '../../dist/adapters/deepagents/index.js';
import { toMastra } from '../../dist/adapters/mastra/index.js';
import { toOpenAiAgents } from '../../dist/adapters/openai-agents/index.js';
import { sharingWorld } from '../support/ports.js';
import { failureOf, mainEngine, World } from '../support/world.js';
import { serving } from './mcp-client.js';

/** Each gives `run`, a command that resolves to all that the model sees; and `look`, a file call that runs commands of ours. */
const ADAPTERS = {
  async MCP(box) {
    const { call, client } = await serving(box);
    const { tools } = await client.listTools();
    return { run: (command) => call('exec', { command }), look: () => {}, description: tools[0].description };
  },
  deepagents(box) {
    const backend = toDeepAgents(box);
    return { run: async (command) => (await backend.execute(command)).output, look: () => backend.ls('/workspace') };
  },
  'AI SDK'(box) {
    const session = toAiSdk(box);
    return { run: async (command) => (await session.run({ command })).stderr, look: () => session.stat({ path: '.' }) };
  },
  "OpenAI's shell tool"(box) {
    const client = toOpenAiAgents(box);
    const run = async (command) => (await client.run({ commands: [command] })).output[0].stderr;
    return { run, look: () => client.deleteFile({ path: 'none' }).catch(() => {}) };
  },
  async "OpenAI's sandbox"(box) {
    const session = await toOpenAiAgents(box).create({ manifest: new Manifest() });
    return { run: (cmd) => session.execCommand({ cmd, yieldTimeMs: 60_000 }), look: () => session.pathExists('.') };
  },
  Mastra(box) {
    const sandbox = toMastra(box);
    return {
      run: async (command) => (await sandbox.executeCommand(command)).stderr,
      look: () => sandbox.filesystem.exists('.'),
    };
  },
};
const eachAdapter = test.each(Object.entries(ADAPTERS));

describe('the model', () => {
  let world;
  sharingWorld(mainEngine, (shared) => {
    world = shared;
  });
  const boxOf = (key, options) => world.supervisor().sandbox(key, options);

  eachAdapter(
    'is told once, through %s, that its container is new, though the command succeeds',
    async (name, open) => {
      const box = boxOf(name);
      const { run, look } = await open(box);
      await box.prewarm();
      await boxOf(name).stop();
      await look();
      expect([await run('true'), await run('true')]).toEqual([
        /new container/,
        expect.not.stringContaining('container'),
      ]);
    },
  );

  test('is told, after a rollback, what it has', async () => {
    const box = boxOf('rolled back');
    const { run } = await ADAPTERS.MCP(box);
    await run('export KEPT=yes; touch /usr/installed');
    const operator = boxOf('rolled back');
    await operator.rollback((await operator.snapshot()).id);
    const said = await run('echo $KEPT /usr/install*');
    expect(said).toMatch(/^yes \/usr\/installed\n\[The sandbox was put back to a snapshot[^[]*\[Exit code 0\]$/);
    expect(await run('true')).toBe('[Exit code 0]');
  });

  describe('with rules and a mount', () => {
    let box, source;
    sharingWorld(mainEngine, (own) => {
      source = `${own.dir}/project`;
      mkdirSync(source);
      box = own.box({
        image: mainEngine.images.debian,
        network: { allow: ['allowed.test'] },
        mounts: [`${source}:/src:ro`],
      });
    });

    eachAdapter("is told, through %s, where the mount is, and not the host's path", async (_, open) => {
      const { run, description = '' } = await open(box);
      const said = description + (await run('true')) + (await run('true'));
      expect([said.match(/"project" is mounted at \/src \(read-only\)/g)?.length, said.includes(source)]).toEqual([
        1,
        false,
      ]);
    });

    eachAdapter('is told, through %s, which host the rules refused', async (_, open) => {
      const { run } = await open(box);
      expect(await run('curl -s https://refused.test >/dev/null; true')).toMatch(/refused a connection: refused\.test/);
      expect(await run('true')).not.toMatch('refused');
    });

    test('is told which host the rules refused to a job', async () => {
      const { call } = await serving(box);
      const first = await call('start_job', { command: 'curl -s https://of-a-job.test' });
      const job_id = /Job (\S+):/.exec(first)[1];
      expect(first + (await call('job_output', { job_id, wait_seconds: 40 }))).toMatch(
        /refused a connection: of-a-job\.test/,
      );
    });
  });
});

test("deepagents' close() kills its commands and lets go, and the files stay", async () => {
  const world = new World(mainEngine);
  const box = world.box({ lifetime: 'session' });
  const backend = toDeepAgents(box);
  await backend.write('/workspace/kept.txt', 'work');
  const running = backend.execute('sleep 600');
  await expect.poll(() => world.processes()).toContain('sleep 600');
  expect(backend.isRunning).toBe(true);
  await backend.close();
  expect([backend.isRunning, (await running).exitCode, world.containers()]).toEqual([false, null, []]);
  expect(await failureOf(backend.execute('true'))).toMatchObject({ code: 'CLOSED' });
  expect(String(await box.readFile('kept.txt'))).toBe('work');
});

test('Mastra is not promised checkpoints, since no clone can start from one', () => {
  const sandbox = toMastra(new World(mainEngine).box());
  expect([sandbox.supportsCheckpoints, sandbox.clone]).toEqual([false, undefined]);
});
