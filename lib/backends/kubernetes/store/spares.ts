import { SandboxError } from '../../../contract/errors.js';
import type { Spec } from '../../../contract/spec.js';
import type { DataLocation, SpareId, StoreSpares } from '../../../contract/store.js';
import { LABEL } from '../../../policy/identity.js';
import type { Cluster } from '../cluster.js';
import { isNewer, labelOf, ROLE, selectorOf } from '../objects.js';
import type { Presence } from './presence.js';
import { NOTE, noteOf, type Records } from './records.js';
import { CLAIMS, type Volumes } from './volumes.js';

const SPARE = 'spare';

export interface SpareParts {
  cluster: Cluster;
  scope: string;
  presence: Presence;
  records: Records;
  volumes: Volumes;
}

/** A claim for each spare, which a change of labels gives to a key. A taken pod says itself whose it is, so there are no bindings. */
export class ClusterSpares implements StoreSpares {
  readonly #parts: SpareParts;
  /** This supervisor's spares that may have a claim, by creation. */
  readonly #mine = new Set<string>();

  constructor(parts: SpareParts) {
    this.#parts = parts;
  }

  async prepare(spare: SpareId, workspace: Spec['workspace'], signal: AbortSignal): Promise<DataLocation | undefined> {
    const { presence, volumes } = this.#parts;
    // A sweep removes the spares of a maker that has no Lease.
    await presence.announce(signal);
    if (workspace === 'memory') return undefined;
    this.#mine.add(spare.creation);
    const labels = { [LABEL.maker]: spare.maker, [LABEL.creation]: spare.creation };
    return volumes.make(this.#nameOf(spare.creation), SPARE, { labels, note: {} }, signal);
  }

  async list(signal: AbortSignal): Promise<SpareId[]> {
    const { cluster, scope } = this.#parts;
    const query = { labelSelector: `${selectorOf({ [LABEL.scope]: scope })},${LABEL.maker}` };
    const found = await Promise.all([cluster.api.list(CLAIMS, query, signal), cluster.api.list('pods', query, signal)]);
    const makers = new Map(found.flat().map((each) => [labelOf(each, LABEL.creation), labelOf(each, LABEL.maker)]));
    return [...makers].flatMap(([creation, maker]) => (creation && maker ? [{ maker, creation }] : []));
  }

  async giveData({ creation }: SpareId, id: string, signal: AbortSignal): Promise<void> {
    const { cluster, scope, records } = this.#parts;
    const record = records.recent(id);
    const metadata = {
      labels: { [ROLE]: 'data', [LABEL.id]: id, [LABEL.maker]: null, [LABEL.creation]: null },
      annotations: { [NOTE]: JSON.stringify({ key: record && noteOf(record).key }) },
    };
    const fenced = cluster.fence.around(scope, id);
    const claim = await cluster.api.patch(CLAIMS, this.#nameOf(creation), { metadata }, signal, fenced);
    this.#mine.delete(creation);
    if (claim.metadata.deletionTimestamp)
      throw new SandboxError('CREATE_FAILED', "The claim of the pool's spare was being deleted. Try again.");
  }

  /** By version, so that a claim which a key has taken meanwhile is left. */
  async dropData(spare: SpareId, signal: AbortSignal): Promise<void> {
    const { api } = this.#parts.cluster;
    const claim = await api.get(CLAIMS, this.#nameOf(spare.creation), signal);
    if (claim && labelOf(claim, ROLE) === SPARE && !isNewer(claim) && !claim.metadata.deletionTimestamp) {
      const outcome = await api.delete(CLAIMS, claim.metadata.name, claim.metadata, signal);
      if (outcome === 'changed') return this.dropData(spare, signal);
    }
    this.#mine.delete(spare.creation);
  }

  /** At exit. The cluster keeps each claim until its pod has gone. */
  dropAllSync(maker: string, timeoutMs: number): void {
    if (this.#mine.size === 0) return;
    const { cluster, scope } = this.#parts;
    const selector = selectorOf({ [LABEL.scope]: scope, [ROLE]: SPARE, [LABEL.maker]: maker });
    cluster.kubectl.querySync(['delete', CLAIMS, `--selector=${selector}`, '--wait=false'], timeoutMs);
  }

  #nameOf(creation: string): string {
    return `sandkeeper-${this.#parts.scope}-${creation}`;
  }
}
