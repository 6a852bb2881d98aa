import { type NetworkInterfaceInfo, networkInterfaces } from 'node:os';
import { HOST_ALIAS } from '../policy/egress.js';
import { hostOf } from './proxy.js';

const ownAddresses = (): NetworkInterfaceInfo[] =>
  Object.values(networkInterfaces()).flatMap((addresses = []) => addresses);

/** Where to look for a proxy. The alias means this machine, on an address that only the engine knows. */
export function addressesOf(proxy: URL): string[] {
  if (proxy.hostname !== HOST_ALIAS) return [hostOf(proxy)];
  return ownAddresses().flatMap(({ family, address }) => (family === 'IPv4' ? [address] : []));
}

/** This machine's addresses, as ranges. In IPv6 a LAN has public addresses too, so there it is the whole link. */
export function ownRanges(): string[] {
  const ranges = ownAddresses().map(({ address, family, cidr }) => {
    const bits = family === 'IPv4' ? 32 : Math.max(Number(cidr?.split('/')[1] ?? 128), 64);
    return `${address}/${bits}`;
  });
  return [...new Set(ranges)];
}
