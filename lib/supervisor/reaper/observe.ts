import { keyOf, LABEL } from '../../policy/identity.js';
import { type Observation, recordOf } from '../../policy/retention.js';
import type { Context } from '../shared/context.js';

export interface ObservedKey extends Observation {
  /** The id stands in for a key that nothing names any more. */
  key: string;
}

export function blankEntry(id: string): Observation['entry'] {
  return { id, record: 'missing', revision: 'missing', holders: [], data: undefined };
}

/** All that exists for the profile. The store is read first, so whatever is created meanwhile has changed its record since. */
export async function observeKeys({ containers, store, signal }: Context): Promise<ObservedKey[]> {
  const found = new Map<string, ObservedKey>();
  for (const entry of await store.readAll(signal))
    found.set(entry.id, { entry, key: recordOf(entry)?.key ?? entry.id, containers: [] });

  const owners = new Map<string, 'alive' | 'dead' | 'unknown'>([['', 'unknown']]);
  for (const container of await containers.all(signal)) {
    const { [LABEL.id]: id = '', [LABEL.owner]: ownerId = '' } = container.labels;
    // An id becomes part of a path, so a label that is not one makes the container a stranger's.
    if (!/^[0-9a-f]{32}$/.test(id)) continue;
    const owner = owners.get(ownerId) ?? (await store.ownerState(ownerId, signal));
    owners.set(ownerId, owner);
    const observation: ObservedKey = found.get(id) ?? { entry: blankEntry(id), key: id, containers: [] };
    if (observation.key === id) observation.key = keyOf(container);
    observation.containers.push({ container, owner });
    found.set(id, observation);
  }
  return [...found.values()];
}
