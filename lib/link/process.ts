import { randomBytes } from 'node:crypto';
import { type Readable, Writable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { SandboxError } from '../contract/errors.js';
import type { ProcessExit, SandboxProcess, TerminalSize } from '../contract/processes.js';
import { signalNumber, terminalSide } from '../options/process.js';
import { invalid } from '../options/schema.js';
import { NEVER, onAbort } from '../util/abort.js';
import { after, deferred, within } from '../util/timing.js';
import { exitCodeIn, KILL_MS } from './command.js';
import { limitIn } from './limits.js';
import type { Line } from './line.js';
import { Unreachable } from './not-begun.js';
import { forAgent, type Request } from './request.js';
import type { Call } from './wire/call.js';
import { AgentFailure, ConnectionLost, type Reply } from './wire/reply.js';
import { Inflow } from './wire/streams.js';

const SETUP_MS = 60_000;
const END_OF_INPUT_KEY = '\x04';
const LINE_ENDS = `\r\n\x03${END_OF_INPUT_KEY}`;

/** If this throws, the process has not begun and never will. */
export async function startProcess(
  line: Line,
  request: Request,
  terminal: TerminalSize | undefined,
  signal: AbortSignal,
): Promise<SandboxProcess> {
  const [id, begun, outputs] = [randomBytes(8).toString('hex'), deferred(), [new Inflow(), new Inflow()] as const];
  const listener = { output: outputs[0].take, errors: outputs[1].take, note: () => begun.resolve() };
  const call = await line.begin('start', { ...forAgent(request), id, terminal }, listener, signal);
  const stopListening = onAbort(signal, () => call.stop());
  // Until then it has not read its shell's state.
  await within(SETUP_MS, Promise.race([begun.promise, call.result.catch(unlessLost)])).finally(stopListening);
  return new LiveProcess(line, call, outputs, id, terminal !== undefined);
}

function unlessLost(error: unknown): void {
  if (error instanceof ConnectionLost) return;
  if (!(error instanceof AgentFailure)) throw error;
  if (error.code !== 'no-terminal') throw new Unreachable(`no shell could be started: ${error.message}`);
  throw new SandboxError('UNSUPPORTED', `The sandbox can't make a terminal (${error.message}). Start it without pty.`);
}

/** As with the process's end, the loss of its input shows in `exited`. */
function inputOf(call: Call, isTerminal: boolean): Writable {
  let isMidLine = false;
  let hasEnded = false;
  let sent = Promise.resolve();
  const send = (bytes: Buffer): Promise<void> => {
    if (bytes.length > 0) isMidLine = !LINE_ENDS.includes(bytes.toString('latin1', bytes.length - 1));
    sent = sent.then(() => call.write(bytes));
    return sent;
  };
  const end = (): Promise<void> => {
    hasEnded = true;
    // In the middle of a line, the first only hands that over.
    return isTerminal ? send(Buffer.from(END_OF_INPUT_KEY.repeat(isMidLine ? 2 : 1))) : sent.then(() => call.end());
  };
  return new Writable({
    write: (bytes: Buffer, _encoding, done) => void send(bytes).then(() => done()),
    writev: (chunks, done) => void send(Buffer.concat(chunks.map(({ chunk }) => chunk))).then(() => done()),
    final: (done) => void end().then(() => done()),
    destroy(error, done) {
      if (!hasEnded) void end();
      done(error);
    },
  }).on('error', () => {});
}

class LiveProcess implements SandboxProcess {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly exited: Promise<ProcessExit>;

  readonly #line: Line;
  readonly #call: Call;
  readonly #id: string;
  readonly #hasTerminal: boolean;
  readonly #givenUp = deferred<undefined>();
  #isBeingKilled = false;

  constructor(line: Line, call: Call, outputs: readonly [Inflow, Inflow], id: string, hasTerminal: boolean) {
    [this.#line, this.#call, this.#id, this.#hasTerminal] = [line, call, id, hasTerminal];
    [this.stdin, this.stdout, this.stderr] = [inputOf(call, hasTerminal), outputs[0].readable, outputs[1].readable];
    this.exited = this.#watch(outputs);
  }

  async resize(cols: number, rows: number): Promise<void> {
    const size = { cols: terminalSide(cols, 'cols'), rows: terminalSide(rows, 'rows') };
    if (!this.#hasTerminal) throw invalid('The process has no terminal to resize. Give start() the option pty.');
    await this.#ask('resize', size);
  }

  async kill(signal?: NodeJS.Signals): Promise<void> {
    if (signal !== undefined) return this.#ask('signal', { signal: signalNumber(signal, 'signal') });
    this.#isBeingKilled = true;
    this.#call.stop();
    await this.exited.then(after(KILL_MS, () => this.#givenUp.resolve(undefined)));
  }

  /** A process that has ended refuses nothing. */
  async #ask(call: string, request: object): Promise<void> {
    try {
      if (!this.#call.isOver) await this.#line.ask(call, { ...request, id: this.#id }, NEVER);
    } catch (error) {
      if (this.#call.isOver) return;
      if (error instanceof Unreachable) throw error.explain();
      if (!(error instanceof AgentFailure)) throw error;
      throw new SandboxError('UNSUPPORTED', 'The sandbox could not signal the process. Call kill() to end it.');
    }
  }

  async #watch(outputs: readonly Inflow[]): Promise<ProcessExit> {
    const result = this.#call.result.catch(() => undefined);
    const ending: Reply | undefined = await Promise.race([result, this.#givenUp.promise]);
    if ((ending?.hasSurvivors || !this.#call.isOver) && !this.#line.isClosed)
      this.#line.warn('The end of a process could not be confirmed: output may be missing, and stop() ends the rest.');
    const wasAsked = ending ? ending.isInterrupted : this.#isBeingKilled || this.#line.isClosed;
    this.#call.drop();
    this.stdin.destroy();
    for (const output of outputs) output.end();
    // A 'data' listener has heard all of it by then.
    await nextTurn();
    if (wasAsked) return { outcome: 'interrupted', exitCode: null };
    return ending
      ? { outcome: 'exited', exitCode: exitCodeIn(ending), ...limitIn(ending) }
      : { outcome: 'lost', exitCode: null };
  }
}
