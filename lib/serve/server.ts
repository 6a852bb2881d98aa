import { once } from 'node:events';
import { createServer as createHttpServer, type Server as HttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { createSupervisor, SandboxError, type Supervisor } from '../index.js';
import { contained } from '../util/contain.js';
import { keepingAlive, within } from '../util/timing.js';
import { Front } from './front.js';
import { messageOf } from './http/failure.js';
import { Keys } from './keys.js';
import { HEADERS_MS, MAX_TIMEOUT_SECONDS } from './limits.js';
import { checkOptions, type ServeOptions, type Server, type Settings } from './options.js';
import { Fleet } from './sandboxes/fleet.js';
import { settle } from './sandboxes/lifecycle.js';
import { Templates } from './sandboxes/templates.js';

/** Of `shutdownMs`, what requests get to finish in. The supervisor has the rest. */
const DRAIN_SHARE = 0.2;
/** Longer than the SDKs keep an idle connection, so that none is closed just as a request goes out on it. */
const IDLE_MS = 360_000;

function supervisorFor({ forSupervisor }: Settings): Supervisor {
  const { shutdownMs, retention } = forSupervisor;
  return createSupervisor({
    ...forSupervisor,
    startFrom: 'defaults',
    shutdownMs: shutdownMs * (1 - DRAIN_SHARE),
    // A sandbox is held for as long as it runs, and stays awake until its timeout even with no server.
    retention: { idleMs: Infinity, sleepMs: MAX_TIMEOUT_SECONDS * 1000, ...retention },
  });
}

async function listen({ tls, host, port }: Settings): Promise<HttpServer> {
  const times = {
    headersTimeout: HEADERS_MS,
    requestTimeout: 0,
    keepAliveTimeout: IDLE_MS,
    connectionsCheckingInterval: 1000,
  };
  try {
    const server = tls
      ? createHttpsServer({ ...times, ...tls, handshakeTimeout: HEADERS_MS })
      : createHttpServer(times);
    await once(server.listen(port, host), 'listening');
    return server;
  } catch (error) {
    const fix = `Choose another host or port${tls ? ', or check the certificate and its key' : ''}.`;
    throw new SandboxError('PORT_ERROR', `Could not listen on ${host}, port ${port}: ${messageOf(error)}. ${fix}`, {
      cause: error,
    });
  }
}

/** Resolves once it listens. It keeps the process alive until `close()`. */
export async function serve(options: ServeOptions): Promise<Server> {
  const settings = checkOptions(options);
  const { apiKey, tls, maxConnections, forSupervisor } = settings;
  const { sandbox = {}, maxSandboxes, shutdownMs, onEvent } = forSupervisor;
  const warn = (reason: string): void => contained(() => onEvent?.({ type: 'warning', at: Date.now(), reason }))();
  const supervisor = supervisorFor(settings);
  const templates = new Templates(supervisor, sandbox, settings.templates);
  const fleet = new Fleet({ supervisor, keys: new Keys(apiKey), templates, maxSandboxes, warn, settle });
  let server: HttpServer;
  try {
    // An engine that is missing is better told of now than at the first request.
    await supervisor.list();
    await fleet.survey();
    server = await listen(settings);
  } catch (error) {
    fleet.close();
    await supervisor.close();
    throw error;
  }

  const { address, port } = server.address() as AddressInfo;
  const { domain = `localhost:${port}` } = settings;
  const takesAnyName = tls !== undefined || settings.behindProxy;
  const front = new Front(server, { fleet, domain, takesAnyName, maxConnections, warn });
  server.on('error', (error) => warn(`The server could not take a connection: ${error.message}.`));
  let closing: Promise<void> | undefined;
  if (forSupervisor.pool)
    supervisor.warm().catch((error) => closing || warn(`The pool is not full. ${messageOf(error)}`));

  const end = async (): Promise<void> => {
    const drained = new Promise((resolve) => server.close(resolve));
    fleet.close();
    await within(shutdownMs * DRAIN_SHARE, drained);
    front.hangUp();
    for (const { key, reason } of (await supervisor.close()).unfinished) warn(`${key}: ${reason}`);
  };
  const close = (): Promise<void> => (closing ??= keepingAlive(end()));
  const reachable = { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address;
  const ownName = `${reachable.includes(':') ? `[${reachable}]` : reachable}:${port}`;
  // A certificate is for a name.
  const url = tls ? `https://${domain}` : `http://${ownName}`;
  return { url, apiKey, supervisor, close, [Symbol.asyncDispose]: close };
}
