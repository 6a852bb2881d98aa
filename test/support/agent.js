// agent.js lint|test [GO TEST ARGUMENT...]. Checks lib/agent with the Go that builds it.
import { execFileSync } from 'node:child_process';
import { requirePrograms } from '../../fixtures/engines/packages.js';
import { AGENT_SOURCE } from '../../lib/build/build-id.js';
import { ARCHITECTURES, goProgram, reportingFailure, runGo } from '../../lib/build/go.js';

const [task, ...given] = process.argv.slice(2);

function lint() {
  const untidy = execFileSync(goProgram('gofmt'), ['-l', AGENT_SOURCE], { encoding: 'utf8' });
  if (untidy) throw new Error(`These need formatting:\n${untidy}Run: ${goProgram('gofmt')} -w ${AGENT_SOURCE}`);
  for (const GOARCH of Object.values(ARCHITECTURES)) runGo(['vet', './...'], { GOARCH });
}

function test() {
  if (process.platform !== 'linux') throw new Error("The agent's tests need Linux.");
  const [GOARCH, emulator] = process.arch === 'arm64' ? ['amd64', 'qemu-x86_64'] : ['arm64', 'qemu-aarch64'];
  // The race detector needs a C compiler.
  requirePrograms({ gcc: 'gcc libc6-dev', busybox: 'busybox-static', dash: 'dash', [emulator]: 'qemu-user' });
  const args = given.length > 0 ? given : ['./...'];
  runGo(['test', '-race', ...args], { CGO_ENABLED: '1' });
  console.log(`As ${GOARCH}, under ${emulator}:`);
  // QEMU 7 may fork while another thread has the lock of GLib's own allocator, and the child then waits for ever.
  runGo(['test', '-exec', emulator, ...args], { GOARCH, G_SLICE: 'always-malloc' });
}

reportingFailure({ lint, test }[task]);
