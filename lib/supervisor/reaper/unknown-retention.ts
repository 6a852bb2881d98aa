import { counted } from '../../policy/describe.js';
import { dueSteps, recordOf } from '../../policy/retention.js';
import type { Context } from '../shared/context.js';
import { retentionFor } from '../shared/retention.js';
import type { ObservedKey } from './observe.js';

/** Tells of the containers that the defaults would remove, so that a sweep which spares them is not taken for a clean one. */
export function warnOfUnknownRetention(context: Context, observations: readonly ObservedKey[]): void {
  const removals = (observation: ObservedKey, record: Parameters<typeof retentionFor>[1]): number =>
    dueSteps(observation, retentionFor(context, record), Date.now()).filter(({ container }) => container).length;
  const spared = observations.filter((observation) => {
    const record = recordOf(observation.entry);
    return !record?.retention && removals(observation, { retention: {} }) > removals(observation, record);
  });
  if (spared.length === 0) return;
  context.emit({
    type: 'warning',
    reason: `Kept the unused container of ${counted(spared.length, 'key')} whose host's retention is not recorded. To remove such containers, give --remove-after (removeMs).`,
  });
}
