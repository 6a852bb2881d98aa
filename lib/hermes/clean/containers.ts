import { Client } from '../../backends/docker/client.js';
import { complaintOf } from '../../backends/docker/complaints.js';
import { batches, inspect, list } from '../../backends/docker/inspect.js';
import { remove } from '../../backends/docker/remove.js';
import type { Container } from '../../contract/backend.js';
import { messageOf } from '../../contract/errors.js';
import { isUp, LABEL } from '../../policy/identity.js';
import { NEVER } from '../../util/abort.js';
import { formatDuration } from '../../util/durations.js';
import { parseJson } from '../../util/json.js';

const BATCH = 50;

export const clientOf = (binary: string | undefined): Client =>
  new Client(binary === undefined ? ['docker', 'podman'] : [binary]);
const INSPECT_ATTEMPTS = 5;
/** For a size, the engine walks the container's whole writable layer. */
const INSPECT_MS = 300_000;

interface Details {
  Id: string;
  State?: { Status?: string; StartedAt?: string };
  Mounts?: { Source?: string }[] | null;
  SizeRw?: number;
}

export interface ObservedKey extends Container {
  /** The engine's own word for the state. */
  status: string;
  /** The host paths that it mounts. */
  sources: string[];
}

export interface ContainerRow {
  id: string;
  name: string;
  task: string;
  state: string;
  /** Since it was created, started or stopped, whichever is latest. */
  ageMs: number | null;
  /** Its writable layer. */
  bytes: number | null;
  action: 'keep' | 'remove' | 'removed' | 'failed';
  reason: string;
}

export interface ContainerRules {
  olderThanMs: number;
  running: boolean;
}

/** Leaves out a container only if the engine says that it has gone: a missed one might mount a folder. */
async function detailsOf(client: Client, containers: readonly Container[], flags: string[]): Promise<Details[]> {
  const details: Details[] = [];
  for (let batch of batches(containers, BATCH)) {
    for (let attempt = 1; batch.length > 0; attempt++) {
      const ids = batch.map(({ id }) => id);
      const result = await client.call(['container', 'inspect', ...flags, ...ids], NEVER, { timeoutMs: INSPECT_MS });
      const printed = parseJson(result.stdout);
      if (Array.isArray(printed) && printed.length === ids.length) {
        details.push(...(printed as Details[]));
        break;
      }
      if (attempt === INSPECT_ATTEMPTS) throw client.failed('inspect', complaintOf(result));
      batch = await inspect(client, ids, NEVER);
    }
  }
  return details;
}

/** Every container on the engine, whoever made it. */
export async function observeContainers(client: Client): Promise<ObservedKey[]> {
  const containers = await list(client, {}, NEVER);
  const details = new Map((await detailsOf(client, containers, [])).map((found) => [found.Id, found]));
  return containers.flatMap((container) => {
    const found = details.get(container.id);
    if (!found) return [];
    const changedAt =
      container.changedAt && Math.max(container.changedAt, Date.parse(found.State?.StartedAt ?? '') || 0);
    const sources = (found.Mounts ?? []).flatMap(({ Source }) => Source || []);
    return { ...container, changedAt, status: found.State?.Status ?? container.state, sources };
  });
}

/** The profile that hermes made a container for. Undefined for anyone else's, whatever its name. */
export function hermesProfileOf({ labels }: Container): string | undefined {
  return labels['hermes-agent'] === '1' && !(LABEL.managed in labels) ? labels['hermes-profile'] : undefined;
}

/** A name as hermes writes it in a label. */
export const asHermesLabel = (name: string): string => name.replace(/[^A-Za-z0-9_.-]/gu, '_').slice(0, 63);

function reasonToKeep(container: ObservedKey, ageMs: number | null, rules: ContainerRules): string | undefined {
  // An image that was committed from one of hermes' containers hands the labels on.
  if (!/^hermes-[0-9a-f]{8}$/.test(container.name)) return "it has hermes' labels, but someone else named it";
  if (container.state === 'removing') return 'the engine is removing it';
  if (isUp(container) && !rules.running) return 'it may be in use; --running takes it';
  if (ageMs === null) return "its age can't be told";
  return ageMs < rules.olderThanMs ? 'too recent for --older-than' : undefined;
}

export async function judgeContainers(
  client: Client,
  containers: readonly ObservedKey[],
  rules: ContainerRules,
): Promise<ContainerRow[]> {
  const now = Date.now();
  // A size is only for show, and one broken container can keep the engine from telling any.
  const sized = await detailsOf(client, containers, ['--size']).catch(() => []);
  const sizes = new Map(sized.map(({ Id, SizeRw }) => [Id, SizeRw ?? 0]));
  return containers.map((container) => {
    const { id, name, status, labels, changedAt } = container;
    const ageMs = changedAt === undefined ? null : Math.max(now - changedAt, 0);
    const kept = reasonToKeep(container, ageMs, rules);
    return {
      ...{ id, name, task: labels['hermes-task-id'] ?? '', state: status, ageMs, bytes: sizes.get(id) ?? null },
      action: kept === undefined ? 'remove' : 'keep',
      reason: kept ?? `older than ${formatDuration(rules.olderThanMs)}`,
    };
  });
}

/** Only what was seen running is forced, so the engine spares a container that hermes has started again since. */
export async function removeContainers(
  client: Client,
  rows: readonly ContainerRow[],
  containers: readonly ObservedKey[],
): Promise<void> {
  const up = new Set(containers.filter(isUp).map(({ id }) => id));
  for (const force of [false, true]) {
    const due = rows.filter(({ id, action }) => action === 'remove' && up.has(id) === force);
    for (const batch of batches(due, BATCH)) {
      const left = await remove(client, batch, force, NEVER).catch(
        (error: unknown) => new Map(batch.map(({ id }) => [id, messageOf(error)])),
      );
      for (const row of batch) {
        row.action = left.has(row.id) ? 'failed' : 'removed';
        row.reason = left.get(row.id) ?? row.reason;
      }
    }
  }
}
