// The package as its users meet it: installed, with its types, and through its manual.
import { execFile } from 'node:child_process';
import { cpSync, existsSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import ts from 'typescript';
import { describe, expect, test } from 'vitest';
import { servesApi, variablesFor } from '../../fixtures/engines/api.js';
import { condaPrograms } from '../../fixtures/engines/programs.js';
import {
  brokenLinksIn,
  emptyProject,
  linkedProject,
  PAGES,
  placeSample,
  promisedBy,
  read,
  samplesIn,
} from '../support/manual.js';
import { NO_HOST_PROXY } from '../support/network.js';
import { BUNDLING } from '../support/ordinary-user.js';
import { typeErrors, typeErrorsOfSamples } from '../support/type-errors.js';
import { pathWithoutGo } from '../support/without-go.js';
import { engines, PACKAGE_ROOT, scratchFolder, World } from '../support/world.js';

const run = async (cwd, file, args, env) =>
  (await promisify(execFile)(file, args, { cwd, env: { ...process.env, ...env } })).stdout;

/** A repository with the project's files as they are now, and nothing built. */
async function freshRepository() {
  const folder = scratchFolder();
  const listed = await run(PACKAGE_ROOT, 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const path of listed.split('\0').filter((name) => name && existsSync(join(PACKAGE_ROOT, name)))) {
    cpSync(join(PACKAGE_ROOT, path), join(folder, path));
  }
  const commit = ['-c', 'user.name=test', '-c', 'user.email=test@localhost', 'commit', '--message=all'];
  for (const args of [['init'], ['add', '--all'], commit]) await run(folder, 'git', args);
  return folder;
}

const newestNode = () => join(condaPrograms('node-26', ['nodejs=26']), 'node');

async function doMainJob(cwd, node, file, engine) {
  const world = new World(engine);
  const binary = servesApi(engine) ? undefined : engine.binary;
  const orders = JSON.stringify({ engine: engine.name, binary, options: world.options() });
  expect(await run(cwd, node, [file, orders], { ...NO_HOST_PROXY, ...(!binary && variablesFor(engine)) })).toBe(
    'hello world, token; interrupted; Stopped 1 job. Sandbox removed, files kept. Installs in its system folders were discarded.\n',
  );
  expect(world.containers()).toEqual([]);
}

describe('installed in an empty folder, with no Go on PATH,', () => {
  const BUNDLES = {
    "npm pack's tarball": ['job.mjs', BUNDLING],
    'a git URL': ['job.cjs', { bundle: true, platform: 'node', minify: true }],
  };
  const sources = {
    "npm pack's tarball": async (repository, env) => {
      symlinkSync(join(PACKAGE_ROOT, 'node_modules'), join(repository, 'node_modules'));
      // As a newcomer does it: the tests build what they need.
      await run(repository, 'npm', ['run', 'test:unit', '--', 'test/link/capture'], env);
      const tarball = (await run(repository, 'npm', ['pack', '--silent'], env)).trim().split('\n').at(-1);
      expect(await run(repository, 'git', ['status', '--porcelain'])).toBe('');
      // Its users can't even fetch a Go.
      return [join(repository, tarball), { ...env, GOPROXY: 'off', XDG_CACHE_HOME: scratchFolder() }];
    },
    'a git URL': async (repository, env) => [`git+file://${repository}`, env],
  };

  test.each(Object.keys(sources))(
    'from %s, it does its main job on this Node, on the newest and bundled, and its types resolve',
    // From an empty cache it fetches a Go and compiles its library twice, beside the longest of the other tests.
    { timeout: 1_200_000 },
    async (source) => {
      const project = emptyProject();
      const [address, env] = await sources[source](await freshRepository(), { PATH: pathWithoutGo() });
      await run(project, 'npm', ['install', '--prefer-offline', address], env);
      const installed = readdirSync(join(project, 'node_modules/sandkeeper'), { recursive: true });
      expect(installed.filter((path) => /agent-(x64|arm64).*\.js$|\.go$/.test(path)).sort()).toEqual([
        expect.stringContaining('agent-arm64'),
        expect.stringContaining('agent-x64'),
      ]);
      const peers = Object.keys(JSON.parse(read('package.json')).peerDependencies);
      expect(peers.filter((name) => existsSync(join(project, 'node_modules', name)))).toEqual([]);
      cpSync(new URL('main-job.js', import.meta.url), join(project, 'job.js'));
      await doMainJob(project, process.execPath, 'job.js', engines[0]);
      await doMainJob(project, newestNode(), 'job.js', engines.at(-1));

      // Far from any node_modules.
      const apart = scratchFolder();
      const [outfile, settings] = BUNDLES[source];
      await build({ ...settings, entryPoints: [join(project, 'job.js')], outfile: join(apart, outfile) });
      await doMainJob(apart, process.execPath, outfile, engines[0]);

      await run(project, 'npm', ['install', '--prefer-offline', '--save-dev', '@types/node@20']);
      writeFileSync(
        join(project, 'typed.ts'),
        `import { createSupervisor } from 'sandkeeper';
       export { conformanceTests } from 'sandkeeper/conformance';
       export { loadHermesConfig } from 'sandkeeper/hermes';
       export const wrong: number = (await createSupervisor().sandbox('key').exec('true')).stdout;`,
      );
      for (const resolution of [{ module: 'NodeNext' }, { module: 'ESNext', moduleResolution: 'Bundler' }]) {
        expect(typeErrors([join(project, 'typed.ts')], resolution)).toEqual([
          expect.stringContaining("'string' is not assignable"),
        ]);
      }
    },
  );
});

describe('the manual', () => {
  test('has code samples that type-check', () => {
    const samples = PAGES.flatMap((page) => samplesIn(page).map((code) => ({ page, code })));
    expect(samples.length).toBeGreaterThan(5);
    expect(typeErrorsOfSamples(samples)).toEqual([]);
  });

  test('has links that lead somewhere', () => {
    expect([...PAGES, 'CHANGELOG.md'].flatMap(brokenLinksIn)).toEqual([]);
    expect(PAGES.slice(1).filter((page) => !read('README.md').includes(`(${page})`))).toEqual([]);
  });

  test("has an example in the README that prints what it says, with only its image's name changed", async () => {
    const [engine] = engines;
    const [project, world] = [linkedProject(), new World(engine)];
    const example = samplesIn('README.md').find((sample) => !sample.includes('./model.js'));
    writeFileSync(join(project, 'example.js'), example.replace('debian:stable-slim', engine.images.bash));
    const PATH = engine.private ? `${engine.dir}:${process.env.PATH}` : process.env.PATH;
    const printed = await run(project, process.execPath, ['example.js'], { PATH, XDG_STATE_HOME: world.dir });
    expect(printed.split('\n').filter(Boolean)).toEqual(promisedBy(example));
  });

  test.each(['processes', 'ports', 'files', 'network', 'snapshots', 'production'])(
    'has an example of %s that prints what it says',
    async (page) => {
      const world = new World(engines[0]);
      const example = samplesIn(`docs/${page}.md`).find((sample) => promisedBy(sample).length > 0);
      const { cwd, env } = placeSample(world, example.replace('python:3-slim', 'debian:stable-slim'), {
        image: world.engine.images.debian,
      });
      const printed = await run(cwd, process.execPath, ['sample.js'], env);
      expect(printed.trim().split('\n').filter(Boolean)).toEqual(promisedBy(example));
    },
  );

  test('has a demo that runs and leaves nothing', async () => {
    const printed = await run(PACKAGE_ROOT, process.execPath, ['fixtures/examples/demo.js']);
    expect(printed).toContain('hello, world');
    expect(printed).toContain(
      'Stopped 1 command and 1 job. Sandbox removed, files kept. Installs in its system folders were discarded.',
    );
    expect(printed).toContain('Left: 0 sandboxes; the engine shows 0 containers.');
  });
});

test('the public types are those of the snapshot', async () => {
  const entries = Object.values(JSON.parse(read('package.json')).exports).flatMap(({ types }) => types ?? []);
  const program = ts.createProgram(
    entries.map((path) => join(PACKAGE_ROOT, path)),
    { module: ts.ModuleKind.NodeNext },
  );
  const checker = program.getTypeChecker();
  const printer = ts.createPrinter({ removeComments: true });
  const declarations = new Set();
  // Follows every name that a public declaration uses, so that a type counts even if it is not exported by name.
  const follow = (symbol) => {
    const target = symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    for (const declaration of target.declarations ?? []) {
      const isOurs = declaration.getSourceFile().fileName.startsWith(join(PACKAGE_ROOT, 'dist'));
      const isTopLevel =
        declaration.parent && (ts.isSourceFile(declaration.parent) || ts.isVariableDeclaration(declaration));
      if (isOurs && isTopLevel && !declarations.has(declaration)) visit(declarations.add(declaration) && declaration);
    }
  };
  const visit = (node) => {
    const symbol = ts.isIdentifier(node) && checker.getSymbolAtLocation(node);
    if (symbol) follow(symbol);
    ts.forEachChild(node, visit);
  };
  const names = entries.map((path) => {
    const exported = checker.getExportsOfModule(
      checker.getSymbolAtLocation(program.getSourceFile(join(PACKAGE_ROOT, path))),
    );
    for (const symbol of exported) follow(symbol);
    return `${path}: ${exported
      .map(({ name }) => name)
      .sort()
      .join(', ')}`;
  });
  const printed = [...declarations].map((node) =>
    printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()),
  );
  await expect(`${[...names, ...printed.sort()].join('\n\n')}\n`).toMatchFileSnapshot('public-types.txt');
});
