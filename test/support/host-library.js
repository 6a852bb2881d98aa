// What the tests' host programs import: the shipped files and their dependencies, bundled once for a run.
// It loads in a quarter of the time of dist's modules, and any user can read it.
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { BUNDLING } from './ordinary-user.js';

/** Gives the folder that has `index.js` and `conformance.js`. It lasts as long as this process. */
export async function bundleHostLibrary() {
  const outdir = mkdtempSync(join(tmpdir(), 'sandkeeper-library-'));
  process.on('exit', () => rmSync(outdir, { recursive: true, force: true }));
  chmodSync(outdir, 0o755);
  writeFileSync(join(outdir, 'package.json'), '{ "type": "module" }');
  const entryPoints = ['dist/bundle/index.js', 'dist/bundle/conformance.js'];
  await build({ ...BUNDLING, entryPoints, outdir, splitting: true, minifyWhitespace: true });
  return outdir;
}
