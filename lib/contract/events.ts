import { contained } from '../util/contain.js';
import type { ReapReport } from './results.js';

/** An event before the supervisor stamps it with the time. */
export type EventBody =
  | {
      type: 'created' | 'attached' | 'resumed' | 'released' | 'removed' | 'lost';
      key: string;
      /** The container's name. */
      container: string;
      reason: string;
    }
  | { type: 'trashed' | 'restored' | 'packed' | 'progress'; key: string; reason: string }
  | { type: 'pull' | 'build'; key: string; image: string; phase: 'start' | 'progress' | 'done'; reason: string }
  | { type: 'setup'; key: string; phase: 'start' | 'progress' | 'done'; reason: string }
  | { type: 'denied'; key: string; host: string; port: number; reason: string }
  | { type: 'warning'; key?: string; reason: string }
  | ({ type: 'sweep'; key?: undefined; reason: string } & ReapReport);

/** `at` is in milliseconds since the epoch. */
export type SandboxEvent = EventBody & { at: number };

export type Emit = (event: EventBody) => void;

export function createEmitter(listener: ((event: SandboxEvent) => unknown) | undefined): Emit {
  return (event) => callListener(listener, { ...event, at: Date.now() });
}

/** A host's callback that throws or rejects must not disturb our own work. */
export function callListener<T>(listener: ((value: T) => unknown) | undefined, value: T): void {
  contained(() => listener?.(value))();
}
