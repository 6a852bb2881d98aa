import { HttpError, notRunning } from '../http/failure.js';
import {
  type Entry,
  inSeconds,
  isAlive,
  isDue,
  keyOf,
  pausesWhenDue,
  type Secrets,
  secretsOf,
  withSecrets,
} from './entry.js';
import type { Fleet } from './fleet.js';
import { takeDown } from './restart.js';
import type { Tenant } from './tenant.js';

export function alive(id: string, entry: Entry | undefined): Entry {
  if (entry && isAlive(entry)) return entry;
  throw new HttpError(404, `The sandbox ${id.slice(0, 64)} was not found. It was killed, or has timed out.`);
}

export function running(id: string, entry: Entry | undefined): Entry {
  const found = alive(id, entry);
  if (found.state === 'running') return found;
  throw new HttpError(409, `The sandbox ${id} is paused. Connect to it to resume it.`);
}

/** As it is once a timeout that pauses it has had its effect. */
export async function lookUp(fleet: Fleet, id: string): Promise<Entry | undefined> {
  const entry = await fleet.ledger.read(id);
  if (!entry || !isDue(entry) || !pausesWhenDue(entry)) return entry;
  await fleet.settle(id);
  return fleet.ledger.read(id);
}

/** For a request to the sandbox itself, which resumes one that has asked for that. */
export async function admit(fleet: Fleet, id: string, mayResume = true): Promise<Tenant> {
  const entry = await lookUp(fleet, id);
  if (!entry || !isAlive(entry)) throw notRunning(id);
  if (entry.state === 'running') return fleet.tenantOf(entry);
  if (!entry.autoResume || !mayResume) throw notRunning(id);
  return fleet.tenantOf(await resume(fleet, id, entry.timeoutSeconds));
}

/** False if there is no such entry, or it does not pass. */
export async function kill(fleet: Fleet, id: string, passes: (entry: Entry) => boolean): Promise<boolean> {
  let hasPassed = false;
  await fleet.ledger.change(id, (entry) => {
    hasPassed = entry !== undefined && passes(entry);
    return entry && hasPassed ? { ...entry, state: 'ending' } : entry;
  });
  // One that was under way may have looked before the change.
  if (hasPassed) await fleet.settle(id).then(() => fleet.settle(id));
  return hasPassed;
}

export async function settle(fleet: Fleet, id: string): Promise<void> {
  const seen = await fleet.ledger.read(id);
  if (!seen || !isDue(seen)) return;
  if (pausesWhenDue(seen)) return void (await pause(fleet, id, seen.keepsProcesses, isDue));
  const ends = (it: Entry): boolean => it.state !== 'ending' && isDue(it) && !pausesWhenDue(it);
  const entry =
    seen.state === 'ending'
      ? seen
      : await fleet.ledger.change(id, (it) => (it && ends(it) ? { ...it, state: 'ending' } : it));
  if (entry?.state === 'ending') await fleet.erase(id);
}

/** False if it does not run, or does not pass. The entry changes first: a sandbox must never be frozen and said to run. */
export async function pause(
  fleet: Fleet,
  id: string,
  keepsProcesses: boolean,
  passes: (entry: Entry) => boolean = () => true,
): Promise<boolean> {
  let before: Entry | undefined;
  await fleet.ledger.change(id, (entry) => {
    before = entry?.state === 'running' && passes(entry) ? entry : undefined;
    return before ? { ...before, state: 'paused', endAt: Date.now() } : entry;
  });
  if (!before) return false;
  const { endAt } = before;
  let failure: unknown;
  await fleet.ledger.change(id, async (entry) => {
    if (entry?.state !== 'paused') return entry;
    try {
      const { box } = fleet.tenantOf(entry);
      await (keepsProcesses ? box.freeze() : takeDown(fleet.supervisor, box));
      await box.release();
      return entry;
    } catch (error) {
      failure = error;
      // One whose time is up stays paused, if only in name.
      if (endAt <= Date.now()) return entry;
      await (async () => fleet.tenantOf(entry).box.thaw())().catch(() => {});
      return { ...entry, state: 'running', endAt };
    }
  });
  if (failure) throw failure;
  return true;
}

/** The timeout of one that runs only ever grows. */
export async function resume(fleet: Fleet, id: string, timeoutSeconds: number, keepsProcesses = true): Promise<Entry> {
  const resumed = await fleet.ledger.change(id, async (found) => {
    const entry = alive(id, found);
    const { box } = fleet.tenantOf(entry);
    if (entry.state === 'running') return { ...entry, endAt: Math.max(entry.endAt, inSeconds(timeoutSeconds)) };
    if (!keepsProcesses) await takeDown(fleet.supervisor, box);
    await box.thaw();
    return { ...entry, state: 'running', endAt: inSeconds(timeoutSeconds) };
  });
  return resumed as Entry;
}

/** Rules change in the running container. Any other change needs a new one. */
export async function changeNetwork(
  fleet: Fleet,
  id: string,
  egress: Entry['egress'],
  headersByHost: Secrets['headersByHost'],
): Promise<void> {
  const { ledger, keys, templates, supervisor } = fleet;
  const changed = (found: Entry | undefined): Entry => {
    const entry = running(id, found);
    return withSecrets({ ...entry, egress }, { ...secretsOf(entry, keys), headersByHost }, keys);
  };
  const tenant = fleet.tenantOf(running(id, await lookUp(fleet, id)));
  const wanted = changed(tenant.entry);
  const { networkKind } = templates.setUp(wanted, secretsOf(wanted, keys));
  const write = async () => fleet.tenantOf((await ledger.change(id, changed)) as Entry).box;
  const leave = tenant.enter();
  try {
    if (networkKind === tenant.networkKind) await write();
    else await tenant.box.prewarm().then(() => takeDown(supervisor, supervisor.attach(keyOf(id)), write));
    await tenant.box.prewarm();
  } finally {
    leave();
  }
}
