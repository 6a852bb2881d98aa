// Servers on loopback and a resolver, so that no test of network rules sends anything elsewhere.
import dns from 'node:dns';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import tls from 'node:tls';
import { afterAll, beforeAll, onTestFinished, vi } from 'vitest';
import { Authority } from '../../dist/supervisor/network/authority.js';

export const NO_HOST_PROXY = Object.fromEntries(
  ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]).map((name) => [name, '']),
);

/** For `faultyBinary`: an engine on which no walls can be raised. */
export const GRANTS_NOTHING = 'case "$*" in *--privileged* | *NET_ADMIN*) exit 1 ;; esac';

/** Signs for the tests' servers. It is no sandbox's CA. */
export const serversAuthority = new Authority('tests', 'servers');

/**
 * For one file: this process has no proxy, trusts `serversAuthority`, and knows only names in `.test`, as loopback.
 * Returns the names that have been looked up.
 */
export function useOwnInternet() {
  const lookups = [];
  const [{ lookup }, { connect }] = [dns, tls];
  beforeAll(() => {
    for (const [name, value] of Object.entries(NO_HOST_PROXY)) vi.stubEnv(name, value);
    vi.spyOn(tls, 'connect').mockImplementation((options) => connect({ ca: serversAuthority.certificate, ...options }));
    vi.spyOn(dns, 'lookup').mockImplementation((name, ...rest) => {
      if (isIP(name)) return lookup(name, ...rest);
      lookups.push(name);
      if (name.endsWith('.test')) rest.at(-1)(null, [{ address: '127.0.0.1', family: 4 }]);
      else rest.at(-1)(Object.assign(new Error(name), { code: 'ENOTFOUND' }));
    });
  });
  afterAll(() => void vi.restoreAllMocks().unstubAllEnvs());
  return lookups;
}

/** Resolves to the port. */
export async function listen(server, atEnd = onTestFinished) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atEnd(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

/** A web server: `{ host, url, seen, server }`. `host` has the port, and `seen` each request. */
export async function site(origin, { answer = (_, response) => response.end('hello'), identity, atEnd } = {}) {
  const { protocol, hostname } = new URL(origin);
  const seen = [];
  const server =
    protocol === 'https:' ? https.createServer(identity ?? serversAuthority.identityOf(hostname)) : http.createServer();
  server.on('request', (request) => seen.push(request)).on('request', answer);
  const host = `${hostname}:${await listen(server, atEnd)}`;
  return { host, url: `${protocol}//${host}`, seen, server };
}
