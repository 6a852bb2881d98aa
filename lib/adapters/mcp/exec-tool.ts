import type { RegisteredTool } from '@modelcontextprotocol/server';
import * as z from 'zod';
import type { ExecResult } from '../../index.js';
import { onAbort } from '../../util/abort.js';
import { within } from '../../util/timing.js';
import { notesOn } from '../common/endings.js';
import { settingsOf } from '../common/surroundings.js';
import type { Connection } from './connection.js';
import { command, cwd, report } from './job-tools.js';
import { LongCommand } from './long-command.js';
import { type AddTool, OUTPUT_LIMIT, type Reply } from './tool.js';

const LONGEST_TIMEOUT_SECONDS = 86_400;
/** For a command whose time was spent in waiting for its turn. */
const SHORTEST_WAIT_MS = 1000;
const CUT = 'The middle of the output was cut. To see all of it, redirect it to a file, and use read_file or grep.';
const NO_ROOM =
  'The command was killed: it had not ended, and too many others are going on as jobs. Use start_job, or kill_job first.';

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
      timeout_seconds: z.number().min(0).max(LONGEST_TIMEOUT_SECONDS).optional().describe('When to kill it'),
    }),
    async run({ command, cwd, stdin, timeout_seconds }, call) {
      const asked = timeout_seconds ? Math.ceil(timeout_seconds * 1000) : undefined;
      // The library's default would kill a build that has just been called a job.
      const timeoutMs = asked ?? (await settingsOf(box)).timeoutMs ?? Infinity;
      let isJob = false;
      const running = new LongCommand(command, (signal, keep) => {
        const onStdout = (text: string): void => {
          keep(text);
          call.onOutput(text);
        };
        const output = { mergeOutput: true, truncationMarker: true, maxOutputBytes: OUTPUT_LIMIT, onStdout };
        return shell.exec(command, { cwd, stdin, timeoutMs, signal, ...output }, () => isJob);
      });
      const stopListening = onAbort(call.signal, () => running.kill());
      const result = await within(Math.max(call.leftMs(), SHORTEST_WAIT_MS), running.result).finally(stopListening);
      if (result) return replyOf(result);

      const { id } = running;
      isJob = !call.signal.aborted && connection.adopt(running);
      if (!isJob) {
        await running.kill();
        const ended = await running.result;
        return ended.outcome === 'interrupted' ? { ...replyOf(ended), notes: [NO_ROOM] } : replyOf(ended);
      }
      call.refuseWaiting(`Nothing was done, since the command before this call is still running, as job ${id}.`);
      const { text, notes } = await report(box, running, await running.status());
      const limit = timeoutMs === Infinity ? '' : `, or ${timeoutMs / 1000} s after it began`;
      const goesOn =
        `The command has not ended, and goes on as a job. Wait for it with job_output and wait_seconds. ` +
        `It is killed when this connection ends${limit}.`;
      return { text, notes: [goesOn, ...notes] };
    },
  });
}
