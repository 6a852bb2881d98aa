// A container of an older release has no door. A helper joins its network instead, made from the image as it came.
import type { Container } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import { planFence } from '../../../host/fence-plan.js';
import { LABEL } from '../../../policy/identity.js';
import { HelperFailure, runHelper } from '../contents/helper.js';
import type { Engine } from '../engine.js';
import { shownNetwork } from './shown.js';

const RETROFIT_MS = 120_000;

export async function retrofit(
  engine: Engine,
  container: Container,
  agentFolder: string | undefined,
  signal: AbortSignal,
): Promise<boolean> {
  const { route, settings } = engine;
  const shown = await shownNetwork(engine, container, signal);
  // Any other namespace may be the host's own.
  if (!shown?.isUsual || shown.isGvisor) return false;
  const [image, facts] = await Promise.all([route.inspectImage(shown.imageId, signal), route.facts(signal)]);
  if (!image) return false;
  const setting = { settings, facts, image, agentFolder, scope: container.labels[LABEL.scope] ?? '', memoryMb: 0 };
  const task = {
    call: 'fence',
    request: { ...(await planFence(shown.allowPrivate)), answers: shown.answers },
    network: `container:${container.id}`,
    args: ['--cap-add=NET_ADMIN'],
    timeoutMs: RETROFIT_MS,
  };
  try {
    await runHelper(engine, setting, task, signal);
    return true;
  } catch (error) {
    if (!(error instanceof HelperFailure)) throw error;
    if (error.kind === 'failed') return false;
    throw new SandboxError(
      'CREATE_FAILED',
      `The sandbox's container is of an older release, and could not be fenced: ${error.message}. Try again, stop() it, or set network to true.`,
    );
  }
}
