import { codeOf, messageOf, SandboxError } from '../../contract/errors.js';
import type { DestroyReport, LifecycleReport } from '../../contract/results.js';
import { keyId } from '../../policy/identity.js';
import { recordOf } from '../../policy/retention.js';
import type { Context } from '../shared/context.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';
import { emptyTrash } from '../storage/empty-trash.js';

/** The retry of a failed removal is a reset's, which leaves the data in the trash. */
export function explainUnfinished(error: unknown): never {
  if (codeOf(error) !== 'TEARDOWN_FAILED') throw error;
  const message = `${messageOf(error)} That only moves its data to the trash: call destroy() again to delete it.`;
  throw new SandboxError('TEARDOWN_FAILED', message, { cause: error });
}

/** Not if another process has used the key since its reset. */
async function forget(context: Context, id: string): Promise<void> {
  const { containers, store, signal } = context;
  const unlock = await lockKey(store, id, DATA_LOCK_MS, signal);
  try {
    const entry = await store.read(id, signal, 'quick');
    const record = recordOf(entry);
    if (!record || record.expectsContainer || entry.data) return;
    // A holder may be one from before the reset, which has yet to find its container gone.
    if (entry.holders.length > 0 && (await containers.ofKey(id, signal)).length > 0) return;
    await store.forget(id, signal);
  } finally {
    await unlock();
  }
}

/** What `destroy()` adds to a reset. */
export async function eraseTrash(context: Context, key: string, reset: LifecycleReport): Promise<DestroyReport> {
  const unfinished = (reason: string): SandboxError =>
    new SandboxError(
      'TEARDOWN_FAILED',
      `The sandbox ${JSON.stringify(key)} was removed, but not all of its data is deleted. ${reason} Then call destroy() again.`,
    );
  const { actions, errors } = await emptyTrash(context, key);
  if (errors[0]) throw unfinished(errors[0].reason);
  await forget(context, keyId(key)).catch((error) => {
    throw unfinished(messageOf(error));
  });
  return { ...reset, data: actions.length > 0 ? 'deleted' : 'none' };
}
