import type { Retention } from '../contract/spec.js';
import type { KeyRecord } from '../contract/store.js';
import { DEFAULT_RETENTION } from '../options/supervisor.js';
import type { Context } from './context.js';

/** A key's retention: the defaults, then what its record holds, then what this supervisor was told. */
export function retentionFor({ settings }: Context, record: Pick<KeyRecord, 'retention'> | undefined): Retention {
  const remembered = settings.startFrom === 'defaults' ? undefined : record?.retention;
  return { ...DEFAULT_RETENTION, ...remembered, ...settings.retention };
}
