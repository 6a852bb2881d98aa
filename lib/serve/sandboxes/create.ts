import { randomBytes } from 'node:crypto';
import { HttpError } from '../http/failure.js';
import { sha256 } from '../keys.js';
import { MAX_SNAPSHOTS } from '../limits.js';
import { type Draft, type Entry, inSeconds, isAlive, secretsOf, withSecrets } from './entry.js';
import type { Fleet } from './fleet.js';
import { kill } from './lifecycle.js';
import { withSnapshot } from './restart.js';
import type { Tenant } from './tenant.js';

/** A start that its server has not vouched for in this time is undone. */
const STARTING_SECONDS = 60;

/** Gives the new key its files. */
type Fill = (key: string) => Promise<unknown>;

function reserve({ ledger, coming, maxSandboxes }: Fleet, id: string, isSnapshot: boolean): void {
  const written = ledger.seen
    .filter(({ state }) => state !== 'ending')
    .map((it) => [it.id, Boolean(it.snapshot)] as const);
  const others = [...new Map([...written, ...coming])].filter(([, kind]) => kind === isSnapshot);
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
export async function create(fleet: Fleet, { secrets, ...draft }: Draft, fill?: Fill): Promise<Entry> {
  const { ledger, keys } = fleet;
  // Its tokens derive from its id, which is also the only key to its public ports. So no id is guessed, or used twice.
  const id = randomBytes(12).toString('hex');
  const times = { startedAt: Date.now(), endAt: inSeconds(STARTING_SECONDS) };
  const starting = withSecrets({ ...draft, ...times, format: 1, id, version: 0, state: 'starting' }, secrets, keys);
  const { box } = fleet.templates.setUp(starting, secrets);
  reserve(fleet, id, Boolean(draft.snapshot));
  await ledger.change(id, () => starting).finally(() => fleet.coming.delete(id));

  const advance = (fields: Partial<Entry>): Promise<Entry | undefined> =>
    ledger.change(id, (entry) => (entry?.state === 'starting' ? { ...entry, ...fields } : entry));
  const vouch = (): unknown => advance({ endAt: inSeconds(STARTING_SECONDS) }).catch(() => {});
  const vouching = setInterval(vouch, (STARTING_SECONDS * 1000) / 4).unref();
  const leave = fleet.tenantOf(starting).enter();
  try {
    await fill?.(box.key);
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

/** Requests with one idempotency key take turns, on any server, and get the same sandbox for as long as it lives. */
export async function createOnce(
  { supervisor, ledger }: Fleet,
  idempotencyKey: string,
  make: (requestDigest: string) => Promise<Entry>,
): Promise<Entry> {
  const digest = sha256(idempotencyKey).toString('hex');
  let made: Entry | undefined;
  // This note is only locked, and never written.
  await supervisor.notes.update(`e2b-request-${digest}`, async (text) => {
    made = (await ledger.readAll()).find((it) => it.requestDigest === digest && isAlive(it)) ?? (await make(digest));
    return text;
  });
  return made as Entry;
}

/** A copy has all that its source was given. */
export function draftLike({ keys }: Fleet, entry: Entry): Draft {
  return { ...entry, requestDigest: undefined, secrets: secretsOf(entry, keys) };
}

/** All start from one instant, and each fails alone. */
export function fork(fleet: Fleet, source: Tenant, count: number, timeoutSeconds: number) {
  const [draft, { box }] = [{ ...draftLike(fleet, source.entry), timeoutSeconds }, source];
  return withSnapshot(box, (from) => {
    const fill = (key: string): Promise<unknown> => box.fork(key, { from });
    return Promise.allSettled(Array.from({ length: count }, () => create(fleet, draft, fill)));
  });
}
