import { once } from 'node:events';
import { connect } from 'node:net';
import type { Egress } from '../../contract/spec.js';
import { addressesOf } from '../../host/own-ranges.js';
import { throwIfShortage } from '../../host/shortage.js';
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

/** What is wrong with the proxy, if anything. */
export async function probeProxy(egress: Egress): Promise<string[]> {
  const url = new URL(egress.proxyUrl);
  const { port, protocol, host } = url;
  const portNumber = Number(port) || (protocol === 'https:' ? 443 : 80);
  for (const address of addressesOf(url)) if (await accepts(address, portNumber)) return [];
  return [`the proxy is not listening at ${host}`];
}
