// Runs Go on the agent's source: the one on PATH if it is new enough, and otherwise the pinned release.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { AGENT_SOURCE } from './build-id.js';
import { pinnedGo } from './pinned-go.js';

/** Go's names, by Node's. */
export const ARCHITECTURES = { x64: 'amd64', arm64: 'arm64' };

const minorOf = (version) => Number(/^go ?1\.(\d+)/m.exec(version)?.[1]);

// The user's settings are for their own programs, and could make an agent that only their CPU runs.
const SETTINGS = {
  GOENV: 'off',
  GOWORK: 'off',
  // For vet and test too, so that they share the build's compiled packages.
  GOFLAGS: '-trimpath',
  GOEXPERIMENT: '',
  GOTOOLCHAIN: 'local',
  GOOS: 'linux',
  GOAMD64: 'v1',
  GOARM64: 'v8.0',
  CGO_ENABLED: '0',
};

function findRoot() {
  const least = minorOf(readFileSync(join(AGENT_SOURCE, 'go.mod'), 'utf8'));
  const env = { ...process.env, GOTOOLCHAIN: 'local' };
  const { stdout } = spawnSync('go', ['env', 'GOVERSION', 'GOROOT'], { env, encoding: 'utf8' });
  const [version, ownRoot] = (stdout ?? '').split('\n');
  if (minorOf(version) >= least) return ownRoot;
  try {
    return pinnedGo(`${process.platform}-${ARCHITECTURES[process.arch] ?? process.arch}`);
  } catch (error) {
    const found = version ? `the one on PATH is ${version}` : 'there is none on PATH';
    throw new Error(
      `Building sandkeeper needs Go 1.${least} or later, and ${found}. ${error.message}\n` +
        'Install Go, or set GOPROXY to a Go module proxy that this machine can reach. A packed tarball needs no Go.',
    );
  }
}

let root;

/** The path of `go` or `gofmt`. */
export function goProgram(name) {
  root ??= findRoot();
  return join(root, 'bin', name);
}

export function runGo(args, variables) {
  const program = goProgram('go');
  const env = { ...process.env, ...SETTINGS, GOROOT: root, ...variables };
  const { status, error } = spawnSync(program, args, { cwd: AGENT_SOURCE, env, stdio: 'inherit' });
  if (status !== 0) throw error ?? new Error(`go ${args[0]} failed in ${AGENT_SOURCE}.`);
}

/** For a script's whole work. A stack would only bury the message. */
export function reportingFailure(task) {
  try {
    task();
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  }
}
