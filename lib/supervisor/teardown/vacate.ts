import type { LifecycleReport } from '../../contract/results.js';
import type { Entry } from '../../contract/store.js';
import type { Hold } from '../key/hold.js';
import { removeSandbox } from './remove.js';

/** Removes every container of a key whose data is about to be replaced, under its lock. A failure is not retried. */
export async function vacate(
  hold: Hold,
  entry: Entry,
  reason: string,
  dying?: Promise<unknown>,
): Promise<Omit<LifecycleReport, 'data'>> {
  const { context, key, held } = hold;
  await held?.link.writes?.end();
  hold.state = { name: 'removing', held, failed: undefined };
  const others = { entry, passes: () => true };
  const { commandsKilled, jobsKilled, container } = await removeSandbox(context, {
    key,
    reason,
    held,
    others,
    dying,
  }).catch(async (error) => {
    await hold.settle(held);
    throw error;
  });
  context.history.removedOnRequest(hold.id);
  await hold.settle(undefined);
  return { commandsKilled, jobsKilled, container };
}
