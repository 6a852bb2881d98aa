import type { KeySettings } from '../../contract/settings.js';
import { keyId } from '../../policy/identity.js';
import { keepingAlive } from '../../util/timing.js';
import type { Reach } from '../key/reach.js';
import { memoryOf } from '../settings/foresee.js';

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
