// What a `'public'` pod may reach, for a policy and a fence alike.
import { isIP } from 'node:net';
import { type FencePlan, planFence } from '../../../host/fence-plan.js';
import { isRecord } from '../../../options/schema.js';
import { parseJson } from '../../../util/json.js';
import { ClusterFailure } from '../connection/request.js';
import type { Site } from './init-container.js';

/** A namespace's Role can't read the cluster's ranges, so each is taken to be of the usual size. */
const BITS = { pods: { 4: 16, 6: 56 }, services: { 4: 20, 6: 108 }, node: { 4: 32, 6: 64 } };

const around = (addresses: readonly string[], bits: Record<4 | 6, number>): string[] =>
  addresses.filter(isIP).map((address) => `${address}/${bits[isIP(address) === 4 ? 4 : 6]}`);

/** Its service leads there, and a managed cluster's is often public. */
async function apiServerRanges({ cluster, signal }: Site): Promise<string[]> {
  const answer = await cluster.client.call({ method: 'GET', path: '/api' }, signal).then(parseJson, (error) => {
    if (!(error instanceof ClusterFailure)) throw error;
  });
  const ways = isRecord(answer) && answer.serverAddressByClientCIDRs;
  const places = Array.isArray(ways) ? ways.filter(isRecord).map(({ serverAddress }) => String(serverAddress)) : [];
  return (await planFence(places)).open.flatMap(({ range }) => range ?? []);
}

/** Every opening has a range: a pod has no name for this machine. */
export async function planPublic(site: Site): Promise<FencePlan> {
  const { cluster, pod, request, survey } = site;
  const { podIPs = [], hostIPs = [] } = pod.status ?? {};
  const [{ open, closed }, apiServer] = await Promise.all([
    planFence(request.spec.allowPrivate),
    apiServerRanges(site),
  ]);
  const [pods, nodes] = [podIPs.map(({ ip }) => ip), hostIPs.map(({ ip }) => ip)];
  return {
    open: open.filter(({ range }) => range),
    closed: [
      ...closed,
      ...around(pods, BITS.pods),
      ...around(nodes, BITS.node),
      ...around([survey.api.host], BITS.services),
      ...apiServer,
      ...(cluster.settings.clusterRanges ?? []),
    ],
  };
}
