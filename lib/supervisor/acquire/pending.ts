// A rollback or a fork makes no container. What was on the snapshot's own disk, or in memory, waits for the key's next.

import type { StoredSnapshot } from '../../contract/snapshots.js';
import type { Entry } from '../../contract/store.js';
import type { Acquisition } from '../settings/acquisition.js';
import type { Held } from '../shared/held.js';
import { Archive } from '../storage/archive.js';

const ADVICE = 'Its next call tries again; reset() gives it up.';

export interface Pending {
  /** The image that the snapshot was taken on, if the handle's has its name and the engine still has it. */
  image(): Promise<string | undefined>;
  /** Before the container's first command. A failure drops the link. */
  applyTo(held: Held): Promise<Held>;
}

/** Called under the key's lock, as all of its methods are. */
export async function pendingFor(
  { context, key, want, warn }: Acquisition,
  entry: Entry,
  signal: AbortSignal,
): Promise<Pending | undefined> {
  const { spec, heritage } = want.config;
  const archive = entry.data && Archive.ifAny(context, key, spec);
  const snapshot = await archive?.stored.pending(archive.id);
  if (!archive || !snapshot) return undefined;

  const explaining = <T>(task: () => Promise<T>): Promise<T> =>
    archive.explaining('restore a snapshot in', task, ADVICE);
  const apply = async ({ container }: Held, pending: StoredSnapshot): Promise<void> => {
    const job = { ...(await archive.job(signal)), snapshot: pending, container };
    for (const warning of await archive.copier.apply(job, signal)) warn(warning);
    // An operator's container goes when the command ends, and must not use up what waits for the host's.
    if (spec.lifetime !== 'persistent' && heritage.leaves('lifetime')) return;
    await archive.stored.dropPending(archive.id);
    await archive.clearLeftovers();
  };
  return {
    image: () =>
      explaining(async () => (snapshot.image === spec.image ? archive.copier.imageOf(snapshot, signal) : undefined)),
    async applyTo(held) {
      await explaining(() => apply(held, snapshot)).catch((error) => {
        held.link.destroy();
        throw error;
      });
      return held;
    },
  };
}
