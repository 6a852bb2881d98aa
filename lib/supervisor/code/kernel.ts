import { PassThrough } from 'node:stream';
import PQueue from 'p-queue';
import type { CodeContext } from '../../contract/code.js';
import { Capture } from '../../link/capture.js';
import type { Ending, Run } from '../../link/command.js';
import type { CellReader } from '../../link/kernels/cell-reader.js';
import { inPython, kernelJobId, NO_KERNEL, NO_PYTHON } from '../../link/kernels/programs.js';
import { OutOfPids, Unreachable } from '../../link/not-begun.js';
import type { Request } from '../../link/request.js';
import { type Reply, replyIn, textIn } from '../../link/wire/reply.js';
import { parseJson } from '../../util/json.js';
import { whenAdmitted } from '../../util/queue.js';
import type { Link } from '../shared/link.js';
import { Interruption, MOST_CONTEXTS, noPython, recordFailure, refusalIn, startFailure } from './errors.js';

const START_MS = 120_000;
/** The tender kills a kernel that has not heeded an interrupt in eight or nine seconds. */
const INTERRUPT_MS = 11_000;
const MOST_REPLY_BYTES = 2 * 1024 * 1024;
const MOST_STARTS = 3;

export interface Cell extends Pick<Run, 'timeoutMs' | 'calledAt' | 'hasDiskQuota'> {
  code: string;
  reader: CellReader;
}

export function contextIn(record: unknown): CodeContext {
  const { name, cwd } = replyIn(record);
  return { name: textIn(name), cwd: textIn(cwd) };
}

const queues = new WeakMap<Link, Map<string, PQueue>>();

/** One call's way to a context's kernel. All that lasts is in the sandbox, so any process finds it. */
export class Kernel {
  readonly #link: Link;
  readonly #name: string;
  readonly #request: Request;
  readonly #signal: AbortSignal;

  constructor(link: Link, name: string, request: Request, signal: AbortSignal) {
    [this.#link, this.#name, this.#request, this.#signal] = [link, name, request, signal];
  }

  /** This process's calls on the context take effect in order, and take no command's place while they wait. */
  inTurn<T>(task: () => Promise<T>): Promise<T> {
    const byName = queues.get(this.#link) ?? new Map<string, PQueue>();
    const queue = byName.get(this.#name) ?? new PQueue({ concurrency: 1 }).on('idle', () => byName.delete(this.#name));
    queues.set(this.#link, byName.set(this.#name, queue));
    return whenAdmitted(queue, this.#signal, task);
  }

  /** A cell that was cut short has that as its outcome, however its relay ended. */
  async run(cell: Cell): Promise<Ending> {
    for (let starts = 0; ; starts++) {
      const ending = await this.#send(cell);
      const isUntaken = !cell.reader.hasBegun && (ending.exitCode === NO_KERNEL || ending.exitCode === NO_PYTHON);
      if (!isUntaken || ending.outcome !== 'exited') return ending;
      if (starts === MOST_STARTS) throw await this.#startFailure(ending.limit);
      await this.start();
    }
  }

  /** Creates the context and its kernel, unless they are there. */
  async start(): Promise<CodeContext> {
    const [{ jobs }, id, signal] = [this.#link, kernelJobId(this.#name), this.#signal];
    const { record } = await this.ask('create');
    const tender = inPython('tender', this.#name, this.#request);
    for (const deadline = performance.now() + START_MS; performance.now() < deadline; ) {
      // Again each time, since the job that it found running may have been the last kernel's, about to end.
      await jobs.serve(id, tender, false, signal);
      const { isListening, limit } = await this.ask('await');
      if (isListening) return contextIn(record);
      const status = await jobs.control('status', id, signal);
      if (status.exitCode) throw await this.#startFailure(status.limit ?? limit);
    }
    await this.kill();
    throw await this.#startFailure(null);
  }

  async kill(): Promise<void> {
    await this.#link.jobs.control('kill', kernelJobId(this.#name), this.#signal);
  }

  /** Has contexts.py act on the context's record. */
  async ask(action: 'create' | 'await' | 'list' | 'restart' | 'remove'): Promise<Reply & Pick<Ending, 'limit'>> {
    const [stdout, stderr, name] = [new Capture(MOST_REPLY_BYTES), new Capture(8192), this.#name];
    const { outcome, exitCode, limit } = await this.#link.run({
      request: inPython('contexts', name, this.#request),
      stdin: Buffer.from(JSON.stringify({ action, name, most: MOST_CONTEXTS, job: kernelJobId(name) })),
      output: { stdout: (bytes) => stdout.push(bytes), stderr: (bytes) => stderr.push(bytes) },
      ...{ timeoutMs: START_MS, signal: this.#signal, calledAt: performance.now() },
    });
    if (outcome === 'interrupted') throw new Interruption();
    if (limit === 'pids' && exitCode !== 0) throw new OutOfPids();
    if (outcome !== 'exited') throw new Unreachable('it did not answer for its code contexts');
    if (exitCode === NO_PYTHON) throw noPython();
    if (exitCode !== 0) throw limit ? startFailure(limit, '') : recordFailure(stderr.finish(), this.#request.cwd);
    // Python's own start may print too.
    const reply = replyIn(parseJson(stdout.finish().trimEnd().split('\n').at(-1) ?? ''));
    if (reply.refusal) throw refusalIn(reply);
    return { ...reply, limit };
  }

  async #send({ code, reader, ...run }: Cell): Promise<Ending> {
    const { env = {}, forwarded = {} } = this.#request;
    const stdin = new PassThrough();
    stdin.write(`${JSON.stringify({ code, env, forwarded })}\n`);
    let cause: Ending['outcome'] | undefined;
    const ask = (why: Ending['outcome']): void => {
      cause = why;
      stdin.end();
    };
    const ending = await this.#link.run({
      ...{ ...run, stdin, signal: this.#signal, request: inPython('relay', this.#name, this.#request) },
      output: { stdout: (bytes) => reader.push(bytes), stderr: () => {} },
      beforeKill: { ask, withinMs: INTERRUPT_MS },
    });
    return { ...ending, outcome: cause ?? ending.outcome };
  }

  async #startFailure(limit: Ending['limit']): Promise<Error> {
    return startFailure(limit, (await this.#link.jobs.logs(kernelJobId(this.#name), 0, this.#signal)).output);
  }
}
