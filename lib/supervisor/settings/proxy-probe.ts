import { once } from 'node:events';
import { connect } from 'node:net';
import { networkInterfaces } from 'node:os';
import type { Egress } from '../../contract/spec.js';
import { throwIfShortage } from '../../host/shortage.js';
import { HOST_ALIAS } from '../../policy/egress.js';
import { within } from '../../util/timing.js';

const PROBE_MS = 2000;

async function accepts(host: string, port: number): Promise<boolean> {
  const socket = connect({ host, port }).unref();
  const connected = once(socket, 'connect').then(
    () => true,
    (error) => throwIfShortage(error) ?? false,
  );
  return (await within(PROBE_MS, connected).finally(() => socket.destroy())) === true;
}

/** The alias means this machine, on an address that only the engine knows. */
function addressesOf(hostname: string, { hostAddress }: Egress): string[] {
  if (hostname !== HOST_ALIAS) return [hostname.replace(/^\[|\]$/g, '')];
  const own = Object.values(networkInterfaces()).flatMap((addresses = []) => addresses);
  return [
    ...(hostAddress ? [hostAddress] : []),
    ...own.filter(({ family }) => family === 'IPv4').map(({ address }) => address),
  ];
}

/** What is wrong with the proxy, if anything. */
export async function probeProxy(egress: Egress): Promise<string[]> {
  const { hostname, port, protocol, host } = new URL(egress.proxyUrl);
  const portNumber = Number(port) || (protocol === 'https:' ? 443 : 80);
  for (const address of addressesOf(hostname, egress)) if (await accepts(address, portNumber)) return [];
  return [`the proxy is not listening at ${host}`];
}
