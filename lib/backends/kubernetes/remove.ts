import type { Container, Labels } from '../../contract/backend.js';
import { pauseSync } from '../../host/blocking.js';
import { hasLabels, LABEL } from '../../policy/identity.js';
import { withSignals } from '../../util/abort.js';
import { formatDuration } from '../../util/durations.js';
import type { Cluster, Creating } from './cluster.js';
import { isRefusal } from './connection/request.js';
import { DISPOSABLE, GATE } from './manifests.js';
import { labelOf, type Pod, selectorOf } from './objects.js';
import { stateOf, toContainer } from './pods.js';

const REMOVE_MS = 60_000;
const POLL_MS = 200;
/** Far longer than the few calls that a live creator makes before it opens the gate. */
const GATED_MS = 300_000;

type Doomed = Pick<Container, 'id' | 'name' | 'labels'>;

/** The pod if it is on its way out, the reason if it stays, and undefined if it is gone. */
async function beginRemoval(
  { api, fence }: Cluster,
  { id, name, labels }: Doomed,
  force: boolean,
  signal: AbortSignal,
): Promise<Pod | string | undefined> {
  try {
    const pod = force ? undefined : await api.get('pods', name, signal);
    if (!force && pod?.metadata.uid !== id) return undefined;
    if (pod && stateOf(pod) === 'running') return 'its pod is running';
    // One that has ended can't start again; one that is pending can.
    const mayStart = pod && stateOf(pod) === 'created';
    const answer = await api.delete(
      'pods',
      name,
      mayStart ? pod.metadata : { uid: id },
      signal,
      fence.aroundPod(labels),
    );
    if (answer === 'changed' && mayStart) return 'its pod is starting';
    if (typeof answer === 'string') return undefined;
    // The kubelet would finish a pull first. No command has run in a pending pod, so there is no end to wait for.
    if (answer.status?.phase === 'Pending')
      await api.delete('pods', name, { uid: id }, signal, { gracePeriodSeconds: 0 });
    return answer;
  } catch (error) {
    if (isRefusal(error, 'Forbidden')) return error.complaint;
    throw error;
  }
}

export async function remove(
  cluster: Cluster,
  containers: readonly Doomed[],
  force: boolean,
  signal: AbortSignal,
): Promise<Map<string, string>> {
  const begun = await withSignals([signal], (all) =>
    Promise.all(containers.map((container) => beginRemoval(cluster, container, force, all))),
  );
  const deadline = performance.now() + REMOVE_MS;
  const failures = new Map<string, string>();
  for (const [index, { id, name }] of containers.entries()) {
    let left = begun[index];
    while (typeof left === 'object' && performance.now() < deadline)
      left = await cluster.api.watch('pods', left, () => false, signal);
    if (typeof left === 'string') failures.set(id, left);
    else if (left && (await cluster.api.get('pods', name, signal))?.metadata.uid === id)
      failures.set(id, `its pod is still terminating after ${formatDuration(REMOVE_MS)}; its node may be down`);
  }
  return failures;
}

/** A deletion that the API server has accepted goes ahead without us, so waiting for the end gets only half of the time. */
export function removeSync(
  { api, kubectl }: Cluster,
  creating: Creating,
  selectors: readonly Labels[],
  timeoutMs: number,
): boolean {
  const deadline = performance.now() + timeoutMs;
  const left = (): number => deadline - performance.now();
  // A request that is still on its way, or in a kubectl's input, would make its pod after we have looked.
  for (const [cancel, labels] of creating) {
    if (selectors.some((selector) => hasLabels(labels, selector))) cancel();
  }
  /** How many pods matched; undefined if the cluster did not say. */
  const deleteMatches = (labels: Labels, withinMs: number): number | undefined => {
    const answer = kubectl.deleteSync(api.address('pods', '', { labelSelector: selectorOf(labels) }), withinMs);
    return answer === undefined ? undefined : (JSON.parse(answer).items?.length ?? 0);
  };
  try {
    const counts = selectors.map((labels) => deleteMatches(labels, left()));
    const spare = (): number => left() - timeoutMs / 2;
    for (const labels of selectors.filter((_, index) => counts[index])) {
      while (spare() > POLL_MS && deleteMatches(labels, spare())) pauseSync(POLL_MS);
    }
    return !counts.includes(undefined);
  } catch {
    return false;
  }
}

/** Kubernetes has no `--rm`, so a pod that has ended by itself is still there, with its Secret and its NetworkPolicy. */
export async function removeLeftovers(
  cluster: Cluster,
  labels: Labels,
  dryRun: boolean,
  signal: AbortSignal,
): Promise<{ id: string; what: string }[]> {
  const pods = await cluster.api.list('pods', { labelSelector: selectorOf({ ...labels, [DISPOSABLE]: '1' }) }, signal);
  if (pods.length === 0) return [];
  const now = await cluster.clock.now(signal);
  const isStranded = ({ spec, metadata }: Pod): boolean =>
    spec.schedulingGates?.some(({ name }) => name === GATE) === true &&
    now - Date.parse(metadata.creationTimestamp) > GATED_MS;
  const leftovers = pods.filter((pod) => stateOf(pod) === 'stopped' || isStranded(pod));
  const doomed = dryRun ? [] : leftovers.map((pod) => toContainer(pod, now));
  const failures = await remove(cluster, doomed, false, signal);
  return leftovers
    .filter(({ metadata }) => !failures.has(metadata.uid))
    .map((pod) => ({ id: labelOf(pod, LABEL.id) ?? '', what: `pod ${pod.metadata.name}` }));
}
