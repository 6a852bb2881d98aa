import { tracingChannel } from 'node:diagnostics_channel';
import type { Request } from '../../link/request.js';
import { redact } from '../../util/redact.js';
import type { Reach } from '../key/reach.js';

/** docs/production.md says what is published on each. */
const EXEC = tracingChannel('sandkeeper:exec');
const LIFECYCLE = tracingChannel('sandkeeper:lifecycle');
const PHASES = ['start', 'end', 'asyncStart', 'asyncEnd', 'error'] as const;
const COMMAND_LENGTH = 1000;

/**
 * Makes the call at once, so that it keeps its place in the key's order. Subscribers get a summary and never the result
 * itself, which may hold secrets, and is the caller's.
 */
async function traced<T>(
  channel: typeof EXEC,
  describe: () => object,
  summarize: (result: T) => unknown,
  call: () => Promise<T>,
): Promise<T> {
  if (!PHASES.some((phase) => channel[phase].hasSubscribers)) return call();
  let result: T | undefined;
  await channel.tracePromise(async () => {
    result = await call();
    return summarize(result);
  }, describe());
  return result as T;
}

const subjectOf = ({ context, key }: Reach, call: string): object => ({ profile: context.settings.profile, key, call });

export function traceCommand<T>(
  reach: Reach,
  name: 'exec' | 'spawn' | 'start' | 'runCode',
  request: Request,
  summarize: (result: T) => unknown,
  call: () => Promise<T>,
): Promise<T> {
  const describe = (): object => {
    const { env, spec } = reach.access.config;
    const secrets = [env, spec.egress?.tokens, request.env, request.forwarded].flatMap((set) =>
      Object.values(set ?? {}),
    );
    return { ...subjectOf(reach, name), command: redact(request.command, secrets).slice(0, COMMAND_LENGTH) };
  };
  return traced(EXEC, describe, summarize, call);
}

export function traceLifecycle<T>(
  reach: Reach,
  name: string,
  call: () => Promise<T>,
  summarize: (result: T) => unknown = structuredClone,
): Promise<T> {
  return traced(LIFECYCLE, () => subjectOf(reach, name), summarize, call);
}
