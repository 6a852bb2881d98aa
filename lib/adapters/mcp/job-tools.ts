import * as z from 'zod';
import type { JobStatus, Sandbox } from '../../index.js';
import { notesOn } from '../common/endings.js';
import { keepNews } from '../common/news.js';
import type { Connection } from './connection.js';
import { type ToolJob, withoutBrokenStart } from './long-command.js';
import { type AddTool, OUTPUT_LIMIT, READ_ONLY } from './tool.js';

/** Long enough to see a mistyped command fail. */
const FIRST_LOOK_MS = 500;
const LONGEST_CHARACTER = 4;

export const command = z.string().describe('Shell code: bash where the sandbox has it, otherwise sh');
export const cwd = z.string().optional().describe('The directory, for this command only');
const jobId = z.string().describe('From start_job, exec or list_jobs');

function describe({ state, exitCode }: JobStatus): string {
  return state === 'exited' ? `exited with code ${exitCode}` : state;
}

async function findJob({ box, longCommands }: Connection, id: string): Promise<ToolJob> {
  const isIt = (job: ToolJob): boolean => job.id === id;
  const job = longCommands.find(isIt) ?? (await box.jobs()).find(isIt);
  if (!job) throw new Error('There is no such job. Use list_jobs to see those that there are.');
  return job;
}

/** From an offset, the first that fits; with none, the last. The status is taken first, so that an ended job's output is whole. */
export async function report(box: Sandbox, job: ToolJob, status: JobStatus, offset?: number) {
  const page = offset === undefined ? {} : { offset, maxBytes: OUTPUT_LIMIT };
  const { output, nextOffset, droppedBytes } = keepNews(box, await job.logs(page));
  const bytes = Buffer.from(output);
  const shown = offset === undefined ? withoutBrokenStart(bytes.subarray(-OUTPUT_LIMIT)) : bytes;
  const notes = [`Job ${job.id}: ${describe(status)}.`, ...(job.notes ?? notesOn({ outcome: 'exited', ...status }))];
  if (droppedBytes > 0)
    notes.push(`${droppedBytes} earlier bytes are gone. To keep all output, redirect it to a file.`);
  if (shown.length < bytes.length)
    notes.push('Earlier output was cut. To read from the start, use job_output with offset 0.');
  const isFull = offset !== undefined && nextOffset - offset - droppedBytes > OUTPUT_LIMIT - LONGEST_CHARACTER;
  if (status.state === 'running' || isFull)
    notes.push(`For what comes next, use job_output with offset ${nextOffset}.`);
  return { text: shown.toString(), notes };
}

export function addJobTools(addTool: AddTool, connection: Connection): void {
  const { box, shell, longCommands } = connection;

  addTool('start_job', {
    title: 'Start a background job',
    description:
      "Starts a command in the background with no timeout, such as a server or a long build, from exec's directory and " +
      'variables. Gives its id and first output. Do not add "&".',
    inputSchema: z.object({ command, cwd }),
    async run({ command, cwd = '.' }, { signal }) {
      const job = await box.spawn(command, { cwd: await shell.resolve(cwd, signal), shell: shell.name });
      const status = await job.wait({ timeoutMs: FIRST_LOOK_MS, signal });
      // Nobody will be told its id.
      return report(box, job, signal.aborted ? await job.kill() : status);
    },
  });

  addTool('job_output', {
    title: "Read a job's output",
    description: "Gives a job's latest output, and whether it still runs. It can first wait for the job to end.",
    inputSchema: z.object({
      job_id: jobId,
      offset: z.int().min(0).optional().describe('From the last result, to read on; 0 for the start'),
      wait_seconds: z
        .number()
        .min(0)
        .optional()
        .describe('Wait up to this long for it to end; a long wait is cut short'),
    }),
    annotations: READ_ONLY,
    async run({ job_id, offset, wait_seconds = 0 }, { signal, leftMs, pass }) {
      const job = await findJob(connection, job_id);
      pass();
      const timeoutMs = Math.ceil(Math.min(wait_seconds * 1000, leftMs()));
      return report(box, job, await job.wait({ timeoutMs, signal }), offset);
    },
  });

  addTool('list_jobs', {
    title: 'List jobs',
    description: 'Lists the running and recently ended jobs, those of earlier sessions too.',
    inputSchema: z.object({}),
    annotations: READ_ONLY,
    async run() {
      const jobs = [...(await box.jobs()), ...longCommands].reverse();
      let text = '';
      for (const [index, job] of jobs.entries()) {
        if (Buffer.byteLength(text) > OUTPUT_LIMIT)
          return { text, notes: [`${jobs.length - index} older jobs were cut.`] };
        text += `${job.id}\t${describe(await job.status())}\t${JSON.stringify(job.command.slice(0, 200))}\n`;
      }
      return text || 'There are no jobs.';
    },
  });

  addTool('kill_job', {
    title: 'Kill a job',
    description: 'Ends a job and all that it started.',
    inputSchema: z.object({ job_id: jobId }),
    annotations: { idempotentHint: true, openWorldHint: false },
    run: async ({ job_id }) => `Job ${job_id}: ${describe(await (await findJob(connection, job_id)).kill())}.`,
  });
}
