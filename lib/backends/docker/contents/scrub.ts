import type { Labels } from '../../../contract/backend.js';
import { DEFAULT_SPEC } from '../../../options/sandbox.js';
import { LABEL } from '../../../policy/identity.js';
import { complaintOf } from '../complaints.js';
import type { Engine } from '../engine.js';
import { parseExtraArgs } from '../extra-args.js';
import { mountArg } from '../mount-args.js';
import { HelperFailure, runHelper } from './helper.js';

const SCRUB_MS = 600_000;

/** Empties a folder of the host as a container's root. */
export async function scrub(
  engine: Engine,
  path: string,
  imageName: string,
  signal: AbortSignal,
  labels: Labels,
  agentFolder?: string,
): Promise<void> {
  const { client, route } = engine;
  const [facts, image] = await Promise.all([route.facts(signal), route.inspectImage(imageName, signal)]);
  if (!image) throw client.failed('run', `no such image: ${imageName}`);
  // The user's flags could make it a root that may not delete those files.
  const settings = { ...engine.settings, extraArgs: parseExtraArgs([]) };
  const scope = labels[LABEL.scope] ?? '';
  const task = {
    call: 'scrub',
    request: { folder: '/scrub' },
    args: [mountArg({ type: 'bind', source: path, target: '/scrub', readOnly: false, relabel: true }, settings, facts)],
    timeoutMs: SCRUB_MS,
  };
  const setting = { settings, facts, image, scope, agentFolder, memoryMb: DEFAULT_SPEC.memoryMb };
  await runHelper(engine, setting, task, signal).catch((error) => {
    throw error instanceof HelperFailure ? client.failed('run', complaintOf(error.result)) : error;
  });
}
