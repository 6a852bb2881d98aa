import { Writable } from 'node:stream';
import type { Experimental_SandboxSession as Session } from 'ai';
import { type Sandbox, SandboxError } from '../../index.js';
import { exitCodeOf, withNotes } from '../common/endings.js';
import { keepNews } from '../common/news.js';
import type { Notices } from '../common/notices.js';
import { toWebStream } from './streams.js';

type RunOptions = Parameters<Session['run']>[0];
type SpawnOptions = Parameters<Session['spawn']>[0];

/** However much is asked for: the sandbox must not be able to fill the host's memory. */
const LONGEST_OUTPUT = 16 * 1024 * 1024;

/** The start of a stream and its whole length, both in UTF-16 code units. */
function head(limit: number) {
  const kept = {
    text: '',
    length: 0,
    add(text: string): void {
      if (kept.length < limit) kept.text += text.slice(0, limit - kept.length).replace(/[\ud800-\udbff]$/, '');
      kept.length += text.length;
    },
  };
  return kept;
}

function callOptions({ workingDirectory, env, abortSignal }: SpawnOptions) {
  abortSignal?.throwIfAborted();
  return { cwd: workingDirectory, env, signal: abortSignal, shell: false as const };
}

export async function run(
  box: Sandbox,
  notices: Notices,
  options: RunOptions,
): Promise<Awaited<ReturnType<Session['run']>>> {
  const { command, maxOutputLength = LONGEST_OUTPUT } = options;
  if (!Number.isSafeInteger(maxOutputLength) || maxOutputLength < 1)
    throw new SandboxError('INVALID_OPTION', `maxOutputLength must be a whole number above 0, not ${maxOutputLength}.`);
  const limit = Math.min(maxOutputLength, LONGEST_OUTPUT);
  const [stdout, stderr] = [head(limit), head(limit)];
  const listeners = { onStdout: stdout.add, onStderr: stderr.add, maxOutputBytes: 0 };
  const result = await box.exec(command, { ...callOptions(options), ...listeners });
  if (result.outcome === 'interrupted' && options.abortSignal?.aborted) {
    keepNews(box, result);
    throw options.abortSignal.reason;
  }
  // Past the limit, since a note is given only once.
  const notes = withNotes(stderr.text, await notices.after(result)).slice(stderr.text.length);
  const givesLengths = options.maxOutputLength !== undefined || Math.max(stdout.length, stderr.length) > limit;
  return {
    exitCode: exitCodeOf(result),
    stdout: stdout.text,
    stderr: stderr.text + notes,
    ...(givesLengths && { stdoutLength: stdout.length, stderrLength: stderr.length + notes.length }),
  };
}

export async function spawn(box: Sandbox, options: SpawnOptions) {
  const child = await box.start(options.command, callOptions(options)).catch((error) => {
    throw options.abortSignal?.aborted ? options.abortSignal.reason : error;
  });
  if (!options.stdin) child.stdin.end();
  const exited = child.exited.then((exit) => keepNews(box, exit));
  return {
    ...(options.stdin && { stdin: Writable.toWeb(child.stdin) }),
    stdout: toWebStream(child.stdout),
    stderr: toWebStream(child.stderr),
    kill: () => child.kill(),
    async wait() {
      const exit = await exited;
      if (exit.outcome === 'interrupted') options.abortSignal?.throwIfAborted();
      return { exitCode: exitCodeOf(exit) };
    },
  };
}
