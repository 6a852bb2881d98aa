import { randomBytes } from 'node:crypto';
import { SandboxError } from '../contract/errors.js';
import type { JobLogs, JobStatus } from '../contract/results.js';
import { isUserName } from '../policy/accounts.js';
import { digest } from '../policy/identity.js';
import { Capture, withoutUnfinishedCharacter } from './capture.js';
import { limitIn } from './limits.js';
import type { AskOptions, Line } from './line.js';
import { onceThereIsRoom } from './not-begun.js';
import { forAgent, type Request } from './request.js';
import { AgentFailure, ConnectionLost, countIn, listIn, type Reply, textIn } from './wire/reply.js';

const TITLE_LENGTH = 1000;
/** How long a job waits for the sandbox to come off its pid limit. */
const ROOM_MS = 2000;
/** Both are well past what a sandbox can have. */
const MAX_JOBS = 10_000;
const MAX_LOG_BYTES = 16 * 1024 * 1024;

export const LOST: JobStatus = { state: 'lost', exitCode: null };

export interface JobSummary {
  id: string;
  command: string;
}

export interface Casualties {
  jobs: string[];
  /** Running commands of other processes. */
  commands: number;
}

let lastStartedAt = 0;

/** Ids sort in the order of starting. */
function newJobId(): string {
  lastStartedAt = Math.max(Date.now(), lastStartedAt + 1);
  return lastStartedAt.toString(36).padStart(9, '0') + randomBytes(3).toString('hex');
}

const isJobId = (id: unknown): id is string => typeof id === 'string' && /^[a-z0-9]{15}$/.test(id);

export const SERVICE_PREFIX = '000serv';

/** A service is a job whose id every host knows. */
export const serviceId = (name: string, command: string): string =>
  SERVICE_PREFIX + digest(8, 'service', name, command);
export const isServiceId = (id: string): boolean => id.startsWith(SERVICE_PREFIX);

/** `failures` are a service's failed starts in a row. */
type ListedJob = JobSummary & JobStatus & { failures: number };

function statusIn(reply: Reply): JobStatus {
  const { state, exitCode } = reply;
  if (state === 'running' || state === 'killed') return { state, exitCode: null };
  return state === 'exited' ? { state, exitCode: countIn(exitCode), ...limitIn(reply) } : { ...LOST };
}

/** One container's jobs. Their records are in the container, so any process finds them. */
export class Jobs {
  readonly #line: Line;

  constructor(line: Line) {
    this.#line = line;
  }

  async start(request: Request, signal: AbortSignal): Promise<JobSummary> {
    const job = { id: newJobId(), command: request.command.slice(0, TITLE_LENGTH) };
    const asked = { ...forAgent(request), id: job.id, title: job.command };
    await onceThereIsRoom(ROOM_MS, signal, () => this.#ask('start the job', 'job.start', asked, signal, {}));
    return job;
  }

  /** Starts a service, unless it runs. With `restarts`, the agent starts it again whenever it ends. */
  async serve(id: string, request: Request, restarts: boolean, signal: AbortSignal): Promise<void> {
    const asked = { ...forAgent(request), id, title: request.command.slice(0, TITLE_LENGTH), restarts };
    await onceThereIsRoom(ROOM_MS, signal, () => this.#ask('start a service', 'job.serve', asked, signal, {}));
  }

  async list(signal: AbortSignal): Promise<ListedJob[]> {
    const jobs: ListedJob[] = [];
    const note = (job: Reply): void => {
      if (isJobId(job.id) && jobs.length < MAX_JOBS)
        jobs.push({
          id: job.id,
          command: textIn(job.title, TITLE_LENGTH),
          ...statusIn(job),
          failures: countIn(job.failures),
        });
    };
    await this.#ask('list the jobs', 'job.list', {}, signal, { note, isRepeatable: true });
    return jobs;
  }

  async control(verb: 'status' | 'kill', id: string, signal: AbortSignal): Promise<JobStatus> {
    const ask = (user?: string) =>
      this.#ask(`reach job ${id}`, `job.${verb}`, { id, user }, signal, { isRepeatable: true });
    const reply = await ask();
    // Only the server of a job's user is sure to have the right to kill it.
    return statusIn(verb === 'kill' && isUserName(reply.user) ? await ask(reply.user) : reply);
  }

  async logs(id: string, offset: number, signal: AbortSignal, maxBytes = Infinity): Promise<JobLogs> {
    const logged = new Capture(MAX_LOG_BYTES);
    const options = { output: (bytes: Buffer) => logged.push(bytes), isRepeatable: true };
    const reply = await this.#ask(`read the logs of job ${id}`, 'job.logs', { id, offset }, signal, options);
    const [start, all] = [Math.max(offset, countIn(reply.start)), logged.bytes()];
    const bytes =
      reply.isRunning || all.length > maxBytes ? withoutUnfinishedCharacter(all.subarray(0, maxBytes)) : all;
    return { output: bytes.toString(), nextOffset: start + bytes.length, droppedBytes: start - offset };
  }

  /** Before a container is removed: gives its jobs a brief TERM. Undefined if the connection ends first. */
  async endAll(signal: AbortSignal): Promise<Casualties | undefined> {
    const reply = this.#line.isConnected && (await this.#line.ask('end', {}, signal).catch(() => undefined));
    if (!reply) return undefined;
    const jobs = listIn(reply.jobs, MAX_JOBS)
      .filter(isJobId)
      .filter((id) => !isServiceId(id));
    return { jobs, commands: countIn(reply.commands) };
  }

  async #ask(what: string, call: string, request: object, signal: AbortSignal, options: AskOptions): Promise<Reply> {
    try {
      return await this.#line.ask(call, request, signal, options);
    } catch (error) {
      if (!(error instanceof AgentFailure || error instanceof ConnectionLost)) throw error;
      throw new SandboxError(
        error instanceof AgentFailure ? 'FILE_ERROR' : 'ENGINE_UNAVAILABLE',
        `Could not ${what}: ${error.message}. Check the sandbox's free space and processes, or stop() it.`,
      );
    }
  }
}
