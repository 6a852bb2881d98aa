import type { Diagnosis } from '../../contract/backend.js';
import { withSignals } from '../../util/abort.js';
import type { Cluster } from './cluster.js';
import { ClusterFailure } from './connection/request.js';
import { VERSION_REQUEST } from './connection/routes.js';
import { KINDS, type Resource } from './objects.js';
import { wallsLine } from './walls/diagnose.js';

/** As in fixtures/kubernetes-role.yaml. */
const NEEDED: Readonly<Record<string, readonly string[]>> = {
  pods: ['create', 'get', 'list', 'watch', 'patch', 'delete', 'deletecollection'],
  'pods/exec': ['create', 'get'],
  'pods/resize': ['get', 'patch'],
  leases: ['create', 'get', 'list', 'update', 'delete'],
  persistentvolumeclaims: ['create', 'get', 'list', 'patch', 'delete'],
  events: ['list'],
  secrets: ['create'],
  networkpolicies: ['create'],
};

const REVIEW = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview' };
const REVIEWS = `/apis/${REVIEW.apiVersion}/selfsubjectaccessreviews`;

async function deniedVerbs({ client }: Cluster, signal: AbortSignal): Promise<string[]> {
  const questions = Object.entries(NEEDED).flatMap(([path, verbs]) => verbs.map((verb) => ({ verb, path })));
  const answers = questions.map(async ({ verb, path }) => {
    const [resource, subresource] = path.split('/');
    const group = KINDS[resource as Resource].apiVersion.replace(/\/?v1$/, '');
    const resourceAttributes = { namespace: client.namespace, verb, group, resource, subresource };
    const body = { ...REVIEW, spec: { resourceAttributes } };
    const answer = await client.call({ method: 'POST', path: REVIEWS, body }, signal);
    const allowed = /"allowed":\s*(true|false)/.exec(answer)?.[1];
    if (!allowed) throw new ClusterFailure('the answer was not a review of access');
    return allowed === 'true' ? [] : [`${verb} ${path}`];
  });
  return (await Promise.all(answers)).flat();
}

function routeLine({ client: { detour } }: Cluster): Diagnosis {
  if (!detour) return { check: 'connection', status: 'ok', detail: 'straight to the API server' };
  return {
    check: 'connection',
    status: 'warning',
    detail: `a kubectl for each call and each held sandbox, because ${detour}`,
    fix: 'That works, but takes more time and memory. See "Reaching the cluster" in docs/kubernetes.md.',
  };
}

export async function diagnose(cluster: Cluster, signal: AbortSignal): Promise<Diagnosis[]> {
  const answer = await cluster.client.call(VERSION_REQUEST, signal);
  const version = /"gitVersion":\s*"([^"]*)"/.exec(answer)?.[1] ?? 'of an unknown version';
  const { file, namespace } = cluster.kubectl.target;
  const denied = await withSignals([signal], (all) => deniedVerbs(cluster, all));
  return [
    { check: 'engine', status: 'ok', detail: `Kubernetes ${version}, namespace ${namespace} (${file})` },
    routeLine(cluster),
    denied.length === 0
      ? { check: 'permissions', status: 'ok', detail: 'this account has all of the Role' }
      : {
          check: 'permissions',
          // Without these, a change of limits replaces the pod.
          status: denied.every((verb) => verb.endsWith('/resize')) ? 'warning' : 'failed',
          detail: `this account may not ${denied.join(', ')}`,
          fix: "Bind the Role in sandkeeper's fixtures/kubernetes-role.yaml to it.",
        },
    await wallsLine(cluster, signal),
    {
      check: 'limit pids',
      status: 'warning',
      detail: 'not enforced by the cluster, since a pod has no such setting, so sandkeeper watches it',
      fix: "Set podPidsLimit in the kubelet's configuration, and pids: 0 to end the warning.",
    },
  ];
}
