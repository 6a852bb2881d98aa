import { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { type Sandbox, SandboxError } from '../../index.js';
import { unlessAborted } from '../../util/abort.js';
import { quote } from '../../util/quote.js';
import { exitCodeOf, notesOn } from '../common/endings.js';
import { keepNews, takeNews } from '../common/news.js';
import type { ExecRequest, ScriptRequest, ScriptResult } from './host.js';
import type { Streams } from './relay.js';

/** OpenClaw's own limit. */
const MOST_OUTPUT_MIB = 100;
const TERMINAL = { cols: 120, rows: 30 };

/** A command of the model's. OpenClaw keeps its time, and may leave it running as a background process. */
export async function startCommand(
  box: Sandbox,
  { command, workdir, env: { PATH, ...env }, usePty }: ExecRequest,
  { stdin, stdout, stderr }: Streams,
  signal: AbortSignal,
): Promise<number> {
  // OpenClaw's PATH goes before the image's own.
  const script = PATH ? `export PATH=${quote(PATH)}:"$PATH"; ${command}` : command;
  const options = { cwd: workdir, env, signal, shell: false as const, keepBackground: true };
  const running = await box.start(script, usePty ? { ...options, pty: TERMINAL } : options);
  stdin.pipe(running.stdin.on('error', () => {}));
  running.stdout.pipe(stdout, { end: false });
  running.stderr.pipe(stderr, { end: false });
  const exit = keepNews(box, await running.exited);
  await unlessAborted(Promise.allSettled([finished(running.stdout), finished(running.stderr)]), signal);
  for (const note of [...takeNews(box), ...notesOn(exit)]) stderr.write(`\n[${note}]`);
  return exitCodeOf(exit);
}

/** A stream that breaks past the limit, which kills its command. */
class Collector extends Writable {
  readonly chunks: Buffer[] = [];
  #bytes = 0;

  get isOverLimit(): boolean {
    return this.#bytes > MOST_OUTPUT_MIB * 2 ** 20;
  }

  override _write(chunk: Buffer, _: unknown, done: (error?: Error) => void): void {
    this.#bytes += chunk.length;
    this.chunks.push(chunk);
    done(this.isOverLimit ? new Error('too much output') : undefined);
  }
}

/** A script of OpenClaw's own, such as one of its file bridge. */
export async function runScript(
  box: Sandbox,
  { script, args = [], stdin, allowFailure, signal }: ScriptRequest,
): Promise<ScriptResult> {
  const [stdout, stderr] = [new Collector().on('error', () => {}), new Collector().on('error', () => {})];
  const command = `exec /bin/sh -c ${[script, 'openclaw', ...args].map(quote).join(' ')}`;
  const ending = keepNews(box, await box.exec(command, { shell: false, stdin, stdout, stderr, signal }));
  signal?.throwIfAborted();
  if (stdout.isOverLimit || stderr.isOverLimit)
    throw new SandboxError('LIMIT_REACHED', `The output is over ${MOST_OUTPUT_MIB} MiB. Read less at once.`);
  if (ending.exitCode === null) throw new Error(notesOn(ending).join(' '));
  const result = { stdout: Buffer.concat(stdout.chunks), stderr: Buffer.concat(stderr.chunks), code: ending.exitCode };
  if (result.code === 0 || allowFailure) return result;
  const complaint = result.stderr.subarray(-4096).toString().trim();
  throw Object.assign(new Error(complaint || `A script in the sandbox failed with exit code ${result.code}.`), result);
}
