// The agent raises a container's walls in a privileged exec. It is the door's copy, which no sandbox can change.
import { existsSync } from 'node:fs';
import { readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Container } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { planFence } from '../../../host/fence-plan.js';
import { Capture } from '../../../link/capture.js';
import { GATE_FILE } from '../../../link/reach/doors.js';
import { DOOR } from '../../../policy/layout.js';
import { hasKind } from '../../../policy/network-kind.js';
import { PROXY_PORT } from '../../../policy/network-variables.js';
import { unlessAborted } from '../../../util/abort.js';
import { withDeadline } from '../../../util/timing.js';
import type { Engine } from '../engine.js';
import { type EngineContainer, START } from '../inspect.js';
import { shownNetwork } from './shown.js';

export const GATE = `${DOOR}/${GATE_FILE}`;
const RAISE_MS = 60_000;
const RAISED = 'raised';

const tooSlow = (): Error =>
  new SandboxError('ENGINE_UNAVAILABLE', "The engine did not raise the sandbox's fence in time. Check its load.");

/** Resolves to what went wrong, if anything did. */
async function runRaiser(
  { route }: Engine,
  container: Container,
  plan: object,
  signal: AbortSignal,
): Promise<string | undefined> {
  const stream = await route.execPrivileged(container.id, [
    GATE,
    'fence',
    hasKind(container, 'fenced') ? 'gated' : 'plain',
  ]);
  const printed = new Capture(2048);
  stream.stderr.on('data', (chunk: Buffer) => printed.push(chunk));
  // An engine takes longer to report an exec's end than the work does.
  const raised = new Promise<boolean>((resolve) => {
    stream.stdout.on('data', (chunk: Buffer) =>
      chunk.toString() === `${RAISED}\n` ? resolve(true) : printed.push(chunk),
    );
    void stream.closed.then(() => resolve(false));
  });
  stream.stdin.write(`${JSON.stringify(plan)}\n`);
  try {
    const isRaised = await withDeadline(RAISE_MS, tooSlow, signal, (either) => unlessAborted(raised, either));
    return isRaised ? undefined : printed.finish().trim() || 'it said nothing';
  } finally {
    stream.kill();
  }
}

/** A note in the door says which start of the container has its walls, so that attaching costs no exec. */
const noteOf = (container: EngineContainer | undefined): string | undefined =>
  container?.[START] ? `${RAISED}.${container[START]}` : undefined;

export async function raise(
  engine: Engine,
  container: Container,
  door: string,
  fence: { allowPrivate: readonly string[]; answers: boolean },
  signal: AbortSignal,
): Promise<string | undefined> {
  const isFence = hasKind(container, 'fenced');
  const plan = isFence ? { ...(await planFence(fence.allowPrivate)), answers: fence.answers } : { proxy: PROXY_PORT };
  // Asked first, so that the note can't be of a later start than the walls are.
  const note = noteOf(await engine.route.find(container.id, signal));
  const problem = await runRaiser(engine, container, plan, signal);
  // Behind the proxy the agent does without, so there a failure is not tried again.
  if (problem !== undefined && isFence) return problem;
  if (note) await writeFile(join(door, note), '').catch(() => {});
  return undefined;
}

export async function restore(
  engine: Engine,
  container: Container,
  door: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  const note = noteOf(container);
  if (!door || (note && existsSync(join(door, note)))) return;
  const shown = await shownNetwork(engine, container, signal);
  if (!shown?.hasDoor || shown.isGvisor) return;
  for (const name of await readdir(door).catch(() => []))
    if (name.startsWith(RAISED)) await rm(join(door, name), { force: true }).catch(() => {});
  const problem = await raise(engine, container, door, shown, signal);
  // In one that has ended meanwhile, nothing runs.
  if (problem === undefined || (await engine.route.find(container.id, signal))?.state !== 'running') return;
  throw new SandboxError(
    'CREATE_FAILED',
    `The sandbox's fence could not be raised: ${problem}. Try again, or stop() it to get a new container with the same disk data.`,
  );
}
