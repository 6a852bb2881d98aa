import { setMaxListeners } from 'node:events';
import { contained } from './contain.js';

/** A signal that may have any number of listeners without Node's warning about a leak. */
export function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

export const NEVER: AbortSignal = sharedController().signal;

/** Calls `action` when the signal aborts, at once if it has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): () => void {
  const listener = contained(action);
  if (signal?.aborted) listener();
  else signal?.addEventListener('abort', listener, { once: true });
  return () => signal?.removeEventListener('abort', listener);
}

/** Stops waiting, with the signal's reason, when it aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(stopListening);
  });
}

/**
 * Runs a task with a signal that aborts with any of these, or when the task calls `abort`.
 * AbortSignal.any would leave a reference on each long-lived parent for every call.
 */
export async function withSignals<T>(
  signals: readonly (AbortSignal | undefined)[],
  task: (signal: AbortSignal, abort: (reason?: unknown) => void) => Promise<T>,
): Promise<T> {
  const own = sharedController();
  const follow = (): void => own.abort(signals.findLast((signal) => signal?.aborted)?.reason);
  const listening = signals.map((signal) => onAbort(signal, follow));
  try {
    return await task(own.signal, (reason) => own.abort(reason));
  } finally {
    for (const stopListening of listening) stopListening();
  }
}
