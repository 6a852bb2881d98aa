import type { Container } from '../../contract/backend.js';
import { LABEL, lifetimeOf } from '../../policy/identity.js';
import { inTime } from '../hosted/sdk.js';
import { type Api, isDeleted } from './api.js';
import { ask, isOver, type Progress } from './programs.js';
import { isBeingRemoved } from './remove.js';
import type { Sandbox } from './sdk.js';

const LOOK_MS = 10_000;
/** A host that starts a sandbox starts its keeper within this time, unless it has died. */
const UNCLAIMED_MS = 600_000;
const DOWN = ['stopping', 'stopped', 'archiving', 'archived', 'error', 'build_failed'];

const timeOf = (text: string | undefined): number | undefined => Date.parse(text ?? '') || undefined;

export const isClosed = ({ labels }: Sandbox): boolean => labels[LABEL.network] !== 'open';

export function containerOf(sandbox: Sandbox, state: Container['state']): Container {
  const { id, name, labels, updatedAt, networkBlockAll } = sandbox;
  return { id, name, labels, state, changedAt: timeOf(updatedAt), ...(!networkBlockAll && { mayBeOpen: true }) };
}

/** Daytona does not end a sandbox with its keeper, and each look puts off its own stop. So whoever looks does that. */
async function settle(api: Api, sandbox: Sandbox, progress: Progress, signal: AbortSignal): Promise<void> {
  const isUnclaimed = progress.phase === 'new' && Date.now() - (timeOf(sandbox.updatedAt) ?? Infinity) > UNCLAIMED_MS;
  if (progress.phase === 'saved' && lifetimeOf(sandbox) !== 'persistent')
    await api.nudge(signal, () => sandbox.delete());
  else if (isOver(progress) || isUnclaimed) await api.nudge(signal, () => sandbox.stop(10, true));
}

async function stateOf(api: Api, sandbox: Sandbox, signal: AbortSignal): Promise<Container['state']> {
  const { id, state = '', labels } = sandbox;
  if (isBeingRemoved(id)) return 'removing';
  if (state === 'paused') return state;
  if (state !== 'started') return DOWN.includes(state) ? 'stopped' : 'created';
  if (!(LABEL.creation in labels)) return 'running';
  // One sandbox that does not answer must not hide the others. Daytona's word is that it runs.
  const progress = await inTime('Daytona', LOOK_MS, signal, (either) => ask(api, sandbox, 'look', either)).catch(
    () => {},
  );
  signal.throwIfAborted();
  if (!progress?.phase || progress.phase === 'running') return 'running';
  await settle(api, sandbox, progress, signal).catch(() => {});
  return progress.phase === 'new' || progress.phase === 'filling' ? 'created' : 'stopped';
}

export async function look(api: Api, idOrName: string, signal: AbortSignal): Promise<Container | undefined> {
  const sandbox = await api.get(idOrName, signal);
  return sandbox && !isDeleted(sandbox) ? containerOf(sandbox, await stateOf(api, sandbox, signal)) : undefined;
}

export async function createdAt(api: Api, id: string, signal: AbortSignal): Promise<number> {
  return timeOf((await api.get(id, signal))?.createdAt) ?? 0;
}
