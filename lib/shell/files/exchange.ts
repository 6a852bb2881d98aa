import { randomBytes } from 'node:crypto';
import type { ExecStream } from '../../contract/backend.js';
import { onceThereIsRoom } from '../../link/not-begun.js';
import { sharedController, unlessAborted } from '../../util/abort.js';
import { after, within } from '../../util/timing.js';
import type { Connection } from '../connection.js';
import { withArguments } from '../programs.js';
import { assignments } from '../quoting.js';
import { FILE_COMMON, FILE_EXCHANGE } from '../scripts.generated.js';
import type { Attempt } from './failures.js';

const ROOM_MS = 2000;
const SILENCE_MS = 120_000;
/** For moving a large tree into place. */
const FINISH_MS = 600_000;
/** For a script that has been called off to delete its draft, or one that has failed to say why. */
const PARTING_MS = 3000;
const MAX_COMPLAINT_BYTES = 16 * 1024;
const BEFORE_MARK = '\x1e';
const STATUS_BYTES = 3;
const NOTHING: Buffer = Buffer.alloc(0);

export interface FileScript {
  program: string;
  /** Byte strings. The first is an absolute path. */
  args: readonly (string | number)[];
  attempt: Attempt;
  /** Whether a status other than 0 is a success all the same. */
  tolerates?(status: number, complaint: string): boolean;
}

type Opened = [stream: ExecStream, mark: string, script: FileScript];

/** The host's end of scripts/file-exchange.sh. */
abstract class Exchange {
  /** What the script said, once it has ended with a status that it `tolerates`. */
  tolerated: string | undefined;

  protected readonly stream: ExecStream;
  protected readonly mark: string;
  protected readonly script: FileScript;
  protected readonly over = sharedController();
  readonly #complained: Promise<unknown>;
  #complaint = NOTHING;

  constructor(...[stream, mark, script]: Opened) {
    this.stream = stream;
    this.mark = mark;
    this.script = script;
    for (const part of [stream.stdin, stream.stdout, stream.stderr]) part.on('error', () => {});
    stream.stderr.on('data', (chunk: Buffer) => {
      if (this.#complaint.length < MAX_COMPLAINT_BYTES) this.#complaint = Buffer.concat([this.#complaint, chunk]);
    });
    this.#complained = new Promise((resolve) => stream.stderr.once('end', resolve).once('close', resolve).resume());
  }

  /** Resolves once the connection has ended, for whatever reason. */
  get closed(): Promise<void> {
    return this.stream.closed;
  }

  cutShort(): Error {
    return this.script.attempt.failure('other', 'the sandbox was stopped, let go or lost first. Try again');
  }

  /** Waits on the sandbox, which may be silent for only so long. */
  protected expect<T>(answer: Promise<T>, timeoutMs = SILENCE_MS): Promise<T> {
    const explanation = `the sandbox did not answer for ${timeoutMs / 60_000} minutes. Try again, or stop() it`;
    const cancel = after(timeoutMs, () => this.over.abort(this.script.attempt.failure('other', explanation)));
    return unlessAborted(answer, this.over.signal).finally(cancel);
  }

  /** What the script prints. It ends only if the script has succeeded, and otherwise throws. */
  protected async *printed(wait: <T>(next: Promise<T>) => Promise<T>): AsyncGenerator<Buffer, void> {
    const ending = BEFORE_MARK + this.mark;
    const chunks: AsyncIterator<Buffer, undefined> = this.stream.stdout[Symbol.asyncIterator]();
    // Nothing follows the status, so only the last bytes that have come can be a part of it.
    let held = NOTHING;
    while (held.length < ending.length + STATUS_BYTES || held.toString('latin1', 0, ending.length) !== ending) {
      const { value } = await wait(chunks.next().catch(() => ({ value: undefined })));
      if (!value) throw this.cutShort();
      const bytes = held.length > 0 ? Buffer.concat([held, value]) : value;
      const at = bytes.indexOf(BEFORE_MARK, Math.max(0, bytes.length - ending.length - STATUS_BYTES));
      held = at < 0 ? NOTHING : bytes.subarray(at);
      if (at !== 0) yield at < 0 ? bytes : bytes.subarray(0, at);
    }
    const status = Number(held.toString('latin1', ending.length));
    if (status === 0) return;
    this.stream.stdin.end();
    await within(PARTING_MS, this.#complained);
    const complaint = this.#complaint.toString().trim() || `exit code ${status}`;
    if (!this.script.tolerates?.(status, complaint)) throw this.script.attempt.refusal(complaint);
    this.tolerated = complaint;
  }
}

/** A script that sends bytes to the host. Close it on every way out. */
export class Source extends Exchange {
  readonly chunks = this.printed((next) => this.expect(next));
  /** Aborts when it is closed. */
  readonly signal: AbortSignal = this.over.signal;

  async close(reason: unknown = this.cutShort()): Promise<void> {
    this.over.abort(reason);
    this.stream.kill();
  }
}

/** A script that takes bytes from the host. Close it on every way out: unless it has finished, it then changes nothing. */
export class Sink extends Exchange {
  readonly #outcome = this.#awaitOutcome();
  /** Rejects as soon as the script has failed or been called off, which may be before it has been given anything. */
  readonly failed = unlessAborted(this.#outcome, this.over.signal);

  constructor(...opened: Opened) {
    super(...opened);
    this.failed.catch((error) => this.over.abort(error));
  }

  async write(bytes: Uint8Array): Promise<void> {
    this.over.signal.throwIfAborted();
    const failed = await this.expect(new Promise((resolve) => this.stream.stdin.write(bytes, resolve)));
    if (!failed) return;
    await this.expect(this.#outcome);
    throw this.cutShort();
  }

  /** The mark tells the script that the end of its input is no accident. */
  async finish(): Promise<void> {
    await this.write(Buffer.from(this.mark));
    this.stream.stdin.end();
    await this.expect(this.#outcome, FINISH_MS);
  }

  async close(reason: unknown = this.cutShort()): Promise<void> {
    this.over.abort(reason);
    this.stream.stdin.end();
    await within(PARTING_MS, Promise.allSettled([this.#outcome]));
    this.drop();
  }

  drop(): void {
    this.stream.kill();
  }

  async #awaitOutcome(): Promise<void> {
    for await (const _ of this.printed((next) => next)) throw this.script.attempt.malformed('an answer out of turn');
  }
}

async function open(connection: Connection, role: string, script: FileScript, signal: AbortSignal): Promise<Opened> {
  const mark = randomBytes(16).toString('hex');
  const main = `main() {\n_sk_path=$1\n${script.program}\n}`;
  const parts = [assignments({ mark }), FILE_COMMON, FILE_EXCHANGE, main, `${role} "$@"`];
  const program = withArguments(parts.join('\n'), script.args);
  const stream = await onceThereIsRoom(ROOM_MS, signal, () => connection.pool.openSideStream({ program }, signal));
  return [stream, mark, script];
}

export async function openSource(connection: Connection, script: FileScript, signal: AbortSignal): Promise<Source> {
  return new Source(...(await open(connection, 'sending', script, signal)));
}

export async function openSink(connection: Connection, script: FileScript, signal: AbortSignal): Promise<Sink> {
  return new Sink(...(await open(connection, 'receiving', script, signal)));
}
