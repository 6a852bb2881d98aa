import { createRequire } from 'node:module';
import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import { unlessAborted } from '../../util/abort.js';
import { backoff } from '../../util/backoff.js';
import { formatDuration } from '../../util/durations.js';
import { pause, withDeadline } from '../../util/timing.js';

export const pollDelay = backoff(50, 1000, 1.5);

const MOST_TRIES = 7;
const retryDelay = backoff(100, 3000);

/** `install` is what to give npm. The caller's type names the part of the SDK that it uses. */
export function loadSdk<T>(name: string, install: string): T {
  try {
    return createRequire(import.meta.url)(name) as T;
  } catch (error) {
    const cause = codeOf(error) === 'MODULE_NOT_FOUND' ? '' : ` ${messageOf(error).split('\n')[0]}.`;
    throw new SandboxError(
      'ENGINE_NOT_FOUND',
      `Could not load the package ${name}.${cause} Install it beside sandkeeper: npm install ${install}`,
    );
  }
}

/** The SDKs take no signal, so their work goes on when the time is up. */
export function inTime<T>(
  service: string,
  timeoutMs: number,
  signal: AbortSignal,
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const tooSlow = (): Error =>
    new SandboxError('ENGINE_UNAVAILABLE', `${service} was not done in ${formatDuration(timeoutMs)}. Try again later.`);
  signal.throwIfAborted();
  return withDeadline(timeoutMs, tooSlow, signal, (either) => unlessAborted(task(either), either));
}

/** `waitFor` gives the least pause that a failure asks for, or undefined if it is final. */
export async function retrying<T>(
  waitFor: (error: unknown) => number | undefined,
  signal: AbortSignal,
  task: () => Promise<T>,
): Promise<T> {
  for (let tries = 1; ; tries++) {
    signal.throwIfAborted();
    try {
      return await task();
    } catch (error) {
      const leastMs = waitFor(error);
      if (leastMs === undefined || tries >= MOST_TRIES) throw error;
      await pause(leastMs + retryDelay(tries) * (0.5 + Math.random() / 2), signal);
    }
  }
}

export const sentence = (error: unknown): string => `${messageOf(error).trim().replace(/\.$/, '')}.`;
