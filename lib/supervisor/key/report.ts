import type { LifecycleReport } from '../../contract/results.js';
import { dataOf } from '../teardown/data-report.js';
import type { Hold } from './hold.js';

/** The report of a call that removed nothing. */
export async function describeKey(hold: Hold, isKnownUp?: boolean): Promise<LifecycleReport> {
  const { containers, signal } = hold.context;
  const isUp = isKnownUp ?? (await hold.held?.link.ping());
  const exists = isUp || (await containers.ofKey(hold.id, signal)).length > 0;
  return { commandsKilled: 0, jobsKilled: 0, container: exists ? 'kept' : 'absent', data: await describeData(hold) };
}

export async function describeData({ context, id }: Hold): Promise<'kept' | 'none'> {
  return dataOf(await context.store.read(id, context.signal, 'quick'));
}
