import type { ExecResult } from '../../index.js';

export type Ending = Pick<ExecResult, 'outcome' | 'exitCode'> & Partial<Pick<ExecResult, 'limit'>>;

const OUTCOMES = {
  exited: undefined,
  timeout: 'The command timed out, and was killed. Give it more time, or run it in the background.',
  interrupted: 'The command was killed before it ended.',
  lost: 'The sandbox went away during the command. The next call gets a new one; check what was done before you retry.',
};

const LIMITS = {
  memory: 'The sandbox ran out of memory, and a process was killed. Do less at once.',
  pids: 'The sandbox reached its limit of processes. End some, or start fewer at once.',
  disk: "The sandbox's disk is full, and what writes to it fails or is killed. Its files are still there: delete what you don't need.",
};

/** What a model can't tell from a command's output and exit code. */
export function notesOn({ outcome, limit }: Ending): string[] {
  return [limit && LIMITS[limit], OUTCOMES[outcome]].filter((note) => typeof note === 'string');
}

/** Each note on a line of its own, in brackets, after the output. */
export function withNotes(output: string, notes: readonly string[]): string {
  const lineEnd = notes.length === 0 || output === '' || output.endsWith('\n') ? '' : '\n';
  return output + lineEnd + notes.map((note) => `[${note}]`).join('\n');
}

/** For a framework that always wants a number: that of timeout(1), or of a SIGKILL. */
export function exitCodeOf({ outcome, exitCode }: Ending): number {
  return exitCode ?? (outcome === 'timeout' ? 124 : 137);
}
