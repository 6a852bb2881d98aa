import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sandkeeper } from './support/installed.js';

test("--version prints the package's", async () => {
  const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
  expect(await sandkeeper(['--version'])).toMatchObject({ code: 0, stdout: `${version}\n`, stderr: '' });
});
