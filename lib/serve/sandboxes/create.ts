import { HttpError } from '../http/failure.js';
import { MAX_SNAPSHOTS } from '../limits.js';
import { type Draft, type Entry, inSeconds, isAlive, secretsOf, withSecrets } from './entry.js';
import type { Fleet } from './fleet.js';
import { kill } from './lifecycle.js';
import { withSnapshot } from './restart.js';
import type { Tenant } from './tenant.js';

/** A start that its server has not vouched for in this time is undone. */
const STARTING_SECONDS = 60;

export interface Making {
  /** Gives the new key its files. */
  fill?(key: string): Promise<unknown>;
  /** A second request with it gets the first one's sandbox. */
  idempotencyKey?: string | undefined;
}

function reserve({ ledger, coming, maxSandboxes }: Fleet, id: string, isSnapshot: boolean): void {
  const written = ledger.seen
    .filter(({ state }) => state !== 'ending')
    .map((it) => [it.id, Boolean(it.snapshot)] as const);
  const others = [...new Map([...written, ...coming])].filter(([other, kind]) => other !== id && kind === isSnapshot);
  if (isSnapshot && others.length >= MAX_SNAPSHOTS)
    throw new HttpError(429, `The server keeps ${MAX_SNAPSHOTS} snapshots. Delete one.`);
  if (!isSnapshot && others.length >= maxSandboxes)
    throw new HttpError(
      429,
      `The server has ${maxSandboxes} sandboxes, paused ones included. Kill one, or raise --max-sandboxes.`,
    );
  coming.set(id, isSnapshot);
}

/** Makes a sandbox or a snapshot. Its entry comes first, so that nothing is left if the server dies meanwhile. */
export async function create(fleet: Fleet, { secrets, ...draft }: Draft, making: Making = {}): Promise<Entry> {
  const { ledger, keys } = fleet;
  const id = keys.sandboxId(making.idempotencyKey);
  const times = { startedAt: Date.now(), endAt: inSeconds(STARTING_SECONDS) };
  const starting = withSecrets({ ...draft, ...times, format: 1, id, version: 0, state: 'starting' }, secrets, keys);
  const { box } = fleet.templates.setUp(starting, secrets);
  reserve(fleet, id, Boolean(draft.snapshot));
  let earlier: Entry | undefined;
  const claim = (entry: Entry | undefined): Entry => {
    earlier = entry;
    return entry ?? starting;
  };
  await ledger.change(id, claim).finally(() => fleet.coming.delete(id));
  if (earlier && isAlive(earlier)) return earlier;
  if (earlier) throw new HttpError(409, 'The sandbox of that idempotency key is being made or removed. Try again.');

  const advance = (fields: Partial<Entry>): Promise<Entry | undefined> =>
    ledger.change(id, (entry) => (entry?.state === 'starting' ? { ...entry, ...fields } : entry));
  const vouch = (): unknown => advance({ endAt: inSeconds(STARTING_SECONDS) }).catch(() => {});
  const vouching = setInterval(vouch, (STARTING_SECONDS * 1000) / 4).unref();
  const leave = fleet.tenantOf(starting).enter();
  try {
    await making.fill?.(box.key);
    if (!draft.snapshot) await box.prewarm();
    const state = draft.snapshot ? 'kept' : 'running';
    const made = await advance({ state, endAt: inSeconds(draft.timeoutSeconds) });
    if (made?.state !== state) throw new HttpError(503, 'The sandbox was removed while it started. Try again.');
    return made;
  } catch (error) {
    // What is left goes when the entry is due.
    await kill(fleet, id, () => true).catch(() => {});
    throw error;
  } finally {
    clearInterval(vouching);
    leave();
  }
}

/** A copy has all that its source was given. */
export function draftLike({ keys }: Fleet, entry: Entry): Draft {
  return { ...entry, secrets: secretsOf(entry, keys) };
}

/** All start from one instant, and each fails alone. */
export function fork(fleet: Fleet, source: Tenant, count: number, timeoutSeconds: number) {
  const [draft, { box }] = [{ ...draftLike(fleet, source.entry), timeoutSeconds }, source];
  return withSnapshot(box, (from) => {
    const fill = (key: string): Promise<unknown> => box.fork(key, { from });
    return Promise.allSettled(Array.from({ length: count }, () => create(fleet, draft, { fill })));
  });
}
