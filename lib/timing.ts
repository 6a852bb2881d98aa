import { setMaxListeners } from 'node:events';

const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

/** A signal that may have any number of listeners without Node's warning about a leak. */
export function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

export const NEVER: AbortSignal = sharedController().signal;

/** A timer that takes any delay, Infinity too, and never keeps the process alive. Returns its cancellation. */
export function after(delayMs: number, action: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  const arm = (leftMs: number): void => {
    const fire = leftMs > LONGEST_TIMEOUT_MS ? () => arm(leftMs - LONGEST_TIMEOUT_MS) : action;
    timer = setTimeout(fire, Math.min(Math.max(leftMs, 0), LONGEST_TIMEOUT_MS)).unref();
  };
  if (delayMs !== Infinity) arm(delayMs);
  return () => clearTimeout(timer);
}

/** Calls `action` when the signal aborts, at once if it has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): () => void {
  if (signal?.aborted) action();
  else signal?.addEventListener('abort', action, { once: true });
  return () => signal?.removeEventListener('abort', action);
}

/** Stops waiting, with the signal's reason, when it aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(stopListening);
  });
}

/** The work's result, or undefined if the time runs out first. The work itself goes on. */
export function within<T>(timeoutMs: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    // After the host has blocked the event loop, an answer may be waiting unread: let I/O go first.
    const cancel = after(timeoutMs, () => setImmediate(() => resolve(undefined)));
    work.then(resolve, reject).finally(cancel);
  });
}

export function pause(delayMs: number, signal: AbortSignal = NEVER): Promise<void> {
  let cancel = (): void => {};
  const elapsed = new Promise<void>((resolve) => {
    cancel = after(delayMs, resolve);
  });
  return unlessAborted(elapsed, signal).finally(cancel);
}

/** Runs a task with a signal that also aborts after `timeoutMs`. Unlike AbortSignal.any, it leaves nothing on the parent. */
export async function withDeadline<T>(
  timeoutMs: number,
  expired: () => Error,
  parent: AbortSignal,
  task: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const stopListening = onAbort(parent, () => controller.abort(parent.reason));
  const cancel = after(timeoutMs, () => setImmediate(() => controller.abort(expired())));
  try {
    return await task(controller.signal);
  } finally {
    stopListening();
    cancel();
  }
}

/** Our timers and children never keep the process alive, so work that a caller awaits must. */
export async function keepingAlive<T>(work: Promise<T>): Promise<T> {
  const timer = setInterval(() => {}, LONGEST_TIMEOUT_MS);
  try {
    return await work;
  } finally {
    clearInterval(timer);
  }
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
}

export function deferred<T = void>(): Deferred<T> {
  let resolve: (value: T) => void = () => {};
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
