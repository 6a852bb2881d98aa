import type { Retention } from '../../contract/spec.js';
import type { KeyRecord, TrashItem } from '../../contract/store.js';
import { DEFAULT_EMPTY_MS, DEFAULT_RETENTION, type Settings } from '../../options/supervisor.js';
import type { KeyRetention } from '../../policy/retention.js';

type Asker = { settings: Pick<Settings, 'startFrom' | 'retention'> };
type Recorded = Pick<KeyRecord, 'retention' | 'remembered'> | undefined;

/** In place of the defaults, where the host may have wanted anything. */
const UNKNOWN = { removeMs: Infinity, emptyMs: Infinity, trashMs: Infinity };

function saidFor({ settings }: Asker, record: Recorded): Partial<Retention> {
  return { ...(settings.startFrom !== 'defaults' && record?.retention), ...settings.retention };
}

/** A key's retention: the defaults, then what its record holds, then what this supervisor was told. */
export function retentionFor(asker: Asker, record: Recorded): KeyRetention {
  const said = saidFor(asker, record);
  const isUnknown = asker.settings.startFrom === 'record' && !record?.retention;
  return {
    ...{ ...DEFAULT_RETENTION, emptyMs: DEFAULT_EMPTY_MS },
    ...(isUnknown && UNKNOWN),
    ...said,
    ...(said.dataMs !== undefined && { emptyMs: said.dataMs }),
  };
}

/** When a holder lets go. Where that would delete the only copy of the user's files, it takes an `idleMs` that was said. */
export function releaseMsFor(asker: Asker, record: Recorded): number {
  const { workspace, lifetime = 'persistent' } = record?.remembered?.settings ?? {};
  const losesFiles = workspace === 'memory' && lifetime !== 'persistent';
  return saidFor(asker, record).idleMs ?? (losesFiles ? Infinity : DEFAULT_RETENTION.idleMs);
}

/** The retention of an entry of the key's trash. What the key's host has said since overrules what the entry carries. */
export function trashMsFor(asker: Asker, item: TrashItem, record: Recorded): number {
  const { trashMs } = saidFor(asker, { retention: { ...item.retention, ...record?.retention } });
  // Older releases moved a user's files there by default, so it may be that nobody asked.
  const isUnasked = !item.reason && !item.empty && asker.settings.startFrom !== 'defaults';
  return trashMs ?? (isUnasked ? Infinity : retentionFor(asker, item).trashMs);
}
