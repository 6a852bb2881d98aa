import { SandboxError } from '../../contract/errors.js';
import type { Store, Unlock } from '../../contract/store.js';
import { randomBackoff } from '../../util/backoff.js';
import { pause } from '../../util/timing.js';

/** How long a call waits that must have the lock, to move the key's data. */
export const DATA_LOCK_MS = 60_000;
const retryDelay = randomBackoff(10, 100);

/** Undefined if another still has the lock when the time is up. */
export async function lockKeyIfFree(
  store: Store,
  id: string,
  timeoutMs: number,
  signal: AbortSignal,
  giveUp = signal,
): Promise<Unlock | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (let attempt = 1; ; attempt++) {
    const unlock = await store.tryLock(id, signal);
    // A lock that can't be given back is free once this process ends; that is no reason to fail the work it guarded.
    if (unlock) return () => unlock().catch(() => {});
    if (performance.now() > deadline) return undefined;
    await pause(retryDelay(attempt), giveUp);
  }
}

/** Waits for a key's lock, which is held while its container, its data or its record is made, replaced or removed. */
export async function lockKey(...args: Parameters<typeof lockKeyIfFree>): Promise<Unlock> {
  const unlock = await lockKeyIfFree(...args);
  if (unlock) return unlock;
  throw new SandboxError(
    'ENGINE_UNAVAILABLE',
    'Another process has been creating or removing this sandbox for too long. Try again; if that process is suspended, resume or end it.',
  );
}
