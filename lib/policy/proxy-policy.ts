import type { Egress } from '../contract/spec.js';
import { decide } from './network-decision.js';
import { type Endpoint, isAddress, type Rules } from './network-rules.js';
import { type Opening, refusalUnderPublic } from './public-network.js';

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

/** Undefined if it is allowed. Without `resolved`, it says whether the name may even be looked up. */
export function refusalOf(
  { reach, open = [] }: ProxyPolicy,
  ownRanges: readonly string[],
  target: Endpoint,
  resolved?: string,
): string | undefined {
  if (reach === true) return undefined;
  if (reach === 'public')
    return refusalUnderPublic(open, ownRanges, target, isAddress(target.host) ? target.host : resolved);
  const { isAllowed, reason } = decide(reach, target, resolved);
  return isAllowed ? undefined : reason;
}

/** The ports on which a name may be reached; or where that is all of them, the usual ones. */
export function portsOf(policy: ProxyPolicy, host: string): number[] {
  const { allow, credentials } = rulesOf(policy);
  const named = [...allow, ...credentials, ...(policy.open ?? [])].flatMap(({ port }) => port ?? []);
  return [...new Set([...WEB_PORTS, SSH_PORT, ...named])]
    .filter((port) => refusalOf(policy, [], { host, port }) === undefined)
    .slice(0, MOST_PORTS);
}
