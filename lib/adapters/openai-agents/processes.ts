import type { ExecCommandArgs, WriteStdinArgs } from '@openai/agents-core/sandbox';
import { elapsedSeconds, formatExecResponse, truncateOutput } from '@openai/agents-core/sandbox/internal';
import { type ProcessExit, type Sandbox, SandboxError, type SandboxProcess } from '../../index.js';
import { quote } from '../../util/quote.js';
import { keepingAlive, within } from '../../util/timing.js';
import { exitCodeOf, withNotes } from '../common/endings.js';
import { fetchNews } from '../common/news.js';
import { Notices } from '../common/notices.js';
import { readToExit } from '../common/process-output.js';

const MOST_PROCESSES = 64;
/** Of the output that the model has not yet asked for, in characters. */
const MOST_UNREAD = 1024 * 1024;
const CTRL_C = '\u0003';

class Running {
  readonly child: SandboxProcess;
  readonly hasTerminal: boolean;
  readonly ended: Promise<ProcessExit>;
  #unread = '';
  #dropped = 0;

  constructor(child: SandboxProcess, hasTerminal: boolean) {
    this.child = child;
    this.hasTerminal = hasTerminal;
    const keep = (text: string): void => {
      this.#unread += text;
      // Trimming copies, so it is done once for each MOST_UNREAD and not for each chunk.
      if (this.#unread.length > 2 * MOST_UNREAD) this.#trim();
    };
    this.ended = readToExit(child, keep, keep);
  }

  takeOutput(): string {
    this.#trim();
    const notice = this.#dropped > 0 ? `[...${this.#dropped} characters truncated from process output...]\n` : '';
    const output = notice + this.#unread;
    this.#unread = '';
    this.#dropped = 0;
    return output;
  }

  #trim(): void {
    this.#dropped += Math.max(this.#unread.length - MOST_UNREAD, 0);
    this.#unread = this.#unread.slice(-MOST_UNREAD);
  }
}

/** The framework's commands have no timeout: one that outlasts its yield time gets a number, and is polled. */
export class Processes {
  readonly #box: Sandbox;
  readonly #byId = new Map<number, Running>();
  readonly #notices: Notices;
  #lastId = 0;

  constructor(box: Sandbox) {
    this.#box = box;
    this.#notices = new Notices(box);
  }

  async start(args: ExecCommandArgs, cwd: string, env: Record<string, string> | undefined): Promise<string> {
    const { cmd, shell, tty = false, yieldTimeMs = 10_000, maxOutputTokens } = args;
    if (this.#byId.size >= MOST_PROCESSES) {
      const ids = [...this.#byId.keys()].join(', ');
      throw new SandboxError('LIMIT_REACHED', `Too many sessions are open (${ids}). End or poll one with write_stdin.`);
    }
    const command = shell ? `${quote(shell)} -c ${quote(cmd)}` : cmd;
    const pty = tty ? { cols: 80, rows: 24 } : undefined;
    const running = new Running(await this.#box.start(command, { cwd, env, pty, shell: false }), tty);
    const sessionId = ++this.#lastId;
    this.#byId.set(sessionId, running);
    return this.#poll(running, { sessionId, yieldTimeMs, maxOutputTokens });
  }

  async write(args: WriteStdinArgs): Promise<string> {
    const { sessionId, chars = '' } = args;
    const running = this.#byId.get(sessionId);
    if (!running) throw new SandboxError('NOT_FOUND', `There is no session ${sessionId}. Start one with exec_command.`);
    const input = running.hasTerminal ? chars : chars.replaceAll(CTRL_C, '');
    if (input !== chars) await running.child.kill('SIGINT');
    if (input !== '' && running.child.stdin.writable) running.child.stdin.write(input);
    return this.#poll(running, args);
  }

  async killAll(): Promise<void> {
    const all = [...this.#byId.values()];
    this.#byId.clear();
    await Promise.all(all.map(({ child }) => child.kill()));
  }

  async #poll(running: Running, { sessionId, yieldTimeMs = 250, maxOutputTokens }: WriteStdinArgs): Promise<string> {
    const startedAt = Date.now();
    const exit = await keepingAlive(within(yieldTimeMs, running.ended));
    if (exit) this.#byId.delete(sessionId);
    if (!exit || exit.outcome === 'exited') await fetchNews(this.#box);
    const { text, originalTokenCount } = truncateOutput(running.takeOutput(), maxOutputTokens);
    return formatExecResponse({
      output: withNotes(text, await this.#notices.after(exit)),
      originalTokenCount,
      wallTimeSeconds: elapsedSeconds(startedAt),
      ...(exit ? { exitCode: exitCodeOf(exit) } : { sessionId }),
    });
  }
}
