import { randomUUID } from 'node:crypto';
import type { Sandbox, Supervisor } from '../../index.js';

/** Runs the task with a snapshot of the key's own, which then goes. */
export async function withSnapshot<T>(box: Sandbox, task: (id: string) => Promise<T>): Promise<T> {
  // Unlike one with no name, it can't be dropped as too old.
  const { id } = await box.snapshot({ name: randomUUID() });
  try {
    return await task(id);
  } finally {
    await box.deleteSnapshot(id).catch(() => {});
  }
}

/** Removes a sandbox's container, whoever holds it, and keeps all of its files. `next` gives the handle for the next one. */
export async function takeDown(supervisor: Supervisor, box: Sandbox, next = async () => box): Promise<void> {
  await withSnapshot(box, async (id) => (await next()).rollback(id));
  await supervisor.emptyTrash(box.key);
}
