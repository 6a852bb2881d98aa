import type { FencePlan } from '../../../host/fence-plan.js';
import { PROXY_PORT } from '../../../policy/network-variables.js';
import { isInRanges } from '../../../policy/proxy-policy.js';
import { NoWall, type Site } from './init-container.js';
import { planPublic } from './plan.js';

const NO_NETWORK: FencePlan = { open: [], closed: ['0.0.0.0/0', '::/0'] };

export async function raiseFence(site: Site): Promise<void> {
  const { request, init, survey } = site;
  const plan = request.spec.network ? await planPublic(site) : NO_NETWORK;
  await init.ask('fence', plan);
  // Without the redirection, the agent listens on each port that is allowed.
  if (request.isProxied)
    await init.ask('fence', { proxy: PROXY_PORT }).catch((error) => error instanceof NoWall || Promise.reject(error));

  const { host, port } = survey.api;
  const opened = plan.open.filter((opening) => (opening.port ?? port) === port).flatMap(({ range }) => range ?? []);
  if (!isInRanges(host, opened) && (await init.reachesApi()))
    throw new NoWall('the kernel took its rules, but the pod still reaches the API server');
}
