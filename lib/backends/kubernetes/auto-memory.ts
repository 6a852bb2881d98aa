// What `memoryMb: 'auto'` comes to. The Role can't read a LimitRange, so a dry run shows what the namespace gives a pod.
import type { CreateRequest } from '../../contract/backend.js';
import { LABEL } from '../../policy/identity.js';
import type { Cluster } from './cluster.js';
import { isRefusal } from './connection/request.js';
import { CONTAINER, podManifest } from './manifests.js';
import type { Draft } from './objects.js';
import { type ClusterContainer, POD, sandboxOf } from './pods.js';
import { mebibytesIn } from './quantities.js';

const WITHOUT_DEFAULT_MB = 4096;
const FRESH_MS = 60_000;
const known = new WeakMap<Cluster, { mb: number; at: number }>();

/** `spec` is that of a pod which asks for no memory limit. */
async function memoryFor(cluster: Cluster, spec: object, signal: AbortSignal): Promise<number> {
  const earlier = known.get(cluster);
  if (earlier && performance.now() - earlier.at < FRESH_MS) return earlier.mb;
  const draft = { metadata: { name: 'sandkeeper-dry-run' }, spec } as Draft;
  try {
    const pod = await cluster.api.create('pods', draft, signal, { query: { dryRun: 'All' } });
    const mb = Math.floor(mebibytesIn(sandboxOf(pod)?.resources?.limits?.memory)) || WITHOUT_DEFAULT_MB;
    known.set(cluster, { mb, at: performance.now() });
    return mb;
  } catch (error) {
    // As by a quota that demands a limit. The real create tells of any other objection.
    if (isRefusal(error, 'Forbidden', 'Invalid', 'BadRequest', 'RequestEntityTooLarge', 'AlreadyExists'))
      return WITHOUT_DEFAULT_MB;
    throw error;
  }
}

export async function withAutoMemory(
  cluster: Cluster,
  request: CreateRequest,
  signal: AbortSignal,
): Promise<CreateRequest> {
  if (!request.spec.hasAutoMemory) return request;
  const memoryMb = await memoryFor(cluster, podManifest(request, cluster.settings).spec as object, signal);
  return { ...request, spec: { ...request.spec, memoryMb }, labels: { ...request.labels, [LABEL.autoMemory]: '1' } };
}

export async function autoMemoryMb(
  cluster: Cluster,
  container: ClusterContainer,
  signal: AbortSignal,
): Promise<number> {
  const pod = container[POD] ?? (await cluster.api.get('pods', container.name, signal));
  if (!pod) return WITHOUT_DEFAULT_MB;
  const containers = pod.spec.containers?.map((each) => {
    const { memory: _, ...limits } = each.resources?.limits ?? {};
    return each.name === CONTAINER ? { ...each, resources: { ...each.resources, limits } } : each;
  });
  return memoryFor(cluster, { ...pod.spec, containers }, signal);
}
