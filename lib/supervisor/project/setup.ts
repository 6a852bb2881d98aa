import { StringDecoder } from 'node:string_decoder';
import { SandboxError } from '../../contract/errors.js';
import { formatDuration } from '../../util/durations.js';
import { type Readying, requestFor, tailOf } from './request.js';

const KEPT_LENGTH = 4096;

/** Throws unless it succeeds. */
export async function runSetup(readying: Readying, command: string): Promise<void> {
  const { context, key, held, want } = readying;
  const tell = (phase: 'start' | 'progress' | 'done', reason: string): void =>
    context.emit({ type: 'setup', key, phase, reason });
  const decoder = new StringDecoder();
  let tail = '';
  const take = (bytes: Buffer): void => {
    const text = decoder.write(bytes).slice(-KEPT_LENGTH);
    tail = (tail + text).slice(-KEPT_LENGTH);
    const line = text
      .trim()
      .split(/[\r\n]/)
      .at(-1);
    if (line) tell('progress', line);
  };
  tell('start', 'running the setup');
  const timeoutMs = want.config.spec.pullTimeoutMs;
  const { outcome, exitCode } = await held.link.run({
    request: { ...requestFor(readying, command), mergesOutput: true },
    output: { stdout: take, stderr: take },
    ...{ timeoutMs, signal: want.signal, calledAt: performance.now() },
  });
  want.signal.throwIfAborted();
  if (exitCode === 0) return tell('done', 'the setup has succeeded');
  const how =
    outcome === 'timeout'
      ? `was killed after ${formatDuration(timeoutMs)} (pullTimeoutMs)`
      : outcome === 'exited'
        ? `failed with exit code ${exitCode}`
        : `was ${outcome}`;
  throw new SandboxError(
    'CREATE_FAILED',
    `The setup ${how}. Mend it: the next command tries it again. It ended with:\n${tailOf(tail)}`,
  );
}
