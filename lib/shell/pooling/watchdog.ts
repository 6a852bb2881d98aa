import { Unreachable } from '../../link/not-begun.js';
import { after } from '../../util/timing.js';
import type { Channel } from '../channel.js';

/** Silence for this long is worth a question to the engine: the container may be paused. */
const STALL_MS = 1000;

/** Checks on a silent container, and wakes it if it can. False if there is no point in waiting. */
export type OnStall = () => Promise<boolean>;

/**
 * Waits for something that a live channel answers promptly, and throws Unreachable if it doesn't.
 * Only the engine's word ends the channel. Silence never does: a keeper takes its last channel's end for the host's.
 */
export function expectAnswer<T>(channel: Channel, answer: Promise<T>, timeoutMs: number, onStall: OnStall): Promise<T> {
  return new Promise((resolve, reject) => {
    let isWaiting = true;
    const stopWaiting = (): void => {
      isWaiting = false;
      cancelStall();
      cancelDeadline();
    };
    const giveUp = (cause?: unknown): void => {
      stopWaiting();
      reject(new Unreachable('its shell did not answer', { cause }));
    };
    const cancelStall = after(STALL_MS, () => {
      onStall().then((isRunning) => isWaiting && !isRunning && channel.destroy(), giveUp);
    });
    // After the host has blocked the event loop, the answer may be waiting unread: let I/O go first.
    const cancelDeadline = after(timeoutMs, () => setImmediate(giveUp));
    answer.then(resolve, reject).finally(stopWaiting);
  });
}
