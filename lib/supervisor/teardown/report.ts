import type { LifecycleReport } from '../../contract/results.js';
import type { Spec } from '../../contract/spec.js';
import type { Entry } from '../../contract/store.js';
import { recordOf } from '../../policy/retention.js';
import type { Hold } from '../key/hold.js';
import { keySelector } from './remove.js';

/** The report of a call that removed nothing. */
export async function describeKey(hold: Hold, isKnownUp?: boolean): Promise<LifecycleReport> {
  const { backend, signal } = hold.context;
  const isUp = isKnownUp ?? (await hold.held?.link.ping());
  const exists = isUp || (await backend.list(keySelector(hold.context, hold.id), signal)).length > 0;
  return { commandsKilled: 0, jobsKilled: 0, container: exists ? 'kept' : 'absent', data: await describeData(hold) };
}

export async function describeData({ context, id }: Hold): Promise<'kept' | 'none'> {
  return dataOf(await context.store.read(id, context.signal, 'quick'));
}

/** A key whose workspace is in memory may have storage too, for its snapshots. That does not keep its files. */
export function dataOf(
  entry: Entry | undefined,
  workspace: Spec['workspace'] | undefined = entry && recordOf(entry)?.remembered?.settings.workspace,
): 'kept' | 'none' {
  return workspace === 'memory' || (entry && !entry.data) ? 'none' : 'kept';
}
