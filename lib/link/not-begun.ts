import { SandboxError } from '../contract/errors.js';
import { backoff } from '../util/backoff.js';
import { pause } from '../util/timing.js';

const retryDelay = backoff(20, 500);

/** The container did not answer, and no command was begun. Its `cause` is set if the engine did not answer either. */
export class Unreachable extends Error {
  /** For the caller, once trying again has not helped. */
  explain(): unknown {
    const advice = 'It may be at its pids or memoryMb limit; stop() replaces it and keeps its disk data.';
    return (
      this.cause ?? new SandboxError('ENGINE_UNAVAILABLE', `Could not reach the sandbox: ${this.message}. ${advice}`)
    );
  }
}

/** The sandbox answers, but had no room for a process of ours. No command was begun. */
export class OutOfPids extends SandboxError {
  constructor() {
    super(
      'LIMIT_REACHED',
      'The sandbox is at its limit of processes and threads (pids). Kill a job or a command, raise pids, or stop() it.',
    );
  }
}

/** Repeats an attempt that fails with OutOfPids, for as long as `timeoutMs`. */
export async function onceThereIsRoom<T>(
  timeoutMs: number,
  signal: AbortSignal,
  attempt: () => Promise<T>,
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      const leftMs = deadline - performance.now();
      if (!(error instanceof OutOfPids) || leftMs <= 0) throw error;
      await pause(Math.min(retryDelay(tries), leftMs), signal);
    }
  }
}
