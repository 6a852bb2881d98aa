import type { Diagnosis } from '../../../contract/backend.js';
import { DEFAULT_SPEC } from '../../../options/sandbox.js';
import type { Cluster } from '../cluster.js';
import { WALLS_CONTAINER } from '../manifests.js';
import { refusalOfFence } from './admission.js';
import { FENCING } from './manifest.js';

const check = 'walls';

/** Only a running pod can show that a policy is enforced, and the doctor starts none. */
export async function wallsLine(cluster: Cluster, signal: AbortSignal): Promise<Diagnosis> {
  const limits = { cpu: '10m', memory: '32Mi' };
  const container = {
    name: WALLS_CONTAINER,
    image: DEFAULT_SPEC.image,
    securityContext: FENCING,
    resources: { limits },
  };
  const pod = { metadata: { name: 'sandkeeper-doctor' }, spec: { containers: [container] } };
  const refusal = await refusalOfFence(cluster, pod, signal);
  if (!refusal)
    return { check, status: 'ok', detail: 'a NetworkPolicy, or else a fence: the namespace permits NET_ADMIN' };
  return {
    check,
    status: 'warning',
    detail: `they need a NetworkPolicy that is enforced, since a pod with NET_ADMIN is refused: ${refusal}`,
    fix: 'Run a command in a new sandbox to find out. If that is UNSUPPORTED, see "The network" in docs/kubernetes.md.',
  };
}
