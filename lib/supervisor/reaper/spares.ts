import type { Container, Labels } from '../../contract/backend.js';
import type { SpareId } from '../../contract/store.js';
import { LABEL } from '../../policy/identity.js';
import { isUntakenSpare, SPARE_ID, spareIdOf } from '../../policy/spares.js';
import type { Context } from '../shared/context.js';

/**
 * Removes the spares of dead hosts, and the folders and bindings of spares that are gone.
 * The store is read before the engine: a binding is written only for a container that exists, and a dead host makes none.
 */
export async function sweepSpares(
  { backend, store, signal }: Context,
  ours: Labels,
  dryRun: boolean,
): Promise<{ id: string; what: string }[]> {
  const { spares } = store;
  if (!spares) return [];
  const isOrphan = async ({ maker }: SpareId): Promise<boolean> => (await store.ownerState(maker, signal)) !== 'alive';
  const folders = await spares.list(signal);
  const bindings = spares.bindings?.(() => true) ?? [];
  if (folders.length + bindings.length === 0) return [];
  const bound = new Set(bindings.map(({ creation }) => creation));
  const doneWith: SpareId[] = [];
  for (const spare of folders) if (bound.has(spare.creation) || (await isOrphan(spare))) doneWith.push(spare);

  const containers = await backend.list({ [LABEL.scope]: ours[LABEL.scope] ?? '', [LABEL.id]: SPARE_ID }, signal);
  const orphans: Container[] = [];
  for (const container of containers.filter(
    (found) => isUntakenSpare(found) && found.labels[LABEL.format] === ours[LABEL.format],
  )) {
    const spare = spareIdOf(container);
    if (spare && (await isOrphan(spare))) orphans.push(container);
  }
  const failures = dryRun ? new Map<string, string>() : await backend.remove(orphans, true, signal);
  const removed = orphans.filter(({ id }) => !failures.has(id));
  if (!dryRun) {
    const left = new Set(
      containers
        .filter(({ id }) => !removed.some((gone) => gone.id === id))
        .map(({ labels }) => labels[LABEL.creation]),
    );
    for (const spare of doneWith) if (!left.has(spare.creation)) await spares.dropData(spare, signal);
    for (const binding of bindings) if (!left.has(binding.creation)) await spares.unbind?.(binding);
  }
  return removed.map(({ name }) => ({ id: SPARE_ID, what: `the spare ${name}` }));
}
