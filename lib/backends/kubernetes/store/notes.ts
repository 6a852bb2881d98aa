import type { Note } from '../../../contract/notes.js';
import type { StoreNotes } from '../../../contract/store.js';
import { LABEL } from '../../../policy/identity.js';
import type { Cluster } from '../cluster.js';
import { isNewer, type Lease, ownLabels, ROLE, selectorOf } from '../objects.js';
import { NOTE, noteOf } from './records.js';

/** Apart from the JSON, whose escapes could take it past the size of an annotation. */
const TEXT = 'sandkeeper.text';

function toNote(lease: Lease): Note | 'newer' | undefined {
  if (isNewer(lease)) return 'newer';
  const [{ name }, text = ''] = [noteOf(lease), lease.metadata.annotations?.[TEXT]];
  return typeof name === 'string' ? { name, text } : undefined;
}

/** A Lease for each note, which nobody holds or renews. */
export function clusterNotes(cluster: Cluster, scope: string): StoreNotes {
  const nameOf = (id: string): string => `sandkeeper-${scope}-n-${id}`;
  return {
    async read(id, signal) {
      const lease = await cluster.api.get('leases', nameOf(id), signal);
      return lease && toNote(lease);
    },
    async readAll(signal) {
      const labelSelector = selectorOf({ [LABEL.scope]: scope, [ROLE]: 'note' });
      const leases = await cluster.api.list('leases', { labelSelector }, signal);
      return leases.map(toNote).filter((note) => typeof note === 'object');
    },
    async write(id, { name, text }, signal) {
      const annotations = { [NOTE]: JSON.stringify({ name }), [TEXT]: text };
      const metadata = { name: nameOf(id), labels: ownLabels(scope, 'note'), annotations };
      await cluster.api.put('leases', { metadata }, undefined, signal, cluster.fence.around(scope, id));
    },
    async delete(id, signal) {
      await cluster.api.delete('leases', nameOf(id), {}, signal, cluster.fence.around(scope, id));
    },
  };
}
