import type { Container } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { LifecycleReport, SandboxInspection } from '../../contract/results.js';
import { type Looks, lookFromOutside, unlessUnreachable } from '../../link/looks.js';
import { isNewerFormat, keyId, lifetimeOf } from '../../policy/identity.js';
import { keepingAlive } from '../../util/timing.js';
import { wayInto } from '../connect/connect.js';
import type { Reach } from '../key/reach.js';
import { describeSandbox } from '../listing/listing.js';
import type { Context } from '../shared/context.js';
import type { Held } from '../shared/held.js';

/** Neither way wakes, holds or uses the container. Undefined if it is not running, or no longer. */
async function lookInto<T>(
  context: Context,
  container: Container,
  held: Held | undefined,
  task: (looks: Looks) => Promise<T>,
): Promise<T | undefined> {
  const { signal } = context;
  if (container.state !== 'running' || isNewerFormat(container)) return undefined;
  const link = held?.container.id === container.id ? held.link : undefined;
  let seen = link && (await task(link.looks).catch(unlessUnreachable));
  if (!seen && link?.isClosed !== false) seen = await lookFromOutside(await wayInto(context, container), signal, task);
  if (seen) return seen;
  const now = await context.containers.find(container.name, signal);
  if (now?.id !== container.id || now.state !== 'running') return undefined;
  throw new SandboxError(
    'ENGINE_UNAVAILABLE',
    'The sandbox runs but did not answer. It may be at its pids or memoryMb limit; stop() replaces it and keeps its disk data.',
  );
}

/** Of a key's several containers: this process's own, then the shared one, then any that runs. */
function chooseAmong(containers: readonly Container[], held: Held | undefined): Container | undefined {
  return (
    containers.find(({ id }) => id === held?.container.id) ??
    containers.find((container) => lifetimeOf(container) === 'persistent') ??
    containers.find(({ state }) => state === 'running') ??
    containers[0]
  );
}

export function inspect(reach: Reach): Promise<SandboxInspection> {
  const worker = reach.worker();
  const held = worker.peek();
  const describe = () => describeSandbox(worker.hold, (containers) => chooseAmong(containers, held));
  const look = async (): Promise<SandboxInspection> => {
    const { info, container } = await describe();
    const unseen = { usage: null, processes: null };
    if (!container || info.state !== 'running') return { ...info, ...unseen };
    const sight = await lookInto(reach.context, container, held, (looks) => looks.inspect(reach.context.signal));
    return sight ? { ...info, ...sight } : { ...(await describe()).info, ...unseen };
  };
  return keepingAlive(look());
}

async function killOthersCommands({ context, key }: Reach, held: Held | undefined): Promise<number> {
  const containers = await context.containers.ofKey(keyId(key), context.signal);
  const killIn = async (container: Container): Promise<number> => {
    const killed = await lookInto(context, container, held, (looks) => looks.interruptOthers(context.signal));
    const reason = "Another holder's command could not be confirmed dead. stop() ends whatever is left of it.";
    if (killed?.survivors) context.emit({ type: 'warning', key, reason });
    return killed?.count ?? 0;
  };
  return (await Promise.all(containers.map(killIn))).reduce((sum, count) => sum + count, 0);
}

/** In every container of the key: another process's `turn` or `session` one too. */
export function interruptEverywhere(reach: Reach): Promise<LifecycleReport> {
  const worker = reach.worker();
  return worker.interrupt(killOthersCommands(reach, worker.hold.held));
}
