import { BlockList, isIP, type Socket } from 'node:net';
import { urlToHttpOptions } from 'node:url';

const LOOPBACK = ['127.0.0.0/8', '::1'];

/** An IPv6 address is in brackets in a URL, and bare everywhere else. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, '');

function isInRange(host: string, range: string): boolean {
  const [address = '', bits] = range.split('/');
  const family = isIP(address) === 6 ? 'ipv6' : 'ipv4';
  const allBits = family === 'ipv6' ? 128 : 32;
  if (isIP(address) !== isIP(host) || !/^\d+$/.test(bits ?? '0') || Number(bits) > allBits) return false;
  const list = new BlockList();
  list.addSubnet(address, Number(bits ?? allBits), family);
  return list.check(host, family);
}

function isExempt(server: URL, entry: string): boolean {
  const host = hostOf(server);
  const [, name = entry, port] = /^\[(.*)\]:(\d+)$/.exec(entry) ?? /^([^:]*):(\d+)$/.exec(entry) ?? [];
  if (entry === '*') return true;
  if (!name || (port && port !== (server.port || '443'))) return false;
  if (isIP(host)) return isInRange(host, name);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

/** By Go's rules, which kubectl follows. npm's packages for this know no address ranges, which clusters rely on. */
export function proxyFor(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const proxy = env.HTTPS_PROXY || env.https_proxy;
  if (!proxy || server.hostname === 'localhost') return undefined;
  const exemptions = [...LOOPBACK, ...(env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',')];
  if (exemptions.some((entry) => isExempt(server, entry.trim()))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

/** The header for the name and password in a proxy's URL, if it has them. */
export function authorizationFor(proxy: URL): Record<string, string> {
  const { auth } = urlToHttpOptions(proxy);
  return auth ? { 'proxy-authorization': `Basic ${Buffer.from(auth).toString('base64')}` } : {};
}

/**
 * A connection to the server through an HTTP proxy, to which `over` may be open already.
 * https-proxy-agent's can't be given up, and holds the process.
 */
export async function tunnel(proxy: string, server: URL, signal: AbortSignal, over?: Socket): Promise<Socket> {
  const { request } = await import('node:http');
  return new Promise((resolve, reject) => {
    const { hostname, port } = urlToHttpOptions(new URL(proxy));
    const path = `${server.hostname}:${server.port || 443}`;
    const headers = { host: path, ...authorizationFor(new URL(proxy)) };
    const connection = over ? { createConnection: () => over } : { agent: false };
    request({ method: 'CONNECT', hostname, port, path, headers, signal, ...connection })
      .on('socket', (socket) => socket.unref())
      .on('error', reject)
      .on('connect', ({ statusCode }, socket, head) => {
        socket.on('error', () => {}).unshift(head);
        if (statusCode === 200) return resolve(socket);
        socket.destroy();
        reject(new Error(`the proxy answered with status ${statusCode}`));
      })
      .end();
  });
}
