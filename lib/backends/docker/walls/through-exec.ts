// The quick way to raise walls: a privileged exec of the door's agent, which no sandbox can change.
import type { Container } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { GATE_FILE } from '../../../link/reach/doors.js';
import { DOOR } from '../../../policy/layout.js';
import { unlessAborted } from '../../../util/abort.js';
import { withDeadline } from '../../../util/timing.js';
import type { Engine } from '../engine.js';

export const GATE = `${DOOR}/${GATE_FILE}`;
const RAISE_MS = 60_000;

const tooSlow = (): Error =>
  new SandboxError('ENGINE_UNAVAILABLE', "The engine did not raise the sandbox's fence in time. Check its load.");

export async function raiseThroughExec(
  { route }: Engine,
  container: Container,
  plan: object,
  signal: AbortSignal,
): Promise<boolean> {
  const stream = await route.execPrivileged(container.id, [GATE, 'fence']);
  // An engine takes longer to report an exec's end than the work does.
  const raised = new Promise<boolean>((resolve) => {
    stream.stdout.on('data', (chunk: Buffer) => chunk.toString() === 'raised\n' && resolve(true));
    void stream.closed.then(() => resolve(false));
  });
  stream.stderr.resume();
  stream.stdin.write(`${JSON.stringify(plan)}\n`);
  return withDeadline(RAISE_MS, tooSlow, signal, (either) => unlessAborted(raised, either)).finally(() =>
    stream.kill(),
  );
}
