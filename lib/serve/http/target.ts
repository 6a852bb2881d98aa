import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { HttpError } from './failure.js';

export const ENVD_PORT = 49_983;
export const SANDBOX_ID = /^[0-9a-f]{24}$/;

/** Where a request is aimed: at the API, or at a port of a sandbox. A signed URL does not say which sandbox. */
export type Target = 'api' | { port: number; id: string | undefined; isByName: boolean };

export interface Names {
  /** It may end in a port. */
  domain: string;
  /** Behind TLS or a proxy, the server can't know all of its names, and a rebound one gains a page nothing. */
  takesAnyName: boolean;
}

const withoutPort = (host: string): string => host.replace(/:\d*$/, '');

function portIn(text: unknown): number {
  if (typeof text === 'string' && /^[1-9]\d{0,4}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new HttpError(400, "A sandbox's port must be a number from 1 to 65535.");
}

export function targetOf({ headers, url = '' }: IncomingMessage, { domain, takesAnyName }: Names): Target {
  if (!url.startsWith('/')) throw new HttpError(400, 'This is not a proxy. Send a path.');
  const [name, ownName] = [withoutPort(headers.host ?? '').toLowerCase(), withoutPort(domain)];
  const [, port, id, parent] = /^(\d+)-([^.]+)\.(.+)$/.exec(name) ?? [];
  if (parent === ownName) return { port: portIn(port), id, isByName: true };

  const isOurs = isIP(name.replace(/^\[|\]$/g, '')) !== 0 || ['localhost', ownName, `api.${ownName}`].includes(name);
  if (!isOurs && !takesAnyName)
    throw new HttpError(421, 'The server does not go by that name. Use its address, or start it with --domain.');
  const named = headers['e2b-sandbox-id'];
  if (typeof named === 'string')
    return { port: portIn(headers['e2b-sandbox-port'] ?? String(ENVD_PORT)), id: named, isByName: false };
  return /^\/files(\?|$)/.test(url) ? { port: ENVD_PORT, id: undefined, isByName: false } : 'api';
}

/** Browsers name the page behind each request that could read an answer or change something, and no SDK does. */
export function refuseWebPages({ headers }: IncomingMessage): void {
  if (headers.origin !== undefined) throw new HttpError(403, 'A web page may not call this server.');
}
