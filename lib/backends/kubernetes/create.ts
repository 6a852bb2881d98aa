import type { Container, CreateRequest } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import { LABEL } from '../../policy/identity.js';
import { withSignals } from '../../util/abort.js';
import type { Cluster, Creating } from './cluster.js';
import { isRefusal } from './connection/request.js';
import { withCertificate } from './egress.js';
import { companionMetadata, companionsOf, DISPOSABLE, GATE, type PodDraft, podManifest } from './manifests.js';
import type { Pod } from './objects.js';
import { labelsOf, toContainer } from './pods.js';
import { remove } from './remove.js';
import { isAliasTaken } from './spares.js';
import { awaitStart, quoted } from './startup.js';
import { withWorkdir } from './workdir/manifest.js';

/** What holds a pod's sandbox back until something has been seen to. */
export interface Holdback {
  shape(manifest: PodDraft): PodDraft;
  /** Gives the pod as it last saw it. */
  release(pod: Pod, signal: AbortSignal): Promise<Pod>;
}

const NO_HOLDBACK: Holdback = { shape: (manifest) => manifest, release: async (pod) => pod };

function submit(
  cluster: Cluster,
  creating: Creating,
  request: CreateRequest,
  manifest: PodDraft,
  signal: AbortSignal,
): Promise<Pod> {
  return withSignals([signal], (submitting, cancel) => {
    creating.set(cancel, request.labels);
    return cluster.api
      .create('pods', manifest, submitting, cluster.fence.aroundPod(request.labels))
      .finally(() => creating.delete(cancel));
  });
}

async function equip({ api }: Cluster, pod: Pod, request: CreateRequest, signal: AbortSignal): Promise<void> {
  const companions = companionsOf(request);
  if (companions.length === 0) return;
  const metadata = companionMetadata(request, pod);
  for (const { resource, content } of companions) await api.create(resource, { metadata, ...content }, signal);
  const opening = {
    metadata: { uid: pod.metadata.uid, ...(!request.removeOnExit && { labels: { [DISPOSABLE]: null } }) },
    // Ours alone: a queueing system may have added a gate of its own.
    spec: { schedulingGates: [{ name: GATE, $patch: 'delete' }] },
  };
  await api.patch('pods', request.name, opening, signal);
}

/** A request that got no answer may have made the pod all the same. Its creation id tells it from someone else's. */
async function rollBack(
  cluster: Cluster,
  request: CreateRequest,
  known: Pod | undefined,
  signal: AbortSignal,
): Promise<void> {
  const pod = known ?? (await cluster.api.get('pods', request.name, signal));
  if (pod && labelsOf(pod)[LABEL.creation] === request.labels[LABEL.creation])
    await remove(cluster, [{ id: pod.metadata.uid, name: request.name, labels: request.labels }], true, signal);
}

export async function create(
  cluster: Cluster,
  creating: Creating,
  request: CreateRequest,
  signal: AbortSignal,
  { shape, release } = NO_HOLDBACK,
): Promise<Container | 'conflict'> {
  if (await isAliasTaken(cluster, request, signal)) return 'conflict';
  const manifest = shape(await withCertificate(withWorkdir(podManifest(request, cluster.settings), request), request));
  request.unwanted.throwIfAborted();
  let pod: Pod | undefined;
  try {
    // Not cut short when unwanted: the pod could arrive after the rollback had looked for it.
    const submitted = await submit(cluster, creating, request, manifest, signal);
    pod = submitted;
    return await withSignals([signal, request.unwanted], async (waiting) => {
      await equip(cluster, submitted, request, waiting);
      const released = await release(submitted, waiting);
      return toContainer(await awaitStart(cluster, released, request, waiting), cluster.clock.estimate);
    });
  } catch (error) {
    if (!pod && isRefusal(error, 'AlreadyExists')) return 'conflict';
    // What can't be undone now is on the books, for the reaper.
    await rollBack(cluster, request, pod, signal).catch(() => {});
    if (!isRefusal(error, 'Forbidden', 'Invalid', 'BadRequest', 'RequestEntityTooLarge')) throw error;
    throw new SandboxError(
      'CREATE_FAILED',
      `The cluster refused the sandbox: ${quoted({ message: error.complaint }, request)}. Check the options against the namespace's Role, quota and admission policy.`,
    );
  }
}
