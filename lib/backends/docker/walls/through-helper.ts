// The slow way to raise walls, which needs no door and no privileged exec: a helper joins the container's network.
import type { Container } from '../../../contract/backend.js';
import { LABEL } from '../../../policy/identity.js';
import { HelperFailure, runHelper } from '../contents/helper.js';
import type { Engine } from '../engine.js';
import type { ShownNetwork } from './shown.js';

const RAISE_MS = 120_000;

/** Resolves to what went wrong, if anything did. */
export async function raiseThroughHelper(
  engine: Engine,
  container: Container,
  { imageId, agentFolder }: Pick<ShownNetwork, 'imageId'> & { agentFolder: string | undefined },
  plan: object,
  signal: AbortSignal,
): Promise<HelperFailure | undefined> {
  const { route, settings } = engine;
  const [image, facts] = await Promise.all([route.inspectImage(imageId, signal), route.facts(signal)]);
  if (!image) return new HelperFailure('failed', 'its image has been removed');
  const setting = { settings, facts, image, agentFolder, scope: container.labels[LABEL.scope] ?? '', memoryMb: 0 };
  const task = {
    call: 'fence',
    request: plan,
    network: `container:${container.id}`,
    args: ['--cap-add=NET_ADMIN'],
    timeoutMs: RAISE_MS,
  };
  return runHelper(engine, setting, task, signal).then(
    () => undefined,
    (error) => (error instanceof HelperFailure ? error : Promise.reject(error)),
  );
}
