import { existsSync } from 'node:fs';
import { readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Container } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { planFence } from '../../../host/fence-plan.js';
import { hasKind } from '../../../policy/network-kind.js';
import { PROXY_PORT } from '../../../policy/network-variables.js';
import type { Engine } from '../engine.js';
import { type EngineContainer, START } from '../inspect.js';
import { type ShownNetwork, shownNetwork } from './shown.js';
import { raiseThroughExec } from './through-exec.js';
import { raiseThroughHelper } from './through-helper.js';

const NOTE = 'raised.';

/** A note in the door says which start of the container has its walls, so that attaching costs no exec. */
const noteOf = (container: EngineContainer | undefined): string | undefined =>
  container?.[START] ? NOTE + container[START] : undefined;

/** Resolves to what went wrong with a fence, if anything did. Behind the proxy, the agent can do without its redirection. */
export async function raise(
  engine: Engine,
  container: Container,
  door: string,
  { imageId, allowPrivate, answers }: Pick<ShownNetwork, 'imageId' | 'allowPrivate' | 'answers'>,
  signal: AbortSignal,
): Promise<Error | undefined> {
  const isGated = hasKind(container, 'fenced');
  const plan = isGated ? { ...(await planFence(allowPrivate)), answers, isGated } : { proxy: PROXY_PORT };
  // Asked first, so that the note can't be of a later start than the walls are.
  const note = noteOf(await engine.route.find(container.id, signal));
  const failure = (await raiseThroughExec(engine, container, plan, signal))
    ? undefined
    : await raiseThroughHelper(engine, container, { imageId, agentFolder: door }, plan, signal);
  if (failure && isGated) return failure;
  if (note) await writeFile(join(door, note), '').catch(() => {});
  return undefined;
}

const notFenced = ({ message }: Error): Error =>
  new SandboxError(
    'CREATE_FAILED',
    `The sandbox could not be fenced: ${message}. Try again, or stop() it to get a new container with the same disk data.`,
  );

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
    if (name.startsWith(NOTE)) await rm(join(door, name), { force: true }).catch(() => {});
  const failure = await raise(engine, container, door, shown, signal);
  // In one that has ended meanwhile, nothing runs.
  if (failure && (await engine.route.find(container.id, signal))?.state === 'running') throw notFenced(failure);
}

export async function retrofit(
  engine: Engine,
  container: Container,
  agentFolder: string | undefined,
  signal: AbortSignal,
  open: readonly string[],
): Promise<boolean> {
  const shown = await shownNetwork(engine, container, signal);
  // Any other namespace may be the host's own.
  if (!shown?.isUsual || shown.isGvisor) return false;
  const plan = { ...(await planFence([...shown.allowPrivate, ...open])), answers: shown.answers };
  const failure = await raiseThroughHelper(engine, container, { ...shown, agentFolder }, plan, signal);
  // The engine's own trouble may pass, and is no reason to replace the container.
  if (failure && failure.kind !== 'failed') throw notFenced(failure);
  return !failure;
}
