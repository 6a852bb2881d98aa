import { randomBytes } from 'node:crypto';
import { SandboxError } from '../contract/errors.js';
import type { JobLogs, JobStatus } from '../contract/results.js';
import { MAX_INLINE_COMMAND_BYTES } from './arming.js';
import { withoutUnfinishedCharacter } from './capture.js';
import type { Connection } from './connection.js';
import type { ChannelPool } from './pool.js';
import { JOB, JOB_CONTROL, JOB_START, RUNNER } from './programs.js';
import { fromBytes, toBytes } from './quoting.js';
import { type Request, requestLine } from './request.js';
import { runScript, type Script } from './script.js';

const TITLE_LENGTH = 1000;

export const LOST: JobStatus = { state: 'lost', exitCode: null };

export interface JobSummary {
  id: string;
  command: string;
}

let lastStartedAt = 0;

/** Ids sort in the order of starting. */
function newJobId(): string {
  lastStartedAt = Math.max(Date.now(), lastStartedAt + 1);
  return lastStartedAt.toString(36).padStart(9, '0') + randomBytes(3).toString('hex');
}

async function ask(connection: Connection, what: string, script: Script, signal: AbortSignal): Promise<Buffer> {
  const result = await runScript(connection, script, signal);
  if (result.exitCode === 0 && !result.tooLong) return result.stdout;
  throw new SandboxError(
    result.outcome === 'exited' ? 'FILE_ERROR' : 'ENGINE_UNAVAILABLE',
    `Could not ${what}: ${result.complaint}. Check the sandbox's free space and processes, or stop() it.`,
  );
}

function parseStatus(text: string): JobStatus {
  if (text === 'running' || text === 'killed') return { state: text, exitCode: null };
  const [, code] = /^exited (\d{1,3})$/.exec(text) ?? [];
  return code === undefined ? { ...LOST } : { state: 'exited', exitCode: Number(code) };
}

export async function startJob(connection: Connection, request: Request, signal: AbortSignal): Promise<JobSummary> {
  const job = { id: newJobId(), command: fromBytes(request.command).slice(0, TITLE_LENGTH) };
  const isLong = request.command.length > MAX_INLINE_COMMAND_BYTES;
  const line = requestLine(request, isLong ? { command: `$_sk_kept/jobs/${job.id}/command` } : {});
  const args = [job.id, toBytes(job.command), line, JOB, RUNNER, isLong ? 'long' : ''];
  const stdin = isLong ? Buffer.from(request.command, 'latin1') : undefined;
  await ask(connection, 'start the job', { program: JOB_START, args, stdin, inline: true }, signal);
  return job;
}

export async function listJobs(connection: Connection, signal: AbortSignal): Promise<(JobSummary & JobStatus)[]> {
  const listing = await ask(
    connection,
    'list the jobs',
    { program: JOB_CONTROL, args: ['list'], isBuiltinOnly: true },
    signal,
  );
  return listing
    .toString()
    .split('\0')
    .flatMap((entry) => {
      const [, id, status = '', command = ''] = /^([a-z0-9]{15}) ([^\n]*)\n(.*)$/s.exec(entry) ?? [];
      return id ? [{ id, command: command.slice(0, TITLE_LENGTH), ...parseStatus(status) }] : [];
    });
}

export async function controlJob(
  connection: Connection,
  verb: 'status' | 'kill',
  id: string,
  signal: AbortSignal,
): Promise<JobStatus> {
  const script = { program: JOB_CONTROL, args: [verb, id], isBuiltinOnly: true };
  return parseStatus((await ask(connection, `reach job ${id}`, script, signal)).toString());
}

export async function readLogs(
  connection: Connection,
  id: string,
  offset: number,
  signal: AbortSignal,
  maxBytes = Infinity,
): Promise<JobLogs> {
  const script = { program: JOB_CONTROL, args: ['logs', id, offset], maxOutputBytes: 16 * 1024 * 1024 };
  const printed = await ask(connection, `read the logs of job ${id}`, script, signal);
  const firstLine = printed.indexOf('\n');
  const [position, state] = printed.toString('latin1', 0, firstLine).split(' ');
  const start = Math.max(offset, Number(position) || 0);
  const logged = printed.subarray(firstLine + 1);
  const goesOn = state === 'running' || logged.length > maxBytes;
  const bytes = goesOn ? withoutUnfinishedCharacter(logged.subarray(0, maxBytes)) : logged;
  return { output: bytes.toString(), nextOffset: start + bytes.length, droppedBytes: start - offset };
}

export interface Casualties {
  jobs: string[];
  /** Running commands of other processes. */
  commands: number;
}

/** Before a container is removed: gives its jobs a brief TERM. Undefined if the channel ends first. */
export async function endJobs(pool: ChannelPool): Promise<Casualties | undefined> {
  const reply = await pool.anyChannel()?.ask('end_jobs');
  if (!reply) return undefined;
  const [commands, ...jobs] = reply.answer.split(' ');
  return {
    jobs: jobs.filter((id) => /^[a-z0-9]{15}$/.test(id)),
    commands: Number(/^\d{1,4}$/.exec(commands ?? '') ?? 0),
  };
}
