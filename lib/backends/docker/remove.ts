import type { Container, Labels } from '../../contract/backend.js';
import { isRunningSync, pauseSync, runSync } from '../../host/blocking.js';
import { LABEL } from '../../policy/identity.js';
import { parseJson } from '../../util/json.js';
import { pause } from '../../util/timing.js';
import type { Client } from './client.js';
import { complaintOf } from './complaints.js';
import { containersIn, inspect, labelFilters, linesOf, listArgs } from './inspect.js';

const REMOVE_MS = 60_000;
const POLL_MS = 50;

export function removeArgs(isPodman: boolean, force: boolean): string[] {
  const forcing = isPodman ? ['--force', '--time=0'] : ['--force'];
  // Without --ignore, one missing id keeps Podman from removing the rest.
  return ['rm', '--volumes', ...(isPodman ? ['--ignore'] : []), ...(force ? forcing : [])];
}

/** `attempt` tries once, and gives the engine's complaint for each container that is still there. */
export async function keepRemoving(
  containers: readonly Pick<Container, 'id'>[],
  force: boolean,
  signal: AbortSignal,
  attempt: (ids: string[], timeoutMs: number) => Promise<Map<string, string>>,
): Promise<Map<string, string>> {
  let ids = containers.map(({ id }) => id);
  const timeoutMs = REMOVE_MS + ids.length * 1000;
  const deadline = performance.now() + timeoutMs;
  for (let count = 1; ; count++) {
    const left = await attempt(ids, timeoutMs);
    // Someone else's removal, the container's own included, makes ours fail while theirs is still at work.
    const isUnderWay = [...left.values()].some((complaint) => /already in progress/.test(complaint));
    const isWorthRetrying = (isUnderWay && performance.now() < deadline) || (force && count < 3);
    if (left.size === 0 || !isWorthRetrying) return left;
    ids = [...left.keys()];
    await pause(POLL_MS, signal);
  }
}

export async function remove(
  client: Client,
  containers: readonly Pick<Container, 'id'>[],
  force: boolean,
  signal: AbortSignal,
): Promise<Map<string, string>> {
  if (containers.length === 0) return new Map();
  const args = removeArgs(await client.isPodman(signal), force);
  return keepRemoving(containers, force, signal, async (ids, timeoutMs) => {
    const result = await client.call([...args, ...ids], signal, { timeoutMs });
    const confirmed = new Set(result.exitCode === 0 ? linesOf(result.stdout) : []);
    const unconfirmed = ids.filter((id) => !confirmed.has(id));
    const left = await inspect(client, unconfirmed, signal);
    return new Map(left.map(({ id }) => [id, complaintOf(result)]));
  });
}

/** `creating` has the pids of clients that are creating a container: killed, they could leave one that never starts. */
export function removeSync(
  client: Client,
  creating: ReadonlySet<number>,
  selectors: readonly Labels[],
  timeoutMs: number,
  isStranger: (container: Container) => boolean,
): boolean {
  const deadline = performance.now() + timeoutMs;
  const left = (): number => deadline - performance.now();
  const removeMatches = (): boolean => {
    for (let attempt = 1; left() > 0; attempt++) {
      const listings = selectors.map((labels) => runSync(client.command(listArgs(labels)), left()));
      const listed = [...new Set(listings.flatMap(({ stdout }) => linesOf(stdout)))];
      const found =
        listed.length === 0
          ? []
          : containersIn(runSync(client.command(['container', 'inspect', ...listed]), left()).stdout);
      const ids = found.filter((container) => !isStranger(container)).map(({ id }) => id);
      const allAnswered = found.length === listed.length && listings.every(({ exitCode }) => exitCode === 0);
      if (ids.length === 0 && (allAnswered || attempt > 2)) return allAnswered;
      if (attempt > 1) pauseSync(POLL_MS);
      if (ids.length === 0) continue;
      const result = runSync(client.command([...removeArgs(client.isPodmanSync(left()), true), ...ids]), left());
      if (result.exitCode === 0 && allAnswered) return true;
      if (attempt > 3 && !/already in progress/.test(result.stderr)) return false;
    }
    return selectors.length === 0;
  };
  const isCreating = (): boolean => [...creating].some(isRunningSync);
  try {
    // What exists goes first, in case a create takes all the time there is.
    if (isCreating()) removeMatches();
    while (isCreating() && left() > POLL_MS) pauseSync(POLL_MS / 5);
    return removeMatches();
  } catch {
    return false;
  }
}

/** An image's volumes outlive a container that was removed by hand without -v. On Podman we make none. */
export async function removeLeftoverVolumes(
  client: Client,
  labels: Labels,
  dryRun: boolean,
  signal: AbortSignal,
): Promise<{ id: string; what: string }[]> {
  if (await client.isPodman(signal)) return [];
  const format = `--format=["{{.Name}}","{{.Label "${LABEL.id}"}}"]`;
  const listing = await client.query(
    ['volume', 'ls', '--filter=dangling=true', ...labelFilters(labels), format],
    signal,
  );
  const volumes = linesOf(listing).flatMap((line) => {
    const row = parseJson(line);
    return Array.isArray(row) ? [{ name: String(row[0]), id: String(row[1]) }] : [];
  });
  const names = volumes.map(({ name }) => name);
  // The engine refuses to remove a volume that has come into use since.
  const removed =
    dryRun || names.length === 0 ? names : linesOf((await client.call(['volume', 'rm', ...names], signal)).stdout);
  return volumes.filter(({ name }) => removed.includes(name)).map(({ id, name }) => ({ id, what: `volume ${name}` }));
}
