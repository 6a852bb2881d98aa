import type { RegisteredTool } from '@modelcontextprotocol/server';
import * as z from 'zod';
import type { ExecResult } from '../../index.js';
import { notesOn } from '../common/endings.js';
import type { Connection } from './connection.js';
import { command, cwd } from './job-tools.js';
import { LongCommand, type Summary } from './long-command.js';
import { patiently, timeoutOf, timeoutSeconds } from './patience.js';
import { type AddTool, OUTPUT_LIMIT, type Reply } from './tool.js';

const STATES = { exited: 'exited', timeout: 'killed', interrupted: 'killed', lost: 'lost' } as const;
const CUT = 'The middle of the output was cut. To see all of it, redirect it to a file, and use read_file or grep.';

function asJob(result: ExecResult): Summary {
  return { status: { state: STATES[result.outcome], exitCode: result.exitCode }, notes: notesOn(result) };
}

function replyOf(result: ExecResult): Reply {
  const notes = [...(result.truncated ? [CUT] : []), ...notesOn(result)];
  if (result.outcome === 'timeout') notes.push('Use a higher timeout_seconds, or start_job.');
  if (result.outcome === 'exited') notes.push(`Exit code ${result.exitCode}`);
  return { text: result.stdout, notes, isError: result.outcome !== 'exited' };
}

export function addExecTool(addTool: AddTool, connection: Connection): RegisteredTool {
  const { box, shell } = connection;
  return addTool('exec', {
    title: 'Run a command',
    description:
      'Runs a shell command in the sandbox, and gives its output (stdout and stderr, in order) and exit code. ' +
      'The directory and variables carry over to later commands, as in a terminal. Nobody can answer a prompt. ' +
      'A command that takes long goes on as a job. For a server, or anything else that keeps running, use start_job.',
    inputSchema: z.object({
      command,
      cwd,
      stdin: z.string().optional().describe("The command's input; by default it is empty"),
      timeout_seconds: timeoutSeconds.describe('When to kill it'),
    }),
    async run({ command, cwd, stdin, timeout_seconds }, call) {
      const timeoutMs = await timeoutOf(box, timeout_seconds);
      const run = (signal: AbortSignal, keep: (text: string) => void): Promise<ExecResult> => {
        const onStdout = (text: string): void => {
          keep(text);
          call.onOutput(text);
        };
        const output = { mergeOutput: true, truncationMarker: true, maxOutputBytes: OUTPUT_LIMIT, onStdout };
        const isJob = (): boolean => connection.longCommands.includes(running);
        return shell.exec(command, { cwd, stdin, timeoutMs, signal, ...output }, isJob);
      };
      const running = new LongCommand(command, run, asJob);
      return patiently(connection, call, running, { timeoutMs, replyOf });
    },
  });
}
