import { Readable } from 'node:stream';
import type { ExecResult } from '../contract/results.js';
import { onAbort } from '../util/abort.js';
import { deferred, within } from '../util/timing.js';
import { CommandQueue } from './command-queue.js';
import { LimitWatch, PIDS_HIT } from './limits.js';
import type { Line } from './line.js';
import { OutOfPids, onceThereIsRoom, Unreachable } from './not-begun.js';
import { forAgent, type Request } from './request.js';
import { RunClock } from './run-clock.js';
import type { Call, Listener } from './wire/call.js';
import { AgentFailure, countIn, listIn, type Reply, textIn } from './wire/reply.js';
import { inputOf } from './wire/streams.js';

/** How long a kill may go unconfirmed. By then the agent refuses a command that is still on its way. */
export const KILL_MS = 15_000;
/** The longest that a command waits for the sandbox to come off its pid limit: as long as bash tries to fork. */
const ROOM_MS = 15_000;
const MAX_PATH_LENGTH = 16 * 1024;

/** Either may return a promise, which holds the command's output back until it settles. */
export interface Output {
  stdout(bytes: Buffer): unknown;
  stderr(bytes: Buffer): unknown;
}

export interface Run {
  request: Request;
  stdin?: Uint8Array | Readable;
  output: Output;
  timeoutMs: number;
  signal: AbortSignal;
  /** When the user called, on the clock of `performance.now()`. */
  calledAt: number;
  /** The container's own disk has a size (`diskMb`), which nothing inside it can tell. */
  hasDiskQuota?: boolean;
  /** At the timeout or the signal, the command is first asked to end by itself, and has this long to. */
  beforeKill?: { ask(why: 'timeout' | 'interrupted'): void; withinMs: number };
}

export interface Ending extends Pick<ExecResult, 'outcome' | 'exitCode' | 'limit' | 'queuedMs'> {
  endCwd: string;
}

export const exitCodeIn = (ending: Reply): number => Math.min(countIn(ending.status), 255);

/** Returns the function that lets go of a stream. */
function feed(call: Call, stdin: Uint8Array | Readable): () => void {
  if (!(stdin instanceof Readable)) {
    void call.write(stdin).then(() => call.end());
    return () => {};
  }
  const input = stdin.pipe(inputOf(call));
  return () => void stdin.unpipe(input);
}

/** One process's commands in one container. */
export class Commands {
  readonly #line: Line;
  readonly #queue: CommandQueue;
  readonly #limits = new LimitWatch();

  constructor(line: Line, pids: number) {
    this.#line = line;
    this.#queue = new CommandQueue(pids);
  }

  /** Throws only if the command has provably not begun. Once it may have, whatever happens is an Ending. */
  run(run: Run): Promise<Ending> {
    const { request, signal } = run;
    const warn = (reason: string): void => this.#line.warn(reason);
    return this.#queue.run(signal, warn, async () => {
      try {
        return await onceThereIsRoom(Math.min(run.timeoutMs, ROOM_MS), signal, () => this.#attempt(run));
      } catch (error) {
        if (!(error instanceof OutOfPids)) throw error;
        warn(PIDS_HIT.warning);
        const queuedMs = performance.now() - run.calledAt;
        return { outcome: 'timeout', exitCode: null, endCwd: request.cwd ?? request.start, limit: 'pids', queuedMs };
      }
    });
  }

  async #attempt({ request, stdin, output, signal, ...run }: Run): Promise<Ending> {
    let beganIn: string | undefined;
    let stopFeeding: (() => void) | undefined;
    const listener: Listener = {
      output: output.stdout,
      errors: output.stderr,
      note({ cwd, isHeld }) {
        if (typeof isHeld === 'boolean') return clock.setHeld(isHeld);
        beganIn = textIn(cwd, MAX_PATH_LENGTH);
        // Only now, since what has been taken from a stream can't be sent again.
        if (stdin) stopFeeding ??= feed(call, stdin);
      },
    };
    const asked = { ...forAgent(request), hasInput: stdin !== undefined, hasDiskQuota: run.hasDiskQuota };
    const call: Call = await this.#line.begin('run', asked, listener, signal);
    const queuedMs = performance.now() - run.calledAt;

    const cutShort = deferred<'timeout' | 'interrupted'>();
    const clock = new RunClock(run.timeoutMs, () => setImmediate(() => cutShort.resolve('timeout')));
    const stopListening = onAbort(signal, () => cutShort.resolve('interrupted'));
    try {
      // Once it has begun, no failure may pass for a refusal, which would have it run again.
      const result = call.result.catch((error) => (beganIn === undefined ? Promise.reject(error) : undefined));
      const first = await Promise.race([result.catch(unlessNotBegun), cutShort.promise]);
      if (typeof first === 'string' && run.beforeKill) {
        run.beforeKill.ask(first);
        await within(run.beforeKill.withinMs, Promise.allSettled([result]));
      }
      const ending = typeof first === 'string' ? await this.#kill(call, result) : first;
      const outcome = outcomeOf(ending, typeof first === 'string' ? first : undefined);
      const exitCode = ending && outcome === 'exited' ? exitCodeIn(ending) : null;
      const hits = ending ? this.#limits.hitsIn(ending, exitCode === 0) : [];
      for (const warning of [...hits.map((hit) => hit.warning), ...unsavedIn(ending)]) this.#line.warn(warning);
      const endCwd = textIn(ending?.cwd, MAX_PATH_LENGTH) || beganIn || (request.cwd ?? request.start);
      return { outcome, exitCode, endCwd, queuedMs, limit: hits[0]?.limit ?? null };
    } finally {
      clock.cancel();
      stopListening();
      stopFeeding?.();
      call.drop();
    }
  }

  /** Undefined if the kill is not confirmed in time. It then goes on. */
  async #kill(call: Call, result: Promise<Reply | undefined>): Promise<Reply | undefined> {
    call.stop();
    const notBegun: Reply = { isInterrupted: true };
    const ending = result.catch((error) => (isNotBegun(error) ? notBegun : undefined));
    // This wakes a paused container. An engine that fails to answer does not shorten the wait.
    const watched = this.#line.expect(ending, KILL_MS).catch(() => ending);
    const reply = await within(KILL_MS, watched);
    if ((!reply || reply.hasSurvivors) && !this.#line.isClosed)
      this.#line.warn('A command could not be confirmed dead. stop() ends whatever is left of it.');
    return reply;
  }
}

const isNotBegun = (error: unknown): boolean =>
  error instanceof Unreachable || error instanceof OutOfPids || error instanceof AgentFailure;

function unlessNotBegun(error: unknown): undefined {
  if (error instanceof AgentFailure) throw new Unreachable(`no shell could be started: ${error.message}`);
  if (isNotBegun(error)) throw error;
}

/** A command that ended by itself before our kill reached it has exited, and its changes have been saved. */
function outcomeOf(ending: Reply | undefined, asked: 'timeout' | 'interrupted' | undefined): Ending['outcome'] {
  if (!ending) return asked ?? 'lost';
  return ending.isInterrupted ? (asked ?? 'interrupted') : 'exited';
}

function unsavedIn(ending: Reply = {}): string[] {
  const [names, reason] = [listIn(ending.dropped, 20).map((name) => textIn(name)), textIn(ending.notSaved, 200)];
  const why = 'being too large or holding a forwarded value';
  return [
    ...(names.length > 0 ? [`Not carried to later commands, ${why}: ${names.join(', ').slice(0, 200)}.`] : []),
    ...(reason ? [`A command's changes to its shell were not kept: ${reason}.`] : []),
  ];
}
