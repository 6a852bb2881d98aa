import { onExit } from 'signal-exit';
import { addingSignalListeners } from '../../host/signals.js';

/** An exit this soon after cleanup gave up is the same shutdown, and gets only what is left of its time. */
const SAME_SHUTDOWN_MS = 1000;

/** A supervisor, as the end of the process sees it. */
export interface Participant {
  shutdownMs: number;
  /** When its oldest cleanup in flight began; Infinity if there is none. */
  busySince(): number;
  /** The event loop has run dry: the last chance for background work. */
  beforeExit(): void;
  finishSync(timeoutMs: number): void;
}

const participants = new Set<Participant>();
let removeHooks: (() => void) | undefined;
let spent = { since: Infinity, until: -Infinity };

/** Leaves a little of the time for the process itself to end in. */
export function usable(shutdownMs: number): number {
  return shutdownMs - Math.min(shutdownMs / 20, 250);
}

export function noteTimeSpentSince(since: number): void {
  spent = { since: Math.min(since, shutdownBegan()), until: performance.now() };
}

/** Now; or earlier, if cleanup has only just used up time waiting. */
export function shutdownBegan(): number {
  const now = performance.now();
  return now - spent.until < SAME_SHUTDOWN_MS ? spent.since : now;
}

function finishAll(_code: unknown, signal: NodeJS.Signals | null): undefined {
  const leaving = [...participants];
  const began = Math.min(shutdownBegan(), ...leaving.map((participant) => participant.busySince()));
  for (const [index, participant] of leaving.entries()) {
    // In shares, so that one silent engine can't take the others' time.
    const leftMs = began + usable(participant.shutdownMs) - performance.now();
    try {
      participant.finishSync(leftMs / (leaving.length - index));
    } catch {
      // A handler that throws would turn the signal into exit code 1.
    }
  }
  // proper-lockfile's older signal-exit may catch the signal again; it needs a live event loop to pass it on.
  if (signal) setTimeout(() => {}, 1000);
}

function beforeExit(): void {
  for (const participant of participants) participant.beforeExit();
}

/** One hook serves every supervisor, so that they share one deadline. Returns the function that leaves. */
export function joinExit(participant: Participant): () => void {
  participants.add(participant);
  if (!removeHooks) {
    removeHooks = addingSignalListeners(() => onExit(finishAll));
    process.on('beforeExit', beforeExit);
  }
  return () => {
    participants.delete(participant);
    if (participants.size > 0) return;
    removeHooks?.();
    removeHooks = undefined;
    process.off('beforeExit', beforeExit);
  };
}
