import { onAbort, sharedController, unlessAborted } from '../../util/abort.js';
import { after, deferred, within } from '../../util/timing.js';
import type { Line } from '../line.js';
import type { Call } from '../wire/call.js';
import { WINDOW_BYTES } from '../wire/frames.js';
import type { Reply } from '../wire/reply.js';
import type { Attempt } from './failures.js';

const SILENCE_MS = 120_000;
/** For moving a large tree into place. */
const FINISH_MS = 600_000;
/** For an agent whose call has been dropped to delete its draft. */
const PARTING_MS = 3000;

/** One file call, with its streams. Close it on every way out: unless it has finished, a write then changes nothing. */
export class Exchange {
  /** Rejects as soon as the call has failed or been closed. Nobody has to await it. */
  readonly result: Promise<Reply>;
  /** Resolves once the agent is done with the call, to whether it succeeded. */
  readonly ended: Promise<boolean>;

  readonly #call: Call;
  readonly #attempt: Attempt;
  readonly #inbox: Inbox;
  readonly #over = sharedController();

  static async open(
    line: Line,
    name: string,
    request: object,
    attempt: Attempt,
    signal: AbortSignal,
    onNote?: (note: Reply) => void,
  ): Promise<Exchange> {
    const inbox = new Inbox();
    const note = (reply: Reply): void => {
      inbox.begun.resolve();
      onNote?.(reply);
    };
    return new Exchange(await line.begin(`file.${name}`, request, { output: inbox.put, note }, signal), attempt, inbox);
  }

  private constructor(call: Call, attempt: Attempt, inbox: Inbox) {
    [this.#call, this.#attempt, this.#inbox] = [call, attempt, inbox];
    this.ended = call.result.then(
      () => true,
      (error) => {
        this.#over.abort(attempt.explain(error));
        return false;
      },
    );
    this.result = unlessAborted(this.ended, this.#over.signal).then(() => call.result);
    this.result.catch(() => {});
    void this.ended.then(() => inbox.arrived.resolve());
  }

  /** Resolves once later commands can no longer change which file is meant. It closes the exchange if it rejects. */
  async begun(signal: AbortSignal): Promise<this> {
    const stopListening = onAbort(signal, () => this.close(signal.reason));
    await this.expect(Promise.race([this.#inbox.begun.promise, this.result])).finally(stopListening);
    return this;
  }

  /** Runs the task, and settles only once the agent has tidied up, even if the signal aborts. */
  async during<T>(signal: AbortSignal, task: (exchange: this) => Promise<T>): Promise<T> {
    const stopListening = onAbort(signal, () => this.close(signal.reason));
    try {
      return await task(this);
    } finally {
      stopListening();
      await this.close();
    }
  }

  /** What the agent sends. It ends only if the call has succeeded, and otherwise throws. */
  async *chunks(): AsyncGenerator<Buffer, void> {
    for (;;) {
      this.#over.signal.throwIfAborted();
      const chunk = this.#inbox.take();
      if (chunk) yield chunk;
      else if (this.#call.isOver) return void (await this.result);
      else await this.expect(this.#inbox.arrived.promise);
    }
  }

  /** Await each before the next, and don't change the bytes. */
  async write(bytes: Uint8Array): Promise<void> {
    // In pieces, so that a slow connection is not taken for a silent one.
    for (let start = 0; start < bytes.length; start += WINDOW_BYTES) {
      await this.expect(this.#call.write(bytes.subarray(start, start + WINDOW_BYTES)));
      if (this.#call.isOver) await this.result;
    }
  }

  /** Says that the input is complete. */
  end(): void {
    this.#call.end();
  }

  async finish(): Promise<void> {
    this.end();
    await this.expect(this.result, FINISH_MS);
  }

  /** Drops the call at once. Resolves to true if that came too late to stop it. */
  async close(reason: unknown = this.#attempt.cutShort()): Promise<boolean> {
    this.#over.abort(reason);
    this.#call.drop();
    return (await within(PARTING_MS, this.ended)) === true;
  }

  /** Waits on the sandbox, which may be silent for only so long. */
  expect<T>(answer: Promise<T>, timeoutMs = SILENCE_MS): Promise<T> {
    const explanation = `the sandbox did not answer for ${timeoutMs / 60_000} minutes. Try again, or stop() it`;
    const cancel = after(timeoutMs, () => this.close(this.#attempt.failure('other', explanation)));
    return unlessAborted(answer, this.#over.signal).finally(cancel);
  }
}

/** What has come and has not been taken. Unlike a Readable, it never joins chunks, which would copy them. */
class Inbox {
  readonly begun = deferred();
  arrived = deferred();
  readonly #waiting: { chunk: Buffer; onTaken(): void }[] = [];

  readonly put = (chunk: Buffer): Promise<void> =>
    new Promise((onTaken) => {
      this.#waiting.push({ chunk, onTaken });
      this.arrived.resolve();
      this.arrived = deferred();
    });

  take(): Buffer | undefined {
    const first = this.#waiting.shift();
    first?.onTaken();
    return first?.chunk;
  }
}
