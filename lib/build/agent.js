// Build step: compiles the agent, and wraps each program in a module, since a bundled host can't read files of ours.
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { buildId } from './build-id.js';
import { ARCHITECTURES, reportingFailure, runGo } from './go.js';

const OUTPUT = 'dist/link/reach';

function compile(GOARCH, id) {
  const folder = mkdtempSync(join(tmpdir(), 'sandkeeper-build-'));
  try {
    const flags = ['-buildvcs=false', `-ldflags=-s -w -X sandkeeper/agent/places.Build=${id}`];
    runGo(['build', ...flags, '-o', join(folder, 'agent'), '.'], { GOARCH });
    return readFileSync(join(folder, 'agent'));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

reportingFailure(() => {
  const id = buildId();
  mkdirSync(OUTPUT, { recursive: true });
  for (const [name, architecture] of Object.entries(ARCHITECTURES)) {
    const [module, heading] = [join(OUTPUT, `agent-${name}.js`), `// The agent ${id}, gzipped.\n`];
    if (existsSync(module) && readFileSync(module, 'utf8').startsWith(heading)) continue;
    const draft = `${module}.${process.pid}`;
    writeFileSync(draft, `${heading}export default '${gzipSync(compile(architecture, id)).toString('base64')}';\n`);
    renameSync(draft, module);
  }
});
