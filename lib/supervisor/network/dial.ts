import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import net, { type Socket } from 'node:net';
import { addAbortSignal, type Duplex } from 'node:stream';
import tls from 'node:tls';
import { codeOf } from '../../contract/errors.js';
import { addressesOf } from '../../host/own-ranges.js';
import { hostOf, tunnel } from '../../host/proxy.js';
import { type Endpoint, formatRule, isAddress } from '../../policy/network-rules.js';
import { unlessAborted } from '../../util/abort.js';
import { withDeadline } from '../../util/timing.js';
import { HostFault, Refusal, step } from './refusal.js';
import type { Route } from './router.js';

/** How long an address gets when the name has another. */
const ATTEMPT_MS = 5000;

/** For `http` and `http2` we speak TLS to a secure server ourselves. */
type Kind = 'bytes' | 'http' | 'http2';

async function ready<T extends Socket>(socket: T, event: string, signal: AbortSignal): Promise<T> {
  socket.unref().on('error', () => {});
  try {
    await unlessAborted(once(socket, event), signal);
    return socket.setNoDelay();
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

const open = ({ host, port }: Endpoint, signal: AbortSignal): Promise<Socket> =>
  ready(net.connect({ host, port }), 'connect', signal);

/** The certificate is verified whatever NODE_TLS_REJECT_UNAUTHORIZED says. */
function secure(socket: Socket, host: string, signal: AbortSignal, more?: tls.ConnectionOptions): Promise<Socket> {
  const options = { socket, host, ...(!isAddress(host) && { servername: host }), ...more, rejectUnauthorized: true };
  return ready(tls.connect(options), 'secureConnect', signal);
}

async function openAny(addresses: readonly string[], port: number, signal: AbortSignal): Promise<Socket> {
  const [host, ...others] = addresses;
  if (host === undefined) throw new Error('It has no address.');
  if (others.length === 0) return open({ host, port }, signal);
  const tooSlow = (): Error => new Error('It did not answer.');
  return withDeadline(ATTEMPT_MS, tooSlow, signal, (attempt) => open({ host, port }, attempt)).catch((error) =>
    signal.aborted ? Promise.reject(error) : openAny(others, port, signal),
  );
}

async function openProxy(proxy: URL, signal: AbortSignal): Promise<Socket> {
  const isSecure = proxy.protocol === 'https:';
  const socket = await openAny(addressesOf(proxy), Number(proxy.port) || (isSecure ? 443 : 80), signal);
  return isSecure ? secure(socket, hostOf(proxy), signal) : socket;
}

async function openRoute(route: Route, kind: Kind, signal: AbortSignal): Promise<Socket> {
  const { proxy, addresses, port, isSecure } = route;
  if (!proxy) return openAny(addresses, port, signal);
  const socket = await openProxy(proxy, signal).catch((error) => {
    throw signal.aborted ? error : new HostFault(502, "the host's own proxy could not be reached");
  });
  if (!isSecure && kind === 'http') return socket;
  return tunnel(proxy.href, new URL(`https://${formatRule(route)}`), signal, socket).catch(() => {
    throw new Refusal(502, `the host's own proxy would not connect to ${formatRule(route)}`);
  });
}

async function turnBack(route: Route, connect: () => Promise<Duplex>, kind: Kind): Promise<Duplex> {
  const which = `${formatRule(route)} is the sandbox's own`;
  if (kind === 'http' && route.isSecure) throw new Refusal(400, `${which}, so TLS to it needs a CONNECT`);
  return connect().catch((error) => {
    const why = codeOf(error) === 'LIMIT_REACHED' ? 'it has no room for another connection' : 'nothing listens there';
    throw new Refusal(502, `${which}, and ${why}`);
  });
}

/** A connection that ends with the signal. For plain HTTP through the host's proxy, it is one to that proxy. */
export function dial(route: Route, kind: Kind, signal: AbortSignal): Promise<Duplex> {
  return step(route, signal, async (deadline) => {
    if (route.turnBack) return addAbortSignal(signal, await turnBack(route, route.turnBack, kind));
    const socket = await openRoute(route, kind, deadline);
    if (kind === 'bytes' || !route.isSecure) return addAbortSignal(signal, socket);
    // The proxy of `egress` answers in the server's name, with a certificate of its own.
    const ca = route.caCertPath && [...tls.rootCertificates, await readFile(route.caCertPath, 'utf8')];
    const more = { ...(ca && { ca }), ...(kind === 'http2' && { ALPNProtocols: ['h2'] }) };
    return addAbortSignal(signal, await secure(socket, route.host, deadline, more));
  });
}
