import { exitCodeOf, notesOn, withNotes } from '../../adapters/common/endings.js';
import { keepNews, takeNews } from '../../adapters/common/news.js';
import { type Sandbox, SandboxError } from '../../index.js';
import type { ExecRequest } from './protocol.js';

const MOST_FOR_A_TOOL_MIB = 64;

/** hermes knows an interrupted command by this code and these words. */
const INTERRUPTED = { returncode: 130, note: 'Command interrupted' };

/** Gives what hermes expects of an environment's `execute`. */
export async function runCommand(
  box: Sandbox,
  { command, cwd, shell, timeoutMs, stdin, isForModel }: ExecRequest,
  signal: AbortSignal,
  untold: Promise<readonly string[]> = Promise.resolve([]),
): Promise<{ output: string; returncode: number; cwd?: string }> {
  const result = await box.exec(command, {
    cwd,
    shell,
    timeoutMs,
    signal,
    stdin: stdin === null ? undefined : Buffer.from(stdin, 'base64'),
    mergeOutput: true,
    ...(isForModel ? { truncationMarker: true } : { maxOutputBytes: MOST_FOR_A_TOOL_MIB * 2 ** 20 }),
  });
  keepNews(box, result);
  // A tool that took part of a file for the whole would write that part back.
  if (result.truncated && !isForModel)
    throw new SandboxError('LIMIT_REACHED', `The output is over ${MOST_FOR_A_TOOL_MIB} MiB. Read less at once.`);

  const { outcome } = result;
  const news = isForModel ? [...(await untold), ...takeNews(box)] : [];
  if (outcome === 'interrupted')
    return { output: withNotes(result.stdout, [...news, INTERRUPTED.note]), returncode: INTERRUPTED.returncode };
  const notes = isForModel || outcome !== 'exited' ? notesOn(result) : [];
  return {
    output: withNotes(result.stdout, [...news, ...notes]),
    returncode: exitCodeOf(result),
    ...(outcome === 'exited' && { cwd: result.cwd }),
  };
}
