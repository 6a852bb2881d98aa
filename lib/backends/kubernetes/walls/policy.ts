// Every cluster accepts a NetworkPolicy. To see one enforced, the pod must reach the API server without it, and not with it.
import { formatDuration } from '../../../util/durations.js';
import { pause } from '../../../util/timing.js';
import { isRefusal } from '../connection/request.js';
import { companionMetadata, WALL_ID } from '../manifests.js';
import { NoWall, type Site } from './init-container.js';
import { planPublic } from './plan.js';
import { type EgressRule, exceptionRules, publicRules } from './policy-rules.js';

/** A pod has this label while a policy of ours lets it out for a probe. */
const ON_TRIAL = 'sandkeeper.on-trial';
/** The connections of each try. A lost packet is no wall, and nor is one of several API servers that is down. */
const TRIES = [1, 12, 12];
/** How long a policy may take to come into force. A cluster that has been seen to enforce one gets longer. */
const [DOUBTED_MS, TRUSTED_MS] = [10_000, 40_000];
const PROBE_GAP_MS = 100;

async function addPolicy(site: Site, purpose: string, egress: EgressRule[], only: object = {}): Promise<void> {
  const { cluster, pod, request, signal } = site;
  const metadata = companionMetadata(request, pod);
  const podSelector = { matchLabels: { [WALL_ID]: request.labels[WALL_ID], ...only } };
  const policy = {
    metadata: { ...metadata, name: `${metadata.name}-${purpose}` },
    spec: { podSelector, policyTypes: ['Ingress', 'Egress'], egress },
  };
  await cluster.api.create('networkpolicies', policy, signal).catch((error) => {
    throw isRefusal(error, 'Forbidden', 'Invalid', 'BadRequest') ? new NoWall(error.complaint) : error;
  });
}

async function setOnTrial({ cluster, pod, signal }: Site, value: '1' | null): Promise<void> {
  const { name, uid } = pod.metadata;
  await cluster.api.patch('pods', name, { metadata: { uid, labels: { [ON_TRIAL]: value } } }, signal);
}

async function reachesApi({ init }: Site): Promise<boolean> {
  for (const connections of TRIES) if (await init.reachesApi(connections)) return true;
  return false;
}

/** How long it took until the probes gave this answer; undefined if they did not in time. */
async function timeUntil(site: Site, isReached: boolean, patienceMs: number): Promise<number | undefined> {
  for (const began = performance.now(); ; await pause(PROBE_GAP_MS, site.signal)) {
    const tookMs = performance.now() - began;
    if ((await reachesApi(site)) === isReached) return tookMs;
    if (tookMs > patienceMs) return undefined;
  }
}

const addTrial = (site: Site): Promise<void> => addPolicy(site, 'trial', [{}], { [ON_TRIAL]: '1' });

async function letOut(site: Site, patienceMs: number): Promise<void> {
  await setOnTrial(site, '1');
  if ((await timeUntil(site, true, patienceMs)) === undefined)
    throw new NoWall("the pod can't reach the API server even where a policy allows that, so there is no way to tell");
}

async function timeUntilShut(site: Site, patienceMs: number): Promise<number> {
  const lagMs = await timeUntil(site, false, patienceMs);
  if (lagMs !== undefined) return lagMs;
  throw new NoWall(
    `the pod still reached the API server ${formatDuration(patienceMs)} after one forbade that, so none is enforced or another allows it`,
  );
}

/** `isTrusted`: the cluster has been seen to enforce a policy. */
export async function raisePolicy(site: Site, isTrusted: boolean): Promise<void> {
  const { request, init, survey, signal } = site;
  const patienceMs = isTrusted ? TRUSTED_MS : DOUBTED_MS;
  const plan = request.spec.network ? await planPublic(site) : undefined;
  // Many namespaces deny all traffic by default.
  const isShutAlready = !(await init.reachesApi());
  if (isShutAlready) {
    await addTrial(site);
    await letOut(site, patienceMs);
  }

  await addPolicy(site, 'wall', plan ? publicRules(plan.closed, survey.nameServers) : []);
  if (isShutAlready) await setOnTrial(site, null);
  const lagMs = await timeUntilShut(site, patienceMs);

  // An API server that restarts shuts the way too, but not twice at our word.
  if (!isTrusted) {
    if (!isShutAlready) await addTrial(site);
    await letOut(site, TRUSTED_MS);
    await setOnTrial(site, null);
    await timeUntilShut(site, patienceMs + lagMs);
  }

  // These come last, since they may include the API server. Nothing of ours is there to probe.
  if (!plan?.open.length) return;
  await addPolicy(site, 'exceptions', exceptionRules(plan.open));
  await pause(lagMs, signal);
}
