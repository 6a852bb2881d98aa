import ipaddr from 'ipaddr.js';
import type { Egress } from '../contract/spec.js';
import { HOST_ALIAS } from './egress.js';
import { decide } from './network-decision.js';
import { type Endpoint, isAddress, type Rules } from './network-rules.js';
import { CLOSED_IPV4, CLOSED_IPV6, notPublic, type Opening, rangeOf } from './public-network.js';

/** What the host's proxy lets one sandbox reach, and by which way. */
export interface ProxyPolicy {
  reach: Rules | 'public' | true;
  /** The exceptions to `'public'`. */
  open?: readonly Opening[];
  /** All traffic goes on through its proxy. */
  egress?: Egress | undefined;
}

const NO_RULES: Rules = { allow: [], deny: [], credentials: [] };
const WEB_PORTS = [80, 443];
const SSH_PORT = 22;
const MOST_PORTS = 32;

export const rulesOf = ({ reach }: ProxyPolicy): Rules => (typeof reach === 'object' ? reach : NO_RULES);

export function isInRanges(address: string, ranges: readonly string[]): boolean {
  const parsed = ipaddr.parse(address);
  return ranges
    .map((range) => ipaddr.parseCIDR(range))
    .some((range) => range[0].kind() === parsed.kind() && parsed.match(range));
}

/** Why the host's proxy refuses this under `'public'`, if it does. `own` has this machine's addresses, as ranges. */
function refusalUnderPublic(
  open: readonly Opening[],
  own: readonly string[],
  target: Endpoint,
  address: string | undefined,
): string | undefined {
  const onPort = open.filter(({ port = target.port }) => port === target.port);
  if (onPort.some(({ host }) => host === target.host)) return undefined;
  if (target.host === HOST_ALIAS) return notPublic(target);
  if (!address || isInRanges(address, onPort.filter(({ bits }) => bits !== undefined).map(rangeOf))) return undefined;
  // The proxy is on the host, so that loopback is the host's too.
  return isInRanges(address, [...CLOSED_IPV4, ...CLOSED_IPV6, '::/96', ...own]) ? notPublic(target) : undefined;
}

/** Undefined if it is allowed. Without `resolved`, it says whether the name may even be looked up. */
export function refusalOf(
  { reach, open = [] }: ProxyPolicy,
  ownRanges: readonly string[],
  target: Endpoint,
  resolved?: string,
): string | undefined {
  if (reach === true) return undefined;
  if (reach !== 'public') {
    const { isAllowed, reason } = decide(reach, target, resolved);
    if (!isAllowed) return reason;
    if (!reach.publicOnly) return undefined;
  }
  return refusalUnderPublic(open, ownRanges, target, isAddress(target.host) ? target.host : resolved);
}

/** The ports on which a name may be reached; or where that is all of them, the usual ones. */
export function portsOf(policy: ProxyPolicy, host: string): number[] {
  const { allow, credentials } = rulesOf(policy);
  const named = [...allow, ...credentials, ...(policy.open ?? [])].flatMap(({ port }) => port ?? []);
  return [...new Set([...WEB_PORTS, SSH_PORT, ...named])]
    .filter((port) => refusalOf(policy, [], { host, port }) === undefined)
    .slice(0, MOST_PORTS);
}
