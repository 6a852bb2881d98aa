import type { KeySettings } from '../../contract/settings.js';
import type { Entry } from '../../contract/store.js';
import { keyId } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import { keepingAlive } from '../../util/timing.js';
import type { Reach } from '../key/reach.js';
import { recall } from './recall.js';
import { type Memory, memoryAfter } from './record.js';
import { resolveConfig } from './resolve.js';

/** What the key would remember after a command of this handle. It stores nothing. */
export async function memoryOf({ context, key, access }: Reach, entry: Entry, signal: AbortSignal): Promise<Memory> {
  const known = await recall(context, key, entry, context.settings.sandbox, signal);
  const want = { ...access, config: resolveConfig(context, key, access, known) };
  return memoryAfter({ context, want, known }, recordOf(entry));
}

export function settingsOf(reach: Reach): Promise<KeySettings> {
  const { store, signal } = reach.context;
  reach.worker().peek();
  const read = async (): Promise<KeySettings> => {
    const { remembered } = await memoryOf(reach, await store.read(keyId(reach.key), signal, 'quick'), signal);
    const stored = Object.entries(remembered?.settings ?? {}).map(([name, value]) => [name, value ?? Infinity]);
    return Object.fromEntries(stored);
  };
  return keepingAlive(read());
}
