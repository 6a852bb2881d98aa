import type { Agent, AgentOptions, RequestOptions } from 'node:https';
import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import type { ConnectionOptions } from 'node:tls';
import { hostOf, tunnel } from '../../../host/proxy.js';
import { NEVER } from '../../../util/abort.js';
import { withDeadline } from '../../../util/timing.js';
import type { Access } from './kubeconfig.js';
import { Silence } from './request.js';

/** Longer than a heartbeat's interval, and shorter than load balancers let a connection idle. */
const IDLE_MS = 30_000;
const IDLE_CONNECTIONS = 16;
const TUNNEL_MS = 15_000;

export interface Certificates {
  ca: string | undefined;
  cert: string | undefined;
  key: string | undefined;
}

export interface Agents {
  /** Keeps its connections for the next call. */
  calls: Agent;
  streams: Agent;
}

/** On first use, so that a host with no cluster does not wait for them at import. */
export async function loadHttps() {
  const [{ Agent, request }, { checkServerIdentity, connect, createSecureContext }] = await Promise.all([
    import('node:https'),
    import('node:tls'),
  ]);
  return { Agent, request, checkServerIdentity, connect, createSecureContext };
}

export type Https = Awaited<ReturnType<typeof loadHttps>>;

function throughProxy({ connect }: Https, agent: Agent, proxy: string, server: URL): Agent {
  const createConnection = (options: RequestOptions, done: (error: unknown, socket?: Duplex) => void): void => {
    withDeadline(
      TUNNEL_MS,
      () => new Silence(),
      NEVER,
      (signal) => tunnel(proxy, server, signal),
    )
      .then((socket) => connect({ ...(options as ConnectionOptions), socket }))
      .then((socket) => done(null, socket), done);
  };
  return Object.assign(agent, { createConnection });
}

/** All connections share one TLS context, which is most of what each would cost. */
export function agentsFor(https: Https, { cluster, proxy }: Access, certificates: Certificates): Agents {
  const { Agent, checkServerIdentity, createSecureContext } = https;
  const server = new URL(cluster.server);
  const name = cluster['tls-server-name'] || hostOf(server);
  const agentWith = (options: AgentOptions): Agent => {
    const agent = new Agent({ ...tls, ...options });
    return proxy ? throughProxy(https, agent, proxy, server) : agent;
  };
  const tls: AgentOptions = {
    secureContext: createSecureContext(certificates),
    rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
    servername: isIP(name) ? '' : name,
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
  };
  return {
    calls: agentWith({ keepAlive: true, timeout: IDLE_MS, maxFreeSockets: IDLE_CONNECTIONS }),
    streams: agentWith({}),
  };
}
