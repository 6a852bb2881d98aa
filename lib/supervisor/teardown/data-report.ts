import type { Spec } from '../../contract/spec.js';
import type { Entry } from '../../contract/store.js';
import { recordOf } from '../../policy/retention.js';

/** A key whose workspace is in memory may have storage too, for its snapshots. That does not keep its files. */
export function dataOf(
  entry: Entry | undefined,
  workspace: Spec['workspace'] | undefined = entry && recordOf(entry)?.remembered?.settings.workspace,
): 'kept' | 'none' {
  return workspace === 'memory' || (entry && !entry.data) ? 'none' : 'kept';
}
