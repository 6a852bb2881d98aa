// A fenced container begins with the agent's gate, which lets nothing else run until the fence is up.
import { access, constants } from 'node:fs/promises';
import { join } from 'node:path';
import type { Container } from '../../../contract/backend.js';
import { GATE_FILE } from '../../../link/reach/doors.js';
import { parseJson } from '../../../util/json.js';
import type { Startup } from '../contents/startup.js';
import type { Engine } from '../engine.js';
import { valuesOf } from '../extra-args.js';
import type { Launch } from '../launch.js';
import { raise } from './raise.js';
import { isGvisor, OPENINGS } from './shown.js';
import { GATE } from './through-exec.js';

const ENTRYPOINT = '--entrypoint=';

/** gVisor has a network stack of its own, with no nftables. */
export async function mayRaise({ request, settings, facts }: Launch): Promise<boolean> {
  if (!request.agentFolder || isGvisor(settings.extraArgs.runtime ?? facts.runtime)) return false;
  // Its disk may be mounted noexec.
  return access(join(request.agentFolder, GATE_FILE), constants.X_OK).then(
    () => true,
    () => false,
  );
}

function entrypointOf({ settings, facts, image }: Launch): string[] {
  const given = valuesOf(settings.extraArgs, '--entrypoint').at(-1);
  if (given === undefined) return image.entrypoint;
  const list = facts.isPodman && parseJson(given);
  return Array.isArray(list) ? list.map(String) : [given].filter(Boolean);
}

export function gated(launch: Launch, startup: Startup): Startup {
  const { spec, claimSeconds } = launch.request;
  if (spec.network !== 'public') return startup;
  const [first = '', ...rest] = startup.main;
  const [entrypoint, args] = first.startsWith(ENTRYPOINT)
    ? [[first.slice(ENTRYPOINT.length)], rest.slice(1)]
    : [entrypointOf(launch), rest];
  return {
    ...startup,
    env: { ...startup.env, [OPENINGS]: spec.allowPrivate.join(' ') },
    main: [ENTRYPOINT + GATE, spec.image, 'gate', String(claimSeconds), ...entrypoint, ...args],
  };
}

/** For a container that has just been created. False if it is to be fenced, and is not. */
export async function raiseFirst(
  engine: Engine,
  launch: Launch,
  container: Container,
  signal: AbortSignal,
): Promise<boolean> {
  const { request, settings } = launch;
  if (request.spec.network !== 'public' && !request.isProxied) return true;
  if (!request.agentFolder || !(await mayRaise(launch))) return request.isProxied;
  const answers = settings.extraArgs.flags.some(({ name }) => /^(--publish(-all)?|-\w*P\w*)$/.test(name));
  const shown = { imageId: launch.image.id, allowPrivate: request.spec.allowPrivate, answers };
  return !(await raise(engine, container, request.agentFolder, shown, signal));
}
