import { join } from 'node:path';
import type { CreateRequest } from '../../contract/backend.js';
import { NAME_SERVER_FILE } from '../../link/reach/doors.js';
import { ALIAS_HOST } from '../../link/scripts.generated.js';
import { HOST_ALIAS, PODMAN_ALIAS, withNodeOptions } from '../../policy/egress.js';
import type { Launch } from './launch.js';
import { managedMountArg } from './mount-args.js';

const RESOLV_CONF = '/etc/resolv.conf';

/** Podman can be relied on to know `host-gateway` only from 5.3 on. Before that, it has its own name for the host. */
function lacksGateway({ request, facts }: Launch): boolean {
  return facts.isPodman && request.spec.egress?.hostAddress === undefined && /^(4\.|5\.[0-2]\.)/.test(facts.version);
}

function needsAlias({ request: { spec }, settings }: Launch): boolean {
  const isMapped = settings.extraArgs.words.some((word) => word.includes(HOST_ALIAS));
  const isOpened = spec.allowPrivate.some((entry) => entry.toLowerCase().startsWith(HOST_ALIAS)) && !isMapped;
  return spec.network !== false && (spec.egress !== undefined || isOpened);
}

/** The agent is the name server. Podman takes no `--dns` for a container with no network. */
function proxiedArgs(launch: Launch): string[] {
  const { request, settings } = launch;
  const isMounted = [...request.mounts, ...settings.extraArgs.mounts].some(({ target }) => target === RESOLV_CONF);
  const file = request.agentFolder && !isMounted && join(request.agentFolder, NAME_SERVER_FILE);
  return [
    ...(file ? [managedMountArg(file, RESOLV_CONF, launch, true)] : []),
    '--sysctl=net.ipv4.ip_unprivileged_port_start=0',
  ];
}

export function networkArgs(launch: Launch): string[] {
  const { spec, isProxied } = launch.request;
  if (!spec.network) return ['--network=none', ...(isProxied ? proxiedArgs(launch) : [])];
  return [
    // containers.conf may give every container the host's network, where no fence must ever be raised.
    ...(spec.network === 'public' && launch.facts.isPodman ? ['--network=private'] : []),
    ...(needsAlias(launch) && !lacksGateway(launch)
      ? [`--add-host=${HOST_ALIAS}:${spec.egress?.hostAddress ?? 'host-gateway'}`]
      : []),
  ];
}

/** The request, with what egress and the host's name need on this engine and image. */
export function fitNetwork(launch: Launch): CreateRequest {
  const { request, image } = launch;
  const { egress, env: given } = request.spec;
  const env = { ...request.env };
  if (egress && image.nodeOptions && given.NODE_OPTIONS === undefined) {
    Object.assign(env, withNodeOptions({ NODE_OPTIONS: image.nodeOptions }));
  }
  if (!needsAlias(launch) || !lacksGateway(launch)) return { ...request, env };
  // Only root can add our alias to /etc/hosts, so the proxy's address does not depend on it.
  for (const [name, value] of Object.entries(env)) {
    if (/^https?_proxy$/i.test(name)) env[name] = value.replace(HOST_ALIAS, PODMAN_ALIAS);
  }
  return { ...request, env, keeper: `${ALIAS_HOST}\n${request.keeper}` };
}
