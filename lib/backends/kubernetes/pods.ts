import type { Container, Labels } from '../../contract/backend.js';
import { isRecord } from '../../options/schema.js';
import { hasLabels, LABEL } from '../../policy/identity.js';
import type { Cluster } from './cluster.js';
import { ALL_LABELS, CONTAINER } from './manifests.js';
import {
  type ContainerState,
  type ContainerStatus,
  fittingLabels,
  type Pod,
  type PodContainer,
  selectorOf,
} from './objects.js';

export const POD = Symbol('pod');

/** With the pod as it was seen, so that `resize` need not ask again. */
export type ClusterContainer = Container & { [POD]?: Pod };

export const sandboxOf = (pod: Pod): PodContainer | undefined =>
  pod.spec.containers?.find(({ name }) => name === CONTAINER);

export const statusOf = (pod: Pod): ContainerStatus | undefined =>
  pod.status?.containerStatuses?.find(({ name }) => name === CONTAINER);

/** While the sandbox waits for an init container that is stuck or has failed, that one's state says why. */
export function containerStateOf(pod: Pod): ContainerState {
  const own = statusOf(pod)?.state ?? {};
  const before = own.waiting ? (pod.status?.initContainerStatuses ?? []) : [];
  return before.find(({ state }) => state?.waiting || state?.terminated?.exitCode)?.state ?? own;
}

export function stateOf(pod: Pod): Container['state'] {
  const { running, terminated } = containerStateOf(pod);
  const phase = pod.status?.phase;
  if (pod.metadata.deletionTimestamp) return 'removing';
  if (terminated || phase === 'Succeeded' || phase === 'Failed') return 'stopped';
  // A node that has gone silent may still be running it.
  return running || phase === 'Unknown' ? 'running' : 'created';
}

export function labelsOf({ metadata }: Pod): Labels {
  try {
    const labels: unknown = JSON.parse(metadata.annotations?.[ALL_LABELS] ?? '');
    if (isRecord(labels) && Object.values(labels).every((value) => typeof value === 'string')) return labels as Labels;
  } catch {}
  return metadata.labels ?? {};
}

/** `clusterNow` turns the cluster's times into this machine's, which is what callers compare them with. */
export function toContainer(pod: Pod, clusterNow: number): ClusterContainer {
  const { uid, name, creationTimestamp } = pod.metadata;
  const { terminated } = containerStateOf(pod);
  const finishedAt = Date.parse(terminated?.finishedAt ?? '') || 0;
  const ageMs = Math.max(clusterNow - Math.max(Date.parse(creationTimestamp), finishedAt), 0);
  const container = {
    id: uid,
    name,
    state: stateOf(pod),
    labels: labelsOf(pod),
    changedAt: Date.now() - ageMs,
    // An older release made a NetworkPolicy, and never looked whether the cluster enforces it.
    ...(!(LABEL.network in labelsOf(pod)) && { mayBeOpen: true }),
    [POD]: pod,
  };
  return terminated?.reason === 'OOMKilled' ? { ...container, ranOutOfMemory: true } : container;
}

export async function list({ api, clock }: Cluster, labels: Labels, signal: AbortSignal): Promise<Container[]> {
  const pods = await api.list('pods', { labelSelector: selectorOf(fittingLabels(labels)) }, signal);
  const matching = pods.filter((pod) => hasLabels(labelsOf(pod), labels));
  const now = matching.length > 0 ? await clock.now(signal) : 0;
  return matching.map((pod) => toContainer(pod, now));
}

export async function findByAlias(cluster: Cluster, name: string, signal: AbortSignal): Promise<Container | undefined> {
  return (await list(cluster, { [LABEL.alias]: name }, signal))[0];
}

export async function find(cluster: Cluster, name: string, signal: AbortSignal): Promise<Container | undefined> {
  const pod = await cluster.api.get('pods', name, signal);
  return pod ? toContainer(pod, await cluster.clock.now(signal)) : findByAlias(cluster, name, signal);
}
