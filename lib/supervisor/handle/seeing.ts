import type { Container } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { LifecycleReport, SandboxInspection } from '../../contract/results.js';
import { isNewerFormat, keyId, LABEL, lifetimeOf } from '../../policy/identity.js';
import { INSPECT, parseInspection } from '../../shell/processes/inspection.js';
import { lookFromOutside } from '../../shell/processes/look.js';
import { PROCESSES } from '../../shell/programs.js';
import { INTERRUPT } from '../../shell/scripts.generated.js';
import { keepingAlive } from '../../util/timing.js';
import { signatureOf } from '../connect/connect.js';
import type { Reach } from '../key/reach.js';
import { describeSandbox } from '../listing/listing.js';
import type { Context } from '../shared/context.js';
import type { Held } from '../shared/held.js';

/** Neither way wakes, holds or uses the container. Undefined if it is not running, or no longer. */
async function lookInto(
  { backend, containers, signal }: Context,
  container: Container,
  held: Held | undefined,
  program: string,
): Promise<string | undefined> {
  if (container.state !== 'running' || isNewerFormat(container)) return undefined;
  const signature = signatureOf(container.labels[LABEL.creation] ?? '', container.labels[LABEL.format]);
  const link = held?.container.id === container.id ? held.link : undefined;
  let printed = await link?.look(program, signal);
  if (!printed && link?.isClosed !== false)
    printed = await lookFromOutside(backend, container.name, signature)(program, signal);
  if (printed) return printed.toString();
  const now = await containers.find(container.name, signal);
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
    const printed = await lookInto(reach.context, container, held, INSPECT);
    return printed === undefined ? { ...(await describe()).info, ...unseen } : { ...info, ...parseInspection(printed) };
  };
  return keepingAlive(look());
}

async function killOthersCommands({ context, key }: Reach, held: Held | undefined): Promise<number> {
  const containers = await context.containers.ofKey(keyId(key), context.signal);
  const killIn = async (container: Container): Promise<number> => {
    const printed = await lookInto(context, container, held, [PROCESSES, INTERRUPT].join('\n'));
    const [, count = '0', survivors = '0'] = /^(\d{1,4}) (\d{1,4})\n$/.exec(printed ?? '') ?? [];
    const reason = "Another holder's command could not be confirmed dead. stop() ends whatever is left of it.";
    if (survivors !== '0') context.emit({ type: 'warning', key, reason });
    return Number(count);
  };
  return (await Promise.all(containers.map(killIn))).reduce((sum, count) => sum + count, 0);
}

/** In every container of the key: another process's `turn` or `session` one too. */
export function interruptEverywhere(reach: Reach): Promise<LifecycleReport> {
  const worker = reach.worker();
  return worker.interrupt(killOthersCommands(reach, worker.hold.held));
}
