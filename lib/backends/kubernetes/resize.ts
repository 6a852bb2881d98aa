import type { Container, ResizableLimits, ResizeOutcome } from '../../contract/backend.js';
import { headroomFor } from '../../link/headroom.js';
import { settingsInUse } from '../../policy/guesses.js';
import { enforcedOn, namesIn, pickLimits } from '../../policy/limits.js';
import type { Cluster } from './cluster.js';
import { ClusterFailure, isRefusal } from './connection/request.js';
import { CONTAINER } from './manifests.js';
import type { Pod, Resources } from './objects.js';
import { type ClusterContainer, POD, sandboxOf, statusOf } from './pods.js';
import { cpusIn, mebibytes, mebibytesIn, millicores } from './quantities.js';

type Sizes = Pick<ResizableLimits, 'cpus' | 'memoryMb'>;

const RESOURCE = { cpus: 'cpu', memoryMb: 'memory' } as const;
/** Each lasts a few seconds. */
const MOST_WATCHES = 3;

const sizesIn = (amounts: Resources['limits']): Sizes => ({
  cpus: cpusIn(amounts?.cpu),
  memoryMb: mebibytesIn(amounts?.memory),
});

const askedOf = (pod: Pod): Sizes => sizesIn(sandboxOf(pod)?.resources?.limits);
/** A cluster that can't resize does not tell the two apart. */
const givenTo = (pod: Pod): Sizes => sizesIn((statusOf(pod)?.resources ?? sandboxOf(pod)?.resources)?.limits);

const has = (sizes: Partial<ResizableLimits>, wanted: Partial<ResizableLimits>): boolean =>
  namesIn(wanted).every((name) => sizes[name] === wanted[name]);

/** Whether a resize has set a pod's limit. One that it has otherwise, but was not created with, is its namespace's default. */
function wasResized({ metadata }: Pod, resource = ''): boolean {
  const written = (metadata.managedFields ?? []).filter(({ subresource }) => subresource === 'resize');
  return written.some(({ fieldsV1 }) => JSON.stringify(fieldsV1).includes(`"f:${resource}`));
}

/** What the kubelet says against the pod's latest change. */
function objectionTo({ status, metadata }: Pod): string | undefined {
  return status?.conditions?.find(
    ({ type, message, observedGeneration = metadata.generation }) =>
      type.startsWith('PodResize') && message && observedGeneration === metadata.generation,
  )?.message;
}

function patchFor(pod: Pod, { cpus, memoryMb }: Partial<ResizableLimits>): object {
  const reserved = sizesIn(sandboxOf(pod)?.resources?.requests);
  const amounts = (most: Sizes): Resources['limits'] => ({
    ...(cpus && { cpu: millicores(Math.min(cpus, most.cpus)) }),
    ...(memoryMb && { memory: mebibytes(Math.min(memoryMb, most.memoryMb)) }),
  });
  const resources = { limits: amounts({ cpus: Infinity, memoryMb: Infinity }), requests: amounts(reserved) };
  return { metadata: { uid: pod.metadata.uid }, spec: { containers: [{ name: CONTAINER, resources }] } };
}

async function awaitKubelet({ api }: Cluster, patched: Pod, wanted: Partial<ResizableLimits>, signal: AbortSignal) {
  const isSettled = (pod: Pod): boolean => has(givenTo(pod), wanted) || objectionTo(pod) !== undefined;
  let pod: Pod | undefined = patched;
  for (let watches = 0; pod && !isSettled(pod) && watches < MOST_WATCHES; watches++)
    pod = await api.watch('pods', pod, isSettled, signal);
  if (!pod) return 'its pod has gone.';
  if (has(givenTo(pod), wanted)) return undefined;
  return `its node has not made the change yet (${objectionTo(pod) ?? 'it gives no reason'}).`;
}

function sizesFor(
  container: Container,
  pod: Pod,
  { cpus, memoryMb }: Partial<ResizableLimits>,
): Partial<ResizableLimits> {
  const sizes = { ...(cpus !== undefined && { cpus: cpusIn(millicores(cpus)) }), memoryMb };
  const isOurs = (name: keyof Sizes): boolean =>
    settingsInUse(container).includes(name) || wasResized(pod, RESOURCE[name]);
  return pickLimits(sizes, (name) => name !== 'pids' && (sizes[name] !== 0 || isOurs(name)));
}

export async function resize(
  cluster: Cluster,
  container: ClusterContainer,
  limits: Partial<ResizableLimits>,
  signal: AbortSignal,
): Promise<ResizeOutcome> {
  const { api, client } = cluster;
  const pod = container[POD] ?? (await api.get('pods', container.name, signal));
  if (pod?.metadata.uid !== container.id) return { later: 'its pod has gone.' };
  const refused = (later: string): ResizeOutcome => (wasResized(pod) ? { later } : 'unsupported');
  // Only a new pod's label could report it as unenforced.
  if (enforcedOn(container, limits).pids) return 'unsupported';
  const wanted = sizesFor(container, pod, limits);
  if (has(askedOf(pod), wanted) && has(givenTo(pod), wanted)) return 'applied';
  if (namesIn(wanted).some((name) => wanted[name] === 0 && !has(askedOf(pod), { [name]: 0 })))
    return refused('Kubernetes takes no limit off a running pod.');

  const exec = (script: string) => client.exec(container.name, script);
  const { safe, later } = await headroomFor(wanted, givenTo(pod), exec, signal);
  delete container[POD];
  try {
    const isAsked = has(askedOf(pod), safe);
    const patched = isAsked
      ? pod
      : await api.patch('pods', container.name, patchFor(pod, safe), signal, { subresource: 'resize' });
    const reason = (await awaitKubelet(cluster, patched, safe, signal)) ?? later;
    return reason === undefined ? 'applied' : { later: reason };
  } catch (error) {
    const lacksSubresource = error instanceof ClusterFailure && /subresource/.test(error.complaint);
    if (!lacksSubresource && !isRefusal(error, 'Forbidden', 'NotFound', 'Invalid', 'MethodNotAllowed')) throw error;
    return refused(`the cluster refused the change (${error.complaint}).`);
  }
}
