// A pod can't be renamed, but its labels can change. So a spare that a key takes gets the key's labels, and its new name as one more.
import type { BackendSpares, Container, CreateRequest } from '../../contract/backend.js';
import { LABEL } from '../../policy/identity.js';
import type { Cluster } from './cluster.js';
import { isAbsence, isRefusal } from './connection/request.js';
import { ALL_LABELS } from './manifests.js';
import { fittingLabels } from './objects.js';
import { find, findByAlias, stateOf } from './pods.js';

/** Runs under the key's lock, as every create does: that keeps a second pod from the name between the look and the change. */
export async function alias(
  cluster: Cluster,
  container: Container,
  name: string,
  signal: AbortSignal,
): ReturnType<BackendSpares['rename']> {
  if (await find(cluster, name, signal)) return 'conflict';
  const { [LABEL.maker]: _, ...ofKey } = container.labels;
  const labels = { ...ofKey, [LABEL.alias]: name };
  const metadata = {
    uid: container.id,
    labels: { ...fittingLabels(labels), [LABEL.maker]: null },
    annotations: { [ALL_LABELS]: JSON.stringify(labels) },
  };
  try {
    const pod = await cluster.api.patch('pods', container.name, { metadata }, signal, cluster.fence.aroundPod(labels));
    return stateOf(pod) === 'running' ? 'aliased' : 'gone';
  } catch (error) {
    if (isAbsence(error, container.name) || isRefusal(error, 'Conflict')) return 'gone';
    throw error;
  }
}

/** The API server refuses a second pod only its real name. No name but a persistent key's is ever asked for twice. */
export async function isAliasTaken(cluster: Cluster, { name, labels }: CreateRequest, signal: AbortSignal) {
  const isShared = labels[LABEL.lifetime] === 'persistent' && !(LABEL.maker in labels);
  return isShared && (await findByAlias(cluster, name, signal)) !== undefined;
}
