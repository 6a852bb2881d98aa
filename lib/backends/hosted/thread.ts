import { Worker } from 'node:worker_threads';
import { codeOf, SandboxError } from '../../contract/errors.js';
import { NEVER, onAbort, unlessAborted } from '../../util/abort.js';
import type { Answer, ArgumentsOf, Caller, CallName, Request, ResultOf } from './messages.js';

/**
 * The thread that a service's SDK runs in, which starts at its first call. There the SDK's sockets can't keep the process
 * alive, its heartbeats go on while the host is busy, and an exit handler can wait for it.
 */
export class SdkThread {
  readonly #service: string;
  readonly #locate: () => URL;
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #worker: Worker | undefined;
  #lastId = 0;

  constructor(service: string, locate: () => URL) {
    this.#service = service;
    this.#locate = locate;
  }

  newId(): number {
    return ++this.#lastId;
  }

  async call<N extends CallName>(caller: Caller, name: N, args: ArgumentsOf<N>, signal = NEVER): Promise<ResultOf<N>> {
    signal.throwIfAborted();
    const id = this.newId();
    this.#post({ ...caller, id, name, args });
    const answered = new Promise<Answer>((resolve) => this.#waiting.set(id, resolve));
    const stopListening = onAbort(signal, () => this.#worker?.postMessage({ abort: id }));
    try {
      const answer = await unlessAborted(answered, signal);
      if ('value' in answer) return answer.value as ResultOf<N>;
      throw new SandboxError(answer.code, answer.message);
    } finally {
      stopListening();
      this.#waiting.delete(id);
    }
  }

  /** Whether the call gave true in time. Never throws. */
  callSync<N extends CallName>(caller: Caller, name: N, args: ArgumentsOf<N>, timeoutMs: number): boolean {
    try {
      const flag = new Int32Array(new SharedArrayBuffer(4));
      this.#post({ ...caller, id: this.newId(), name, args, flag });
      Atomics.wait(flag, 0, 0, Math.max(timeoutMs, 0));
      return Atomics.load(flag, 0) === 1;
    } catch {
      return false;
    }
  }

  #post(request: Request): void {
    try {
      this.#worker ??= this.#start();
    } catch (error) {
      throw new SandboxError('ENGINE_UNAVAILABLE', this.#explain(error));
    }
    this.#worker.postMessage(request);
  }

  #start(): Worker {
    // The host's own flags, such as --input-type, may not suit a thread.
    const worker = new Worker(this.#locate(), { execArgv: [] });
    let cause: unknown;
    worker.on('message', (answer: Answer) => this.#waiting.get(answer.id)?.(answer));
    worker.on('error', (error) => (cause = error));
    worker.on('exit', () => {
      this.#worker = undefined;
      for (const [id, settle] of this.#waiting)
        settle({ id, code: 'ENGINE_UNAVAILABLE', message: this.#explain(cause) });
    });
    worker.unref();
    return worker;
  }

  /** Not the error's message, which nobody has searched for keys. */
  #explain(error: unknown): string {
    const kind = codeOf(error) ?? (error instanceof Error ? error.name : 'no error');
    return `The thread of ${this.#service}'s SDK has ended (${kind}). If this host is bundled, leave sandkeeper out of the bundle; otherwise try again.`;
  }
}
