import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const ROOT = fileURLToPath(new URL('../../lib/supervisor', import.meta.url));
/** From the top down, as lib/supervisor/README.md lists them. The files beside the folders come first. */
const ORDER =
  '. exit doctor handle listing code snapshots project files ports network key reaper acquire pool teardown connect settings storage shared'.split(
    ' ',
  );

const rankOf = (path) => ORDER.indexOf(path.includes('/') ? path.split('/')[0] : '.');

test("the supervisor's parts import only those below them", () => {
  const files = readdirSync(ROOT, { recursive: true }).filter((path) => path.endsWith('.ts'));
  const imports = files.flatMap((file) =>
    [...readFileSync(join(ROOT, file), 'utf8').matchAll(/(?:from |import\()'(\.[^']+)'/g)]
      .map(([, path]) => ({ file, imported: relative(ROOT, join(ROOT, dirname(file), path)) }))
      .filter(({ imported }) => !imported.startsWith('..')),
  );
  expect(imports.length).toBeGreaterThan(files.length);
  expect(imports.filter(({ file, imported }) => rankOf(file) < 0 || rankOf(imported) < rankOf(file))).toEqual([]);
});
