import { SandboxError } from '../../contract/errors.js';
import { onAbort, sharedController } from '../../util/abort.js';
import { after } from '../../util/timing.js';
import type { Cancellation } from '../settings/want.js';
import { closedError } from '../shared/context.js';

/** How long a stop waits for the file and job calls before it. */
const OVERTAKE_MS = 5000;

export type Killer = 'interrupt' | 'stop' | 'reset' | 'destroy' | 'close';

/** A command, or a file or job call. */
export interface Call extends Cancellation {
  /** It has been given a container. */
  isAdmitted: boolean;
}

interface Tracked {
  call: Call;
  /** Only a command has one. */
  controller: AbortController | undefined;
  /** Whether it ended as interrupted. Never rejects. */
  ended: Promise<boolean>;
}

/** One key's commands and its file and job calls that have not ended, and the ways to end them early. */
export class InFlight {
  readonly #calls = new Set<Tracked>();
  /** Each is replaced when it is used, so it reaches only the calls made before. */
  #killed = sharedController();
  #overtaken = sharedController();

  /** For work that waits on the sandbox and must give way to a stop. */
  get overtaken(): AbortSignal {
    return this.#overtaken.signal;
  }

  /** For a command. Resolves to undefined if it is killed before it begins. */
  killable<T>(
    callerSignal: AbortSignal | undefined,
    wasInterrupted: (result: T | undefined) => boolean,
    task: (call: Call) => Promise<T | undefined>,
  ): Promise<T | undefined> {
    const controller = sharedController();
    const { signal } = controller;
    const stopListening = onAbort(callerSignal, () => controller.abort());
    // The caller's own signal leaves a create running: the next command will want the container.
    const call = { signal, endPull: signal, endCreate: this.#killed.signal, isAdmitted: false };
    const result = task(call)
      .catch((error) => (signal.aborted ? undefined : Promise.reject(error)))
      .finally(stopListening);
    this.#track(call, controller, result.then(wasInterrupted));
    return result;
  }

  fileOrJobCall<T>(task: (call: Call) => Promise<T>): Promise<T> {
    const signal = this.overtaken;
    const call = { signal, endPull: this.#killed.signal, endCreate: signal, isAdmitted: false };
    const result = task(call);
    this.#track(
      call,
      undefined,
      result.then(() => false),
    );
    return result;
  }

  isAnyAdmittedBut(call: Call): boolean {
    return [...this.#calls].some((other) => other.call !== call && other.call.isAdmitted);
  }

  /** Resolves once the calls made so far have ended. */
  ended(which: 'all' | 'commands' | 'others' = 'all'): Promise<unknown> {
    const chosen = [...this.#calls].filter(({ controller }) => which !== (controller ? 'others' : 'commands'));
    return Promise.all(chosen.map(({ ended }) => ended));
  }

  /** Aborts them at once, begun or not. Resolves to how many ended as interrupted. */
  killCommands(killer: Killer): Promise<number> {
    const reason = `The image was still being pulled when ${killer}() was called. Call again.`;
    this.#killed.abort(killer === 'close' ? closedError() : new SandboxError('IMAGE_UNAVAILABLE', reason));
    this.#killed = sharedController();
    return this.aimAtCommands()();
  }

  /** The same, later, for the commands that have been made by now. */
  aimAtCommands(): () => Promise<number> {
    const [calls, earlier] = [[...this.#calls], this.ended('commands')];
    const kill = async (): Promise<number> => {
      const victims = calls.filter(({ controller }) => controller?.signal.aborted === false);
      for (const { controller } of victims) controller?.abort();
      await earlier;
      return (await Promise.all(victims.map(({ ended }) => ended))).filter(Boolean).length;
    };
    let dying: Promise<number> | undefined;
    return () => (dying ??= kill());
  }

  /** Gives the file and job calls made so far a little longer. Returns the function to call once they have ended. */
  overtake(killer: Killer, closed: AbortSignal): () => void {
    const earlier = this.#overtaken;
    this.#overtaken = sharedController();
    const reason = `The sandbox had still not finished this call 5 s after ${killer}() was called. Call again.`;
    const code = killer === 'close' ? 'CLOSED' : 'ENGINE_UNAVAILABLE';
    const cancel = after(OVERTAKE_MS, () => earlier.abort(new SandboxError(code, reason)));
    const stopListening = onAbort(closed, () => earlier.abort(closedError()));
    return () => {
      cancel();
      stopListening();
    };
  }

  abandon(): void {
    this.#overtaken.abort(closedError());
  }

  #track(call: Call, controller: AbortController | undefined, wasInterrupted: Promise<boolean>): void {
    const tracked = { call, controller, ended: wasInterrupted.catch(() => false) };
    this.#calls.add(tracked);
    void tracked.ended.then(() => this.#calls.delete(tracked));
  }
}
