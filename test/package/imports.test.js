import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, expect, test } from 'vitest';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const CONFIG = 'biome.imports.jsonc';
const ENTRY_POINTS = ['cli', 'serve', 'hermes', 'conformance', 'adapters'];
const LAYERS = ['supervisor', 'project', 'backends', 'link', 'state', 'host', 'options', 'policy', 'contract', 'util'];
const NOT_IMPORTED = ['agent', 'build'];

const foldersIn = (path) =>
  readdirSync(join(ROOT, path), { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? [entry.name] : []));

/** A file in one folder that imports a type from another. */
const edge = (from, to) => [
  `${from}/uses-${to.replace('/', '-')}.ts`,
  `import type { T } from '${relative(from, to)}/target.js';`,
];

const backends = foldersIn('lib/backends').map((name) => `backends/${name}`);
const above = (index) => [...ENTRY_POINTS, ...LAYERS.slice(0, index)];

const BEHIND_THE_API = ['supervisor', 'project', 'link'];

const FAULTS = {
  'an import from a higher layer': [
    ...LAYERS.flatMap((layer, index) => above(index).map((higher) => edge(layer, higher))),
    edge('hermes', 'cli'),
    edge('conformance', 'cli'),
    edge('adapters', 'cli'),
    ['state/deep/value.ts', "import { value } from '../../link/target.js';"],
    ['state/late.ts', "await import('../link/target.js');"],
    ['state/passed-on.ts', "export * from '../link/target.js';"],
  ],
  'the command line going past the public API': [...BEHIND_THE_API, 'backends/docker', 'backends/kubernetes'].map(
    (inside) => edge('cli', inside),
  ),
  'the server going past the public API': [...LAYERS.slice(0, -1), 'cli'].map((layer) => edge('serve', layer)),
  'one backend importing another': backends.flatMap((from) =>
    // What the hosted backends share is no backend itself.
    backends.filter((to) => to !== from && to !== 'backends/hosted').map((to) => edge(from, to)),
  ),
  'a cycle, even of types': [
    ['link/egg.ts', "import type { Hen } from './hen.js'; export type Egg = Hen[];"],
    ['link/hen.ts', "import type { Egg } from './egg.js'; export type Hen = Egg[];"],
  ],
  'I/O in policy': [
    ...['node:fs', 'node:fs/promises', 'fs', 'node:child_process', 'node:net', 'node:os', 'node:process', 'execa'].map(
      (name, index) => [`policy/io-${index}.ts`, `import io from '${name}';`],
    ),
    ['policy/environment.ts', 'export const home = process.env.HOME;'],
    ['policy/indirect.ts', 'export const home = globalThis.process.env.HOME;'],
  ],
};

const ALLOWED = [
  ...LAYERS.flatMap((layer, index) =>
    above(index)
      .filter((higher) => higher !== 'cli' || !BEHIND_THE_API.includes(layer))
      .filter((higher) => higher !== 'project' || layer !== 'backends')
      .filter((higher) => higher !== 'serve' || layer === 'util')
      .map((higher) => edge(higher, layer)),
  ),
  edge('cli', 'hermes'),
  ['policy/hash.ts', "import { createHash } from 'node:crypto';"],
];

let flagged;

beforeAll(() => {
  const project = mkdtempSync(join(tmpdir(), 'sandkeeper-imports-'));
  copyFileSync(join(ROOT, CONFIG), join(project, CONFIG));
  for (const [file, source] of [...Object.values(FAULTS).flat(), ...ALLOWED]) {
    mkdirSync(dirname(join(project, 'lib', file)), { recursive: true });
    writeFileSync(join(project, 'lib', file), source);
  }
  const args = ['lint', `--config-path=${CONFIG}`, '--reporter=github', '--max-diagnostics=none', 'lib'];
  const { stdout } = spawnSync(join(ROOT, 'node_modules/.bin/biome'), args, { cwd: project, encoding: 'utf8' });
  flagged = new Set(Array.from(stdout.matchAll(/^::error title=lint\/.*?\blib\/([^,]+),line/gm), ([, file]) => file));
  return () => rmSync(project, { recursive: true });
});

test.each(Object.keys(FAULTS))('the check of imports finds %s', (fault) => {
  expect(FAULTS[fault].map(([file]) => file).filter((file) => !flagged.has(file))).toEqual([]);
});

test('it allows what points down', () => {
  expect(ALLOWED.filter(([file]) => flagged.has(file))).toEqual([]);
});

test('every folder of lib has its place among the layers', () => {
  expect(foldersIn('lib').sort()).toEqual([...ENTRY_POINTS, ...LAYERS, ...NOT_IMPORTED].sort());
});
