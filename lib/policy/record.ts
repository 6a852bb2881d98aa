import type { Remembered } from '../contract/settings.js';
import type { KeyRecord } from '../contract/store.js';

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The settings themselves are checked when a sandbox is made from them. */
const isRemembered = (value: unknown): value is Remembered => isObject(value) && isObject(value.settings);

/** JSON has turned Infinity into null. Anything else that is no duration must not bring a deletion forward either. */
function readRetention(stored: Readonly<Record<string, unknown>>): KeyRecord['retention'] {
  const durations = Object.entries(stored).map(([name, ms]) => [
    name,
    typeof ms === 'number' && ms >= 0 ? ms : Infinity,
  ]);
  return Object.fromEntries(durations);
}

/** A key's record from its stored fields, and the age of its last use if that can be told. */
export function readRecord(
  fields: Readonly<Record<string, unknown>>,
  idleMs: number | undefined,
): KeyRecord | 'damaged' {
  const { key, image, expectsContainer, outdated, remembered, retention } = fields;
  const isSound = typeof key === 'string' && typeof image === 'string' && typeof expectsContainer === 'boolean';
  if (!isSound || idleMs === undefined) return 'damaged';
  return {
    ...{ key, image, expectsContainer, idleMs },
    ...(Array.isArray(outdated) && { outdated: outdated.map(String) }),
    ...(isRemembered(remembered) && { remembered }),
    ...(isObject(retention) && { retention: readRetention(retention) }),
  };
}
