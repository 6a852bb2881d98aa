import type { CreateRequest } from '../../contract/backend.js';
import { ALIAS_HOST } from '../../link/scripts.generated.js';
import { HOST_ALIAS, withNodeOptions } from '../../policy/egress.js';
import type { Launch } from './launch.js';

export const PODMAN_ALIAS = 'host.containers.internal';

/** Podman can be relied on to know `host-gateway` only from 5.3 on. Before that, it has its own name for the host. */
function lacksGateway({ request, facts }: Launch): boolean {
  return facts.isPodman && request.spec.egress?.hostAddress === undefined && /^(4\.|5\.[0-2]\.)/.test(facts.version);
}

export function networkArgs(launch: Launch): string[] {
  const { network, egress } = launch.request.spec;
  if (!network) return ['--network=none'];
  if (!egress || lacksGateway(launch)) return [];
  return [`--add-host=${HOST_ALIAS}:${egress.hostAddress ?? 'host-gateway'}`];
}

/** The request, with what egress needs on this engine and image. */
export function fitEgress(launch: Launch): CreateRequest {
  const { request, image } = launch;
  const { egress, env: given } = request.spec;
  if (!egress) return request;
  const env = { ...request.env };
  if (image.nodeOptions && given.NODE_OPTIONS === undefined) {
    Object.assign(env, withNodeOptions({ NODE_OPTIONS: image.nodeOptions }));
  }
  if (!lacksGateway(launch)) return { ...request, env };
  // Only root can add our alias to /etc/hosts, so the proxy's address does not depend on it.
  for (const [name, value] of Object.entries(env)) {
    if (/^https?_proxy$/i.test(name)) env[name] = value.replace(HOST_ALIAS, PODMAN_ALIAS);
  }
  return { ...request, env, keeper: `${ALIAS_HOST}\n${request.keeper}` };
}
