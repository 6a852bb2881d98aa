import type { Container, Labels, ResizableLimits } from '../../contract/backend.js';
import { isRecord } from '../../options/schema.js';
import { parseJson } from '../../util/json.js';
import type { Client } from './client.js';
import { complaintOf } from './complaints.js';
import { limitsIn, type ShownLimits } from './shown-limits.js';

/** Keeps command lines short and each call well within its deadline. */
const BATCH = 200;

export const NO_SUCH_CONTAINER = /no such (container|object)|no container with/i;

/** Stands for no label. An engine can overwrite one that a container inherits from its image, but not drop it. */
export const UNSET = 'sandkeeper-unset';

/** The parts of `container inspect` that Docker and Podman agree on. */
interface Inspected {
  Id: string;
  Name: string;
  Created?: string;
  State?: { Status?: string; StartedAt?: string; FinishedAt?: string; CgroupPath?: string };
  Image?: string;
  Config?: { Labels?: Labels | null; Image?: string };
  HostConfig?: ShownLimits & { Runtime?: string };
  OCIRuntime?: string;
}

export interface Resources {
  limits: ResizableLimits;
  runtime: string;
  /** Podman only, while the container runs. */
  cgroup: string | undefined;
}

export const RESOURCES = Symbol('resources');
/** When it was last started, which tells one start from the next. */
export const START = Symbol('start');
export const ORIGIN = Symbol('origin');

/** With more of what its inspection showed, so that the engine need not be asked again. */
export type EngineContainer = Container & {
  [RESOURCES]?: Resources;
  [START]?: number | undefined;
  [ORIGIN]?: { imageId: string | undefined; imageName: string | undefined };
};

const STATES: Readonly<Record<string, Container['state']>> = {
  created: 'created',
  configured: 'created',
  initialized: 'created',
  running: 'running',
  restarting: 'running',
  paused: 'paused',
  exited: 'stopped',
  stopped: 'stopped',
  stopping: 'removing',
  removing: 'removing',
  dead: 'removing',
};

export function toContainer(inspected: Inspected): EngineContainer {
  const { Id, Name, Created, State, Image, Config, HostConfig, OCIRuntime } = inspected;
  const created = Date.parse(Created ?? '');
  return {
    id: Id,
    name: Name.replace(/^\//, ''),
    // A state that we don't know is taken for the one that gets the most care.
    state: STATES[State?.Status ?? ''] ?? 'running',
    labels: Object.fromEntries(Object.entries(Config?.Labels ?? {}).filter(([, value]) => value !== UNSET)),
    changedAt: created > 0 ? Math.max(created, Date.parse(State?.FinishedAt ?? '') || 0) : undefined,
    [START]: Date.parse(State?.StartedAt ?? '') || undefined,
    [ORIGIN]: { imageId: Image, imageName: Config?.Image },
    [RESOURCES]: {
      limits: limitsIn(HostConfig ?? {}),
      runtime: OCIRuntime ?? HostConfig?.Runtime ?? '',
      cgroup: State?.CgroupPath || undefined,
    },
  };
}

export function batches<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

export const isInspected = (item: unknown): item is Inspected =>
  isRecord(item) && typeof item.Id === 'string' && typeof item.Name === 'string';

/** The containers in what `container inspect` printed. */
export function containersIn(stdout: string): Container[] {
  const printed = parseJson(stdout);
  return Array.isArray(printed) ? printed.filter(isInspected).map(toContainer) : [];
}

/** Those of the containers that exist. One is absent only if the engine says so in as many words. */
export async function inspect(
  client: Client,
  references: readonly string[],
  signal: AbortSignal,
): Promise<Container[]> {
  const containers: Container[] = [];
  for (const batch of batches(references, BATCH)) {
    const result = await client.call(['container', 'inspect', ...batch], signal);
    const printed = parseJson(result.stdout);
    const found: unknown[] = Array.isArray(printed) ? printed : [];
    const errors = result.stderr.split('\n').filter((line) => /^error/i.test(line));
    const restAreAbsent = errors.length > 0 && errors.every((line) => NO_SUCH_CONTAINER.test(line));
    if (!found.every(isInspected) || (found.length < batch.length && !restAreAbsent))
      throw client.failed('inspect', complaintOf(result));
    // Podman gives up on the whole batch when a container goes while it is being read.
    if (!Array.isArray(printed) && batch.length > 1) {
      for (const reference of batch) containers.push(...(await inspect(client, [reference], signal)));
    }
    containers.push(...found.map(toContainer));
  }
  return containers;
}

export const labelFilters = (labels: Labels): string[] =>
  Object.entries(labels).map(([name, value]) => `--filter=label=${name}=${value}`);

export const listArgs = (labels: Labels): string[] => ['ps', '--all', '--quiet', '--no-trunc', ...labelFilters(labels)];

export const linesOf = (text: string): string[] => text.split('\n').filter(Boolean);

export async function list(client: Client, labels: Labels, signal: AbortSignal): Promise<Container[]> {
  for (let attempt = 1; ; attempt++) {
    const result = await client.call(listArgs(labels), signal);
    if (result.exitCode === 0) return inspect(client, linesOf(result.stdout), signal);
    // Podman's ps fails when a container is removed under it.
    if (attempt === 3) throw client.failed('ps', complaintOf(result));
  }
}
