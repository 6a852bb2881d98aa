import type { Container } from '../../../contract/backend.js';
import { isRecord } from '../../../options/schema.js';
import { DOOR } from '../../../policy/layout.js';
import { proxiesIn } from '../../../policy/public-network.js';
import type { Engine } from '../engine.js';

/** The variable in which a container keeps its exceptions to `'public'`. Some are parts of values, which no label may hold. */
export const OPENINGS = '_SANDKEEPER_PRIVATE';

interface Inspected {
  Image?: string;
  OCIRuntime?: string;
  Config?: { Env?: string[] | null };
  HostConfig?: { NetworkMode?: string; Runtime?: string; PortBindings?: object | null; PublishAllPorts?: boolean };
  Mounts?: { Destination?: string }[] | null;
}

export interface ShownNetwork {
  imageId: string;
  hasDoor: boolean;
  isGvisor: boolean;
  /** Its network namespace is its own, on the engine's usual network. */
  isUsual: boolean;
  allowPrivate: readonly string[];
  /** It publishes ports. */
  answers: boolean;
}

export const isGvisor = (runtime = ''): boolean => /runsc|gvisor/i.test(runtime);

/** Undefined if the container is gone. */
export async function shownNetwork(
  { route, client }: Engine,
  container: Container,
  signal: AbortSignal,
): Promise<ShownNetwork | undefined> {
  const inspected = await route.describe(container.id, signal);
  if (!isRecord(inspected) || !isRecord(inspected.HostConfig)) {
    if (!(await route.find(container.id, signal))) return undefined;
    throw client.failed('inspect', "it did not show the container's network");
  }
  const { Image = '', OCIRuntime, Config, HostConfig, Mounts }: Inspected = inspected;
  const variables: Record<string, string> = Object.fromEntries(
    (Config?.Env ?? []).map((entry) => entry.split(/=(.*)/s)),
  );
  return {
    imageId: Image,
    hasDoor: Mounts?.some(({ Destination }) => Destination === DOOR) ?? false,
    isGvisor: isGvisor(OCIRuntime ?? HostConfig?.Runtime),
    isUsual: /^(default|bridge|private|slirp4netns|pasta)\b/.test(HostConfig?.NetworkMode ?? ''),
    allowPrivate: variables[OPENINGS]?.split(' ').filter(Boolean) ?? proxiesIn(variables),
    answers: HostConfig?.PublishAllPorts === true || Object.keys(HostConfig?.PortBindings ?? {}).length > 0,
  };
}
