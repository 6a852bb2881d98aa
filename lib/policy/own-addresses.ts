import { isAddress } from './network-rules.js';

/**
 * For NO_PROXY. Clients differ in which of these they understand, and none stumbles over another's. `[::1]` is not among
 * them, since httpx would refuse the whole list. The agent adds the sandbox's hostname under egress.
 */
export const OWN_SERVERS = 'localhost,127.0.0.1,::1,0.0.0.0,::,127.0.0.0/8';

export const exemptsOnlyOwnServers = (list: string): boolean =>
  list.split(',').every((entry) => OWN_SERVERS.split(',').includes(entry));

/** A place on the sandbox's own loopback. A name has no address, and may be at 127.0.0.1 or ::1. */
export interface OwnPlace {
  address?: string;
}

/** Where a host, in its one spelling, leads if it is the sandbox itself. */
export function ownPlaceOf(host: string, hostname: string | undefined): OwnPlace | undefined {
  if (!isAddress(host)) return host === hostname || /(^|\.)localhost$/.test(host) ? {} : undefined;
  if (host === '::' || host === '::1') return { address: '::1' };
  if (host === '0.0.0.0') return { address: '127.0.0.1' };
  return host.startsWith('127.') ? { address: host } : undefined;
}
