// Build step: compiles the agent, and wraps each program in a module, since a bundled host can't read files of ours.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';

const SOURCE = 'lib/agent';
const OUTPUT = 'dist/link/reach';
const ARCHITECTURES = { x64: 'amd64', arm64: 'arm64' };

/** Tells one agent from another. It follows from the source alone, so that both architectures share it. */
export function buildId() {
  const hash = createHash('sha256');
  const files = readdirSync(SOURCE, { recursive: true }).filter((path) => /(?<!_test)\.(go|sh|mod)$/.test(path));
  for (const path of files.sort()) hash.update(`${path}\0`).update(readFileSync(join(SOURCE, path)));
  return hash.digest('hex').slice(0, 16);
}

function compile(architecture, id) {
  const folder = mkdtempSync(join(tmpdir(), 'sandkeeper-build-'));
  try {
    const flags = ['-trimpath', '-buildvcs=false', `-ldflags=-s -w -X sandkeeper/agent/places.Build=${id}`];
    const env = { ...process.env, CGO_ENABLED: '0', GOOS: 'linux', GOARCH: architecture };
    execFileSync('go', ['build', ...flags, '-o', join(folder, 'agent'), '.'], { cwd: SOURCE, env, stdio: 'inherit' });
    return readFileSync(join(folder, 'agent'));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export function buildAgents() {
  const id = buildId();
  mkdirSync(OUTPUT, { recursive: true });
  for (const [name, architecture] of Object.entries(ARCHITECTURES)) {
    const [module, heading] = [join(OUTPUT, `agent-${name}.js`), `// The agent ${id}, gzipped.\n`];
    if (existsSync(module) && readFileSync(module, 'utf8').startsWith(heading)) continue;
    writeFileSync(module, `${heading}export default '${gzipSync(compile(architecture, id)).toString('base64')}';\n`);
  }
}
