// Build step: joins tsc's modules into the few files that the package ships. They hold the devDependencies that they use,
// so that an install brings only the code that runs, and an import reads few files.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { resolve } from 'node:path';
import { build } from 'esbuild';

const outdir = 'dist/bundle';
const ADAPTERS = ['mcp', 'deepagents', 'ai-sdk', 'openai-agents', 'mastra', 'openclaw'];
const HOSTED = ['daytona', 'modal'];
const manifestIn = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
const { version, dependencies, peerDependencies } = manifestIn('.');

/** A module has no `require`, and createRequire() would break in a host that is bundled as CommonJS. */
const requireAsImport = {
  name: 'require-as-import',
  setup(bundler) {
    bundler.onResolve({ filter: /^[\w:/]+$/ }, ({ path, kind }) =>
      kind === 'require-call' && isBuiltin(path)
        ? { path: path.replace(/^node:/, ''), namespace: 'builtin' }
        : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `import builtin from 'node:${path}'; module.exports = builtin;`,
    }));
  },
};

/** A thread must not load the core, and the agent's binaries are shipped once for both bundles. */
const STANDS_ALONE = /(-thread|\/agent-(x64|arm64))\.js$/;

/**
 * esbuild makes a file for each set of entry points that share code, and Node takes long to load each.
 * So all of our own that runs beside `core` imports it, which keeps the core in one piece.
 */
const inOnePiece = (core) => ({
  name: 'in-one-piece',
  setup(bundler) {
    const starts = new Set();
    bundler.onResolve({ filter: /^(\.|dist\/)/ }, ({ path, kind, resolveDir }) => {
      if (kind === 'entry-point' || kind === 'dynamic-import') starts.add(resolve(resolveDir, path));
    });
    bundler.onLoad({ filter: /./, namespace: 'file' }, ({ path }) =>
      starts.has(path) && path.startsWith(resolve('dist')) && !STANDS_ALONE.test(path)
        ? { contents: `${readFileSync(path, 'utf8')}\nimport ${JSON.stringify(resolve(core))};` }
        : undefined,
    );
  },
});

/** Returns the files that went in. */
async function bundle(entryPoints, external) {
  const { metafile } = await build({
    entryPoints,
    external: Object.keys(external),
    outdir,
    bundle: true,
    // The entry points share one copy of each module, and so one SandboxError and one exit hook.
    splitting: true,
    define: { PACKAGE_VERSION: JSON.stringify(version) },
    format: 'esm',
    platform: 'node',
    mainFields: ['module', 'main'],
    plugins: [requireAsImport, inOnePiece(library.index)],
    metafile: true,
  });
  return Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
}

function noticeOf(folder) {
  const { name, version, license } = manifestIn(folder);
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copyrightnotice)/i.test(file));
  if (files.length === 0) throw new Error(`${name} has no licence file to ship. Make it a dependency instead.`);
  const texts = files.map((file) => readFileSync(`${folder}/${file}`, 'utf8').trim());
  return [`== ${name} ${version} (${license}) ==`, ...texts].join('\n\n');
}

rmSync(outdir, { recursive: true, force: true });
const library = {
  index: 'dist/index.js',
  hermes: 'dist/hermes/index.js',
  serve: 'dist/serve/index.js',
  conformance: 'dist/conformance/index.js',
  ...Object.fromEntries(ADAPTERS.map((name) => [name, `dist/adapters/${name}/index.js`])),
  ...Object.fromEntries(HOSTED.map((name) => [name, `dist/backends/${name}/index.js`])),
  ...Object.fromEntries(HOSTED.map((name) => [`${name}-thread`, `dist/backends/${name}/${name}-thread.js`])),
};
const inputs = [
  // The SDK knows its servers by `instanceof`, so createMcpServer() must use the host's own copy.
  ...(await bundle(library, { ...dependencies, ...peerDependencies })),
  // The command has no host, and carries the SDK.
  ...(await bundle({ cli: 'dist/cli/main.js' }, dependencies)),
];
const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
const notices = [...folders].sort().map(noticeOf);
writeFileSync(`${outdir}/LICENSES.txt`, `The files here include these packages.\n\n${notices.join('\n\n\n')}\n`);
