import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { linkedProject } from '../support/manual.js';

const HEAVY = /node_modules\/(@modelcontextprotocol|@mastra|@openai|@langchain|@peculiar|deepagents|ai|zod)\//g;

/** What Node loads for an import, as the pattern's first group names it. */
function loadedBy(specifier, pattern = HEAVY) {
  const cwd = linkedProject();
  const hooks = `import { appendFileSync } from 'node:fs';
    export const load = (url, context, next) => (appendFileSync('loaded', url + '\\n'), next(url, context));`;
  writeFileSync(join(cwd, 'hooks.js'), hooks);
  const program = `(await import('node:module')).register('./hooks.js', import.meta.url); await import('${specifier}');`;
  execFileSync(process.execPath, ['--input-type=module', '--eval', program], { cwd });
  return [
    ...new Set(Array.from(readFileSync(join(cwd, 'loaded'), 'utf8').matchAll(pattern), ([, name]) => name)),
  ].sort();
}

test('importing sandkeeper loads no framework and not the MCP SDK, though they are installed', () => {
  expect(loadedBy('sandkeeper')).toEqual([]);
  expect(loadedBy('sandkeeper/mcp')).toEqual(['@modelcontextprotocol', 'zod']);
});

test('importing sandkeeper loads neither build of the agent', () => {
  expect(loadedBy('sandkeeper', /\/bundle\/(index|agent)/g)).toEqual(['index']);
});

test('only a host that serves loads the HTTP library', () => {
  const hasHono = (specifier) =>
    loadedBy(specifier, /file:\/\/(\S+\/bundle\/\S+)/g).some((path) =>
      readFileSync(path, 'utf8').includes('node_modules/hono/'),
    );
  expect([hasHono('sandkeeper'), hasHono('sandkeeper/serve')]).toEqual([false, true]);
});
