import type { Container, FingerprintCheck } from '../../contract/backend.js';
import type { SandboxOptions } from '../../contract/spec.js';
import { type Guesses, settle } from '../../policy/guesses.js';
import type { Cluster } from './cluster.js';
import { EVICTION_MARGIN_MB } from './manifests.js';
import type { Pod } from './objects.js';
import { labelsOf, sandboxOf } from './pods.js';
import { cpusIn, mebibytesIn } from './quantities.js';

function tmpfsMb(pod: Pod, target: string): number {
  const mount = sandboxOf(pod)?.volumeMounts?.find(({ mountPath }) => mountPath === target);
  return mebibytesIn(pod.spec.volumes?.find(({ name }) => name === mount?.name)?.emptyDir?.sizeLimit);
}

/** `env` is left out: it is in a Secret, which the Role may not read. */
export async function describe(
  { api }: Cluster,
  container: Container,
  signal: AbortSignal,
  fits: FingerprintCheck,
): Promise<SandboxOptions> {
  const pod = await api.get('pods', container.name, signal);
  if (pod?.metadata.uid !== container.id) return {};
  const { image, command, resources } = sandboxOf(pod) ?? {};
  const { runAsUser, runAsGroup } = pod.spec.securityContext ?? {};
  const evictionMb = mebibytesIn(resources?.limits?.['ephemeral-storage']);
  const guesses: Guesses = {
    image: [image],
    cpus: [cpusIn(resources?.limits?.cpu)],
    memoryMb: [mebibytesIn(resources?.limits?.memory)],
    diskMb: [evictionMb, evictionMb - EVICTION_MARGIN_MB],
    shmMb: [tmpfsMb(pod, '/dev/shm')],
    tmpMb: [tmpfsMb(pod, '/tmp')],
    user: [`${runAsUser}:${runAsGroup}`],
    entrypoint: [command ? 'auto' : 'image'],
    // No other value of it counts as in use here.
    network: [false],
    labels: [Object.fromEntries(Object.entries(labelsOf(pod)).filter(([name]) => !name.startsWith('sandkeeper.')))],
  };
  return settle(container, guesses, fits);
}
