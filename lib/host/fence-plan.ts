import dns from 'node:dns';
import { HOST_ALIAS, PODMAN_ALIAS } from '../policy/egress.js';
import { isAddress } from '../policy/network-rules.js';
import { CLOSED_IPV4, CLOSED_IPV6, type Opening, parseOpening, rangeOf } from '../policy/public-network.js';
import { within } from '../util/timing.js';
import { ownRanges } from './own-ranges.js';

const LOOKUP_MS = 10_000;
const MOST_ADDRESSES = 16;

/** As agent/walls/fence.go reads it. */
export interface FencePlan {
  open: { range?: string; names?: string[]; port: number | undefined }[];
  closed: string[];
}

/** The host looks a name up, since a sandbox can change its own resolver. One that has no address opens nothing. */
async function placesOf(opening: Opening): Promise<FencePlan['open']> {
  const { host, port } = opening;
  if (isAddress(host)) return [{ range: rangeOf(opening), port }];
  if (host === HOST_ALIAS || host === PODMAN_ALIAS) return [{ names: [HOST_ALIAS, PODMAN_ALIAS], port }];
  const found = await within(LOOKUP_MS, dns.promises.lookup(host, { all: true })).catch(() => undefined);
  return (found ?? [])
    .slice(0, MOST_ADDRESSES)
    .map(({ address, family }) => ({ range: `${address.replace(/%.*/, '')}/${family === 4 ? 32 : 128}`, port }));
}

/** The fence of a `'public'` network, with these exceptions. */
export async function planFence(allowPrivate: readonly string[]): Promise<FencePlan> {
  const open = await Promise.all(allowPrivate.flatMap((text) => parseOpening(text) ?? []).map(placesOf));
  return { open: open.flat(), closed: [...CLOSED_IPV4, ...CLOSED_IPV6, ...ownRanges()] };
}
