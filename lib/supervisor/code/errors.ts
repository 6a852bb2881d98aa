import { SandboxError } from '../../contract/errors.js';
import type { ExecResult } from '../../contract/results.js';
import { type Reply, textIn } from '../../link/wire/reply.js';

export const MOST_CONTEXTS = 64;
const MOST_QUOTED = 2000;

const lastOf = (output: string): string => output.trim().slice(-MOST_QUOTED) || '(no output)';

/** Another process's `interrupt()` has killed a step on the way to a kernel. */
export class Interruption extends SandboxError {
  constructor() {
    super('ENGINE_UNAVAILABLE', 'The sandbox was interrupted during the call. Call again.');
  }
}

export function noPython(): SandboxError {
  const fix = 'Use an image that has Python 3.8 or later, and run `pip install ipykernel` in it';
  const debian = 'on Debian or Ubuntu, `apt-get install python3-ipykernel` brings both';
  return new SandboxError(
    'UNSUPPORTED',
    `Running code needs Python and ipykernel, and the sandbox has no python3. ${fix}; ${debian}.`,
  );
}

export const noSuchContext = (): SandboxError =>
  new SandboxError('NOT_FOUND', 'The sandbox has no such code context. codeContexts.list() gives those that it has.');

/** What contexts.py would not do. */
export function refusalIn({ refusal, python, code, message }: Reply): SandboxError {
  if (refusal === 'file') {
    const said = `Could not record the code context: ${textIn(message, 500)}. Check the sandbox's free space.`;
    return new SandboxError('FILE_ERROR', said, { reason: code === 'ENOSPC' ? 'no-space' : 'other' });
  }
  if (refusal === 'missing') return noSuchContext();
  if (refusal === 'newer')
    return new SandboxError('SPEC_CONFLICT', 'A newer sandkeeper made this code context. Upgrade, or use another.');
  if (refusal === 'too-many')
    return new SandboxError(
      'LIMIT_REACHED',
      `The sandbox has ${MOST_CONTEXTS} code contexts, which is the most. Remove one.`,
    );
  return new SandboxError(
    'UNSUPPORTED',
    `Running code needs a Jupyter kernel, and ${textIn(python, 200)} has none. Run \`python3 -m pip install ipykernel\` in the image or the sandbox, or \`apt-get install python3-ipykernel\`.`,
  );
}

/** With a `cwd`, the output is the shell's complaint about that. */
export function recordFailure(output: string, cwd: string | undefined): SandboxError {
  const what = cwd === undefined ? 'Python failed. Check `python3 -c pass` in the sandbox' : 'Check its cwd';
  const message = `Could not use the code context. ${what}. The sandbox said: ${lastOf(output)}`;
  return new SandboxError('FILE_ERROR', message, { reason: cwd === undefined ? 'other' : 'not-found' });
}

const OPTIONS = { memory: 'memoryMb', pids: 'pids', disk: 'diskMb' };

export function startFailure(limit: ExecResult['limit'], output: string): SandboxError {
  if (limit)
    return new SandboxError(
      'LIMIT_REACHED',
      `The sandbox has no room for a Python kernel. Raise ${OPTIONS[limit]}, or remove a code context.`,
    );
  return new SandboxError(
    'UNSUPPORTED',
    `The Python kernel did not start. Check that the sandbox has ipykernel 6.7 or later, and room within pids and memoryMb. Its output ends with:\n${lastOf(output)}`,
  );
}
