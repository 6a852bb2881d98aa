import { onAbort } from '../../util/abort.js';
import type { Context } from '../shared/context.js';

type Close = () => Promise<void>;

/** A forward outlasts its key's worker, which is dropped when it holds nothing. */
const forwards = new WeakMap<Context, Map<Close, string>>();

/** Has the forward closed by the key's next `stop()`, or the supervisor's end. Returns the function that forgets it. */
export function registerForward(context: Context, key: string, close: Close): () => void {
  const keys = forwards.get(context) ?? new Map<Close, string>();
  forwards.set(context, keys.set(close, key));
  const stopListening = onAbort(context.signal, close);
  return () => {
    keys.delete(close);
    stopListening();
  };
}

/** Their ports are free when it returns. */
export function closeForwards(context: Context, key: string): void {
  for (const [close, itsKey] of forwards.get(context) ?? []) if (itsKey === key) void close();
}
