import type { Request } from '../../link/request.js';
import * as call from '../../options/call.js';
import type { Reach } from '../key/reach.js';
import { suppliedTo } from '../settings/compare.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';
import type { Held } from '../shared/held.js';

/** A command as its caller gave it. Only with the container is it known what the key's record adds. */
export interface Draft {
  request: Request;
  complete(held: Held): Request;
}

export function draftRequest(
  { context, key, access }: Reach,
  command: unknown,
  { cwd, user, env = {}, shell = 'default' }: ReturnType<typeof call.spawnOptions>,
): Draft {
  const warn = (reason: string): void => context.emit({ type: 'warning', key, reason });
  const own = {
    command: call.command(command, 'command'),
    shell: shell === false ? undefined : shell,
    cwd,
    ...(user && { user }),
  };
  const under = (config: SandboxConfig): Request => ({
    ...own,
    start: config.spec.cwd,
    ...config.variablesFor(env, warn),
  });
  const first = access.inForce.config;
  const request = under(first);
  return {
    request,
    complete({ container }) {
      const { config } = access.inForce;
      const whole = config === first ? request : under(config);
      const supplied = access.startFrom === 'visit' ? {} : suppliedTo(context, config, container);
      return { ...whole, forwarded: { ...supplied, ...whole.forwarded } };
    },
  };
}
