import type { Entry } from '../../contract/store.js';
import { recordOf } from '../../policy/retention.js';
import type { Context } from '../shared/context.js';
import type { Memory } from '../shared/held.js';
import { recall } from './recall.js';
import { memoryAfter } from './record.js';
import { resolveConfig } from './resolve.js';
import type { Access } from './want.js';

/** What the key would remember after a command of this handle. It stores nothing. */
export async function memoryOf(
  { context, key, access }: { context: Context; key: string; access: Access },
  entry: Entry,
  signal: AbortSignal,
): Promise<Memory> {
  const known = await recall(context, key, entry, context.settings.sandbox, signal);
  const want = { ...access, config: resolveConfig(context, key, access, known) };
  return memoryAfter({ context, want, known }, recordOf(entry));
}
