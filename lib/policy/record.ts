import type { Remembered } from '../contract/settings.js';
import type { Entry, KeyRecord, SnapshotMark, TrashItem, TrashRequest } from '../contract/store.js';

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

type Fields = Readonly<Record<string, unknown>>;

/** What the trash's note on some data says of the key that it came from. */
export type Origin = Partial<Pick<TrashItem, 'key' | 'image' | 'remembered' | 'retention' | 'reason'>>;

const REASONS: readonly TrashRequest['reason'][] = ['reset', 'rollback', 'restore', 'retention'];

const readMemory = ({ remembered, retention }: Fields): Pick<KeyRecord, 'remembered' | 'retention'> => ({
  ...(isRemembered(remembered) && { remembered }),
  ...(isObject(retention) && { retention: readRetention(retention) }),
});

/** A key's record from its stored fields, and the age of its last use. A wrong clock must not cost a key its settings. */
export function readRecord(fields: Fields, idleMs: number | undefined): Pick<Entry, 'record' | 'isUndated'> {
  const { key, image, expectsContainer, outdated } = fields;
  const isSound = typeof key === 'string' && typeof image === 'string' && typeof expectsContainer === 'boolean';
  if (!isSound) return { record: 'damaged' };
  const record = {
    ...{ key, image, expectsContainer, idleMs: idleMs ?? 0 },
    ...(Array.isArray(outdated) && { outdated: outdated.map(String) }),
    ...readMemory(fields),
  };
  return { record, ...(idleMs === undefined && { isUndated: true }) };
}

/** From the stored fields of such a note, or of a record. */
export function readOrigin(fields: Fields): Origin & Pick<TrashItem, 'key' | 'image'> {
  const { key, image } = fields;
  return {
    key: typeof key === 'string' ? key : undefined,
    image: typeof image === 'string' ? image : undefined,
    reason: REASONS.find((reason) => reason === fields.reason),
    ...readMemory(fields),
  };
}

/** An album's name becomes part of a path. */
export function readMark(stored: unknown): SnapshotMark | undefined {
  const { album, dir, hasWork, awaits } = isObject(stored) ? stored : ({} as Fields);
  if (typeof album !== 'string' || !/^[0-9a-f]{32}$/.test(album)) return undefined;
  return { album, ...(typeof dir === 'string' && { dir }), hasWork: hasWork !== false, awaits: awaits === true };
}
