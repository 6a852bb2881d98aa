// E2B's Python SDK, unmodified.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runPython, serveIn } from '../support/serve.js';
import { mainEngine, World } from '../support/world.js';

const world = new World(mainEngine, afterAll);
const script = (name) => fileURLToPath(new URL(name, import.meta.url));
let server;

beforeAll(async () => {
  server = await serveIn(world, { args: ['--no-network'] });
});

test.each(['sync', 'async'])('the %s client makes each call, and raises its own errors', async (flavour) => {
  const passed = await runPython(server, script('calls.py'), flavour);
  expect(passed.trim().split('\n')).toEqual([
    'commands',
    'terminals',
    'files',
    'watching',
    'snapshots',
    'lifecycle',
    'refusals',
  ]);
});

test('a prepared sandbox is forked forty times, each is scored, and nothing is left', {
  timeout: 900_000,
}, async () => {
  const scores = JSON.parse(await runPython(server, script('forks.py')));
  expect(scores).toEqual(Array.from({ length: 40 }, (_, guess) => [(17 - guess) ** 2, 1]));
  expect(world.containers()).toEqual([]);
  expect(['notes', 'records', 'data', 'folders', 'trash', 'bases'].flatMap((kind) => world.stored(kind))).toEqual([]);
  const stored = readdirSync(join(world.stateDir, 'snapshots'), { recursive: true, withFileTypes: true });
  expect(stored.filter((entry) => entry.isFile() && /chunks|albums/.test(entry.parentPath))).toEqual([]);
  expect(server.stderr()).not.toMatch(/failed|could not|Warning:/);
});
