import { randomBytes } from 'node:crypto';
import type { Labels } from '../../../contract/backend.js';
import { SandboxError } from '../../../contract/errors.js';
import type {
  DataLocation,
  Entry,
  ReplacedStorage,
  SnapshotMark,
  TrashItem,
  TrashRequest,
} from '../../../contract/store.js';
import { KNOWN_FORMATS } from '../../../policy/format.js';
import { LABEL } from '../../../policy/identity.js';
import { type Origin, readMark, readOrigin } from '../../../policy/record.js';
import { parseJson } from '../../../util/json.js';
import type { Cluster } from '../cluster.js';
import { type CallOptions, isAbsence, isRefusal } from '../connection/request.js';
import { isNewer, labelOf, type Objects, ownLabels, ROLE, selectorOf } from '../objects.js';
import { ageOf, NOTE, noteOf } from './records.js';

export const CLAIMS = 'persistentvolumeclaims';
const TRASHED_AT = 'sandkeeper.trashed-at';
const TRASHED_BY = 'sandkeeper.trashed-by';
/** Counts a key's renewals, since two claims may be made in one second. */
const GENERATION = 'sandkeeper.generation';
const MARK = 'sandkeeper.album';

export type Volume = Objects[typeof CLAIMS];

function markOf({ metadata }: Volume): { mark?: SnapshotMark } {
  const mark = readMark(parseJson(metadata.annotations?.[MARK] ?? ''));
  return mark ? { mark } : {};
}

const annotationOf = (mark: SnapshotMark | undefined): object => ({ [MARK]: mark ? JSON.stringify(mark) : null });

const locationOf = (volume: Volume): DataLocation => ({
  ...{ token: volume.metadata.uid, source: volume.metadata.name },
  ...markOf(volume),
});
const trashLabels = (now: number, reason: TrashRequest['reason']): Labels => ({
  [ROLE]: 'trash',
  [TRASHED_AT]: String(now),
  [TRASHED_BY]: reason,
});
const generationOf = ({ metadata }: Volume): number => Number(metadata.annotations?.[GENERATION] ?? 0);
const trashedAt = (volume: Volume): number => Number(labelOf(volume, TRASHED_AT) || Number.NaN);

/** Disk data: a PersistentVolumeClaim for each key. A claim can't be renamed, so a label says whether it is in the trash. */
export class Volumes {
  readonly #cluster: Cluster;
  readonly #scope: string;
  /** The uids of claims, by key, that were made under a lock which is still held: no command can have written to them. */
  readonly #unused = new Map<string, string>();

  constructor(cluster: Cluster, scope: string) {
    this.#cluster = cluster;
    this.#scope = scope;
  }

  /** Oldest first, so that all agree on one if a key should ever have two. */
  async list(role: 'data' | 'trash', id: string | undefined, signal: AbortSignal): Promise<Volume[]> {
    const labelSelector = selectorOf({ [LABEL.scope]: this.#scope, [ROLE]: role, ...(id && { [LABEL.id]: id }) });
    const claims = await this.#cluster.api.list(CLAIMS, { labelSelector }, signal);
    return claims
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .sort(
        (a, b) =>
          generationOf(a) - generationOf(b) || a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp),
      );
  }

  describe(volume: Volume | undefined): Entry['data'] {
    return volume && { ...locationOf(volume), empty: this.#isEmpty(volume) };
  }

  /** `origin` is for the day that the claim is in the trash, and the key has no record. */
  async prepare(id: string, origin: { key: unknown }, signal: AbortSignal): Promise<DataLocation> {
    const [existing] = await this.list('data', id, signal);
    return existing ? locationOf(existing) : this.#makeFor(id, origin, {}, signal);
  }

  async mark(id: string, mark: SnapshotMark | undefined, signal: AbortSignal): Promise<void> {
    const [volume] = await this.list('data', id, signal);
    const patch = { metadata: { annotations: annotationOf(mark) } };
    if (volume) await this.#cluster.api.patch(CLAIMS, volume.metadata.name, patch, signal, this.#fenced(id));
  }

  /** The new claim comes first. The old one is the key's until it makes way, so this can be repeated. */
  async renew(
    id: string,
    origin: Origin,
    mark: SnapshotMark,
    replaced: ReplacedStorage,
    signal: AbortSignal,
  ): Promise<void> {
    const { api, clock } = this.#cluster;
    const [old, ...unfinished] = await this.list('data', id, signal);
    const discard = ({ metadata }: Volume): Promise<unknown> =>
      api.delete(CLAIMS, metadata.name, { uid: metadata.uid }, signal, this.#fenced(id));
    for (const volume of unfinished) await discard(volume);
    const generation = String(old ? generationOf(old) + 1 : 0);
    await this.#makeFor(id, { key: origin.key }, { ...annotationOf(mark), [GENERATION]: generation }, signal);
    if (!old) return;
    if (replaced === 'delete') return void (await discard(old));
    const labels = trashLabels(await clock.now(signal), 'rollback');
    const annotations = { [NOTE]: JSON.stringify(origin), ...annotationOf(replaced.mark) };
    await api.patch(CLAIMS, old.metadata.name, { metadata: { labels, annotations } }, signal, this.#fenced(id));
  }

  async #makeFor(id: string, note: object, annotations: object, signal: AbortSignal): Promise<DataLocation> {
    const name = `sandkeeper-${id}-${randomBytes(6).toString('hex')}`;
    const made = await this.make(
      name,
      'data',
      { labels: { [LABEL.id]: id }, note, annotations },
      signal,
      this.#fenced(id),
    );
    this.#unused.set(id, made.token);
    return made;
  }

  async make(
    name: string,
    role: string,
    { labels, note, annotations }: { labels: Labels; note: object; annotations?: object },
    signal: AbortSignal,
    options?: CallOptions,
  ): Promise<DataLocation> {
    const { storageClassName, storageMb } = this.#cluster.settings;
    const draft = {
      metadata: {
        name,
        labels: { ...ownLabels(this.#scope, role), ...labels },
        annotations: { [NOTE]: JSON.stringify(note), ...annotations },
      },
      spec: {
        accessModes: ['ReadWriteOnce'],
        storageClassName,
        resources: { requests: { storage: `${storageMb}Mi` } },
      },
    };
    try {
      return locationOf(await this.#cluster.api.create(CLAIMS, draft, signal, options));
    } catch (error) {
      if (!isRefusal(error, 'Forbidden', 'Invalid')) throw error;
      throw new SandboxError(
        'CREATE_FAILED',
        `The cluster refused the sandbox's disk: ${error.complaint}. Check storageClassName and storageMb against the namespace's Role and quota.`,
      );
    }
  }

  onUnlock(id: string): void {
    this.#unused.delete(id);
  }

  async deleteIfEmpty(id: string, signal: AbortSignal): Promise<boolean> {
    const volumes = await this.list('data', id, signal);
    if (!volumes.every((volume) => this.#isEmpty(volume))) return false;
    for (const { metadata } of volumes)
      await this.#cluster.api.delete(CLAIMS, metadata.name, { uid: metadata.uid }, signal, this.#fenced(id));
    return true;
  }

  async trash(id: string, origin: Origin, { reason, bare }: TrashRequest, signal: AbortSignal): Promise<boolean> {
    const { api, clock } = this.#cluster;
    const labels = trashLabels(await clock.now(signal), reason);
    const volumes = await api.list(CLAIMS, { labelSelector: this.#dataSelector([id]) }, signal);
    for (const { metadata } of volumes) {
      const note = {
        ...origin,
        key: origin.key ?? noteOf({ metadata }).key,
        bareAt: bare ? labels[TRASHED_AT] : undefined,
      };
      const patch = { metadata: { labels, annotations: { [NOTE]: JSON.stringify(note) } } };
      await api.patch(CLAIMS, metadata.name, patch, signal, this.#fenced(id)).catch((error) => {
        if (!isAbsence(error, metadata.name)) throw error;
      });
    }
    return volumes.length > 0;
  }

  trashSync(ids: readonly string[], timeoutMs: number): void {
    if (ids.length === 0) return;
    const { kubectl, clock } = this.#cluster;
    const labels = Object.entries(trashLabels(clock.estimate, 'reset')).map((pair) => pair.join('='));
    kubectl.querySync(['label', CLAIMS, `--selector=${this.#dataSelector(ids)}`, '--overwrite', ...labels], timeoutMs);
  }

  async listTrash(signal: AbortSignal): Promise<TrashItem[]> {
    const volumes = await this.list('trash', undefined, signal);
    const now = volumes.length > 0 ? await this.#cluster.clock.now(signal) : 0;
    return volumes
      .sort((a, b) => trashedAt(b) - trashedAt(a) || 0)
      .map((volume) => {
        const note = noteOf(volume);
        return {
          id: labelOf(volume, LABEL.id) ?? '',
          ...readOrigin({ ...note, reason: labelOf(volume, TRASHED_BY) }),
          location: volume.metadata.name,
          ageMs: isNewer(volume) ? undefined : ageOf(trashedAt(volume), now),
          empty: this.#isEmpty(volume),
          ...markOf(volume),
          // The note may be that of an earlier stay in the trash.
          bare: Number(note.bareAt) === trashedAt(volume) && !markOf(volume).mark?.hasWork,
        };
      });
  }

  async restore({ id, location }: TrashItem, signal: AbortSignal): Promise<void> {
    const patch = { metadata: { labels: { [ROLE]: 'data', [TRASHED_AT]: null, [TRASHED_BY]: null } } };
    const { metadata } = await this.#cluster.api.patch(CLAIMS, location, patch, signal, this.#fenced(id));
    if (metadata.deletionTimestamp)
      throw new SandboxError('FILE_ERROR', `The claim ${location} is being deleted, and can't be restored any more.`);
  }

  /** Never one that has been restored since it was listed, whether or not it is back in the trash. */
  async deleteTrash(item: TrashItem, signal: AbortSignal): Promise<void> {
    const { api, clock } = this.#cluster;
    const { id, location, ageMs = Infinity } = item;
    const volume = (await this.list('trash', id, signal)).find(({ metadata }) => metadata.name === location);
    if (!volume || (ageOf(trashedAt(volume), await clock.now(signal)) ?? -1) < ageMs) return;
    if ((await api.delete(CLAIMS, location, volume.metadata, signal)) === 'changed')
      await this.deleteTrash(item, signal);
  }

  /** Nothing but a pod can look inside a claim, so one that may have been used counts as holding data. */
  #isEmpty(volume: Volume): boolean {
    const isUnused = this.#unused.get(labelOf(volume, LABEL.id) ?? '') === volume.metadata.uid;
    return !isNewer(volume) && !markOf(volume).mark && (isUnused || !volume.spec.volumeName);
  }

  #fenced(id: string): CallOptions {
    return this.#cluster.fence.around(this.#scope, id);
  }

  #dataSelector(ids: readonly string[]): string {
    const ours = selectorOf({ [LABEL.scope]: this.#scope, [ROLE]: 'data' });
    return `${ours},${LABEL.format} in (${KNOWN_FORMATS.join(',')}),${LABEL.id} in (${ids.join(',')})`;
  }
}
