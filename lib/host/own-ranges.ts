import { networkInterfaces } from 'node:os';

/** This machine's addresses, as ranges. In IPv6 a LAN has public addresses too, so there it is the whole link. */
export function ownRanges(): string[] {
  const own = Object.values(networkInterfaces()).flatMap((addresses = []) => addresses);
  const ranges = own.map(({ address, family, cidr }) => {
    const bits = family === 'IPv4' ? 32 : Math.max(Number(cidr?.split('/')[1] ?? 128), 64);
    return `${address}/${bits}`;
  });
  return [...new Set(ranges)];
}
