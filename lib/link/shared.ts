import { codeOf, SandboxError } from '../contract/errors.js';
import type { TerminalSize } from '../contract/processes.js';
import type { Attachment, SharedExit } from '../contract/shared.js';
import { invalid } from '../options/schema.js';
import { isUserName } from '../policy/accounts.js';
import { NEVER, onAbort, unlessAborted } from '../util/abort.js';
import { deferred, within } from '../util/timing.js';
import { exitCodeIn } from './command.js';
import { limitIn } from './limits.js';
import type { Line } from './line.js';
import { Unreachable } from './not-begun.js';
import { forAgent, type Request } from './request.js';
import { AgentFailure, countIn, listIn, type Reply, textIn } from './wire/reply.js';
import { feed, Inflow } from './wire/streams.js';

export const MAX_LABEL_BYTES = 16 * 1024;
const MOST_PROCESSES = 1024;
const MOST_GUESTS = 32;
const SETUP_MS = 60_000;

export interface SharedRequest extends Request {
  terminal?: TerminalSize | undefined;
  hasInput?: boolean | undefined;
  timeoutMs?: number | undefined;
  label?: string | undefined;
}

/** Whose server is asked: the sandbox's own, or a guest's. */
type Who = { user?: string };

const lost = (): SandboxError =>
  new SandboxError('ENGINE_UNAVAILABLE', 'The sandbox stopped answering, so it is not known what came of the call.');

function explain(error: unknown): never {
  if (error instanceof SandboxError || error instanceof Unreachable) throw error;
  if (!(error instanceof AgentFailure)) throw lost();
  if (error.code === 'no-process')
    throw new SandboxError('NOT_FOUND', 'No shared process has that pid. It may have ended.');
  if (error.code === 'no-input')
    throw invalid('The process takes no input: it was started without stdin, or that is closed.');
  if (error.code === 'too-many')
    throw new SandboxError('LIMIT_REACHED', `The sandbox has ${MOST_PROCESSES} shared processes. Kill one first.`);
  if (error.code === 'no-terminal') throw invalid(`The process has no terminal (${error.message}).`);
  throw new SandboxError('UNSUPPORTED', `The sandbox could not do that: ${error.message}.`);
}

function exitOf(ending: Reply): SharedExit {
  if (ending.isInterrupted) return { outcome: ending.isTimeout ? 'timeout' : 'interrupted', exitCode: null };
  return { outcome: 'exited', exitCode: exitCodeIn(ending), ...limitIn(ending) };
}

/** One container's shared processes. Each belongs to the server of the user who runs it. */
export class SharedLink {
  readonly #line: Line;

  constructor(line: Line) {
    this.#line = line;
  }

  start(request: SharedRequest, signal: AbortSignal): Promise<Attachment> {
    return this.#listen('shared.start', forAgent(request), signal).catch(explain);
  }

  attach(pid: number, signal: AbortSignal): Promise<Attachment> {
    return this.#atItsServer((who) => this.#listen('shared.attach', { ...who, pid }, signal));
  }

  async list(signal: AbortSignal): Promise<{ pid: number; label: string }[]> {
    const found: { pid: number; label: string }[] = [];
    const note = ({ pid, label }: Reply): void => {
      if (found.length < MOST_PROCESSES) found.push({ pid: countIn(pid), label: textIn(label, MAX_LABEL_BYTES) });
    };
    await this.#atEveryServer((who) => this.#line.ask('shared.list', who, signal, { note }));
    return found.sort((a, b) => a.pid - b.pid);
  }

  /** It has no deadline, since a process may take its time to read. */
  write(pid: number, data: Uint8Array, ends: boolean, signal: AbortSignal): Promise<void> {
    const written = this.#atItsServer(async (who) => {
      const call = await this.#line.begin('shared.write', { ...who, pid, ends }, {}, signal);
      await Promise.all([feed(call, [data]), call.result]).finally(onAbort(signal, () => call.drop()));
    });
    return unlessAborted(written, signal);
  }

  async signal(pid: number, signal: number): Promise<void> {
    const ending = await this.#atItsServer((who) => this.#line.ask('shared.signal', { ...who, pid, signal }, NEVER));
    if (ending.hasSurvivors) this.#line.warn('The end of a process could not be confirmed. stop() ends the rest.');
  }

  async resize(pid: number, size: TerminalSize, signal: AbortSignal): Promise<void> {
    await this.#atItsServer((who) => this.#line.ask('shared.resize', { ...who, pid, ...size }, signal));
  }

  /** A server can signal only what its user may. */
  setFrozen(isFrozen: boolean, signal: AbortSignal): Promise<void> {
    return this.#atEveryServer((who) => this.#line.ask(isFrozen ? 'freeze' : 'thaw', who, signal));
  }

  async #listen(name: string, request: object, signal: AbortSignal): Promise<Attachment> {
    const [begun, detached, stdout, stderr] = [deferred<number>(), deferred<SharedExit>(), new Inflow(), new Inflow()];
    const listener = {
      output: stdout.take,
      errors: stderr.take,
      note: ({ pid }: Reply) => begun.resolve(countIn(pid)),
    };
    const call = await this.#line.begin(name, request, listener, signal);
    const stopListening = onAbort(signal, () => call.drop());
    const pid = await within(SETUP_MS, Promise.race([begun.promise, call.result.then(() => undefined)])).finally(
      stopListening,
    );
    if (pid === undefined) {
      call.drop();
      throw lost();
    }
    const ended = call.result.then(exitOf, (): SharedExit => ({ outcome: 'lost', exitCode: null }));
    const exited = Promise.race([detached.promise, ended]).finally(() => {
      stdout.end();
      stderr.end();
    });
    const detach = (): void => {
      detached.resolve({ outcome: 'detached', exitCode: null });
      if (!call.isOver) call.drop();
    };
    return { pid, stdout: stdout.readable, stderr: stderr.readable, exited, detach };
  }

  /** The sandbox's own comes first, and the others are looked for only if it won't do. */
  async *#servers(): AsyncGenerator<Who> {
    yield {};
    const { names } = await this.#line.ask('guests', {}, NEVER, { isRepeatable: true });
    for (const user of listIn(names, MOST_GUESTS).filter(isUserName)) {
      const isThere = await (async () => this.#line.lineFor(user, NEVER))().catch((error) => {
        // The account is gone, or no server could ever be started for it.
        if (codeOf(error) !== 'INVALID_OPTION' && codeOf(error) !== 'UNSUPPORTED') throw error;
      });
      if (isThere) yield { user };
    }
  }

  async #atEveryServer(task: (who: Who) => Promise<unknown>): Promise<void> {
    for await (const who of this.#servers()) await task(who).catch(explain);
  }

  async #atItsServer<T>(task: (who: Who) => Promise<T>): Promise<T> {
    let absence: unknown;
    for await (const who of this.#servers()) {
      try {
        return await task(who);
      } catch (error) {
        if (!(error instanceof AgentFailure && error.code === 'no-process')) explain(error);
        absence = error;
      }
    }
    return explain(absence);
  }
}
