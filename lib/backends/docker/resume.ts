import { SandboxError } from '../../contract/errors.js';
import { type EngineContainer, START } from './inspect.js';
import type { Route } from './route.js';

const RESUME_MS = 60_000;

export async function resume(route: Route, container: EngineContainer, signal: AbortSignal): Promise<boolean> {
  const verb = container.state === 'paused' ? 'unpause' : 'start';
  if (verb === 'start') delete container[START];
  const complaint = await route.start(verb, container.id, RESUME_MS, signal);
  if (complaint === undefined) return true;
  const now = await route.find(container.id, signal);
  if (!now || now.state === 'removing') return false;
  if (now.state !== container.state) return now.state === 'running' || resume(route, now, signal);
  throw new SandboxError(
    'CREATE_FAILED',
    `The engine could not ${verb} the sandbox's container: ${complaint}. Mend that, or stop() the sandbox to get a new container with the same disk data.`,
  );
}
