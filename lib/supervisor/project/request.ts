import type { Request } from '../../link/request.js';
import { WORKSPACE } from '../../policy/layout.js';
import { suppliedTo } from '../settings/compare.js';
import type { Want } from '../settings/want.js';
import type { Context } from '../shared/context.js';
import type { Held } from '../shared/held.js';

/** One call's turn at readying a container. */
export interface Readying {
  context: Context;
  key: string;
  held: Held;
  want: Want;
  warn(reason: string): void;
}

/** For the setup and the services, which start from the login state, with the variables that a command would get. */
export function requestFor({ context, held, want, warn }: Readying, command: string): Request {
  const { config } = want;
  const { env, forwarded } = config.variablesFor({}, warn);
  const supplied = want.startFrom === 'visit' ? {} : suppliedTo(context, config, held.container);
  const start = config.spec.project ? WORKSPACE : config.spec.cwd;
  return { command, start, env, forwarded: { ...supplied, ...forwarded } };
}

const MOST_QUOTED = 2000;

export const tailOf = (output: string): string => output.trimEnd().slice(-MOST_QUOTED) || '(no output)';
