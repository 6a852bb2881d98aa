// What `network: 'public'` means, for the fence and the proxy alike.
import { BlockList, isIP } from 'node:net';
import { HOST_ALIAS } from './egress.js';
import { canonicalHost, type Endpoint, formatRule, isAddress, parseRule, type Rule } from './network-rules.js';

export const CLOSED_IPV4 = [
  '0.0.0.0/8',
  '10.0.0.0/8',
  '100.64.0.0/10',
  '127.0.0.0/8',
  // Azure serves a machine's own settings from what looks like a public address.
  '168.63.129.16/32',
  '169.254.0.0/16',
  '172.16.0.0/12',
  '192.0.0.0/24',
  '192.168.0.0/16',
  // The other half of this range for benchmarks is where some VPNs put every name of the internet.
  '198.19.0.0/16',
  '224.0.0.0/3',
];

/** A NAT64 gateway would reach each of those at one of these. */
const TRANSLATED = CLOSED_IPV4.map((range) => {
  const [address, bits] = range.split('/');
  return `${canonicalHost(`64:ff9b::${address}`)}/${96 + Number(bits)}`;
});

export const CLOSED_IPV6 = ['64:ff9b:1::/48', ...TRANSLATED, '8000::/1'];

/** An entry of `allowPrivate`. Without a port it has them all. */
export interface Opening extends Rule {
  /** Set for a range, and for an address. */
  bits?: number;
}

export function parseOpening(text: string): Opening | undefined {
  const [, before = text, digits, after = ''] = /^([^/]*)\/(\d{1,3})(\]?(?::\d+)?)$/.exec(text) ?? [];
  const needsBrackets = isIP(before) === 6 && after !== '';
  const rule = parseRule(needsBrackets ? `[${before}]${after}` : before + after);
  if (!rule || rule.host.startsWith('*')) return undefined;
  if (!isAddress(rule.host)) return digits ? undefined : rule;
  const allBits = isIP(rule.host) === 4 ? 32 : 128;
  const bits = Number(digits ?? allBits);
  // The URL standard would read 10/8 as 0.0.0.10/8.
  const isSpelledOut = !digits || isIP(before.replace(/^\[|\]$/g, '')) === isIP(rule.host);
  return bits <= allBits && isSpelledOut ? { ...rule, bits } : undefined;
}

export const rangeOf = ({ host, bits }: Opening): string => `${host}/${bits}`;

export function isInRanges(address: string, ranges: readonly string[]): boolean {
  const family = isIP(address) === 6 ? 'ipv6' : 'ipv4';
  const list = new BlockList();
  for (const [first = '', bits] of ranges.map((range) => range.split('/')))
    if (isIP(first) === isIP(address)) list.addSubnet(first, Number(bits), family);
  return list.check(address, family);
}

/** The places of the proxies that these variables name. */
export function proxiesIn(variables: Readonly<Record<string, string>>): string[] {
  return Object.entries(variables).flatMap(([name, value]) => {
    const url = value.includes('://') ? value : `http://${value}`;
    if (!/^(https?|all)_proxy$/i.test(name) || !URL.canParse(url)) return [];
    const { protocol, hostname, port } = new URL(url);
    const usual = { 'http:': 80, 'https:': 443 }[protocol] ?? 1080;
    const place = `${hostname}:${port || usual}`;
    return parseOpening(place) ? [place] : [];
  });
}

export const notPublic = ({ host, port }: Endpoint): string => {
  const shown = formatRule({ host, port: port || undefined });
  return `${shown} is not on the public internet, so allowPrivate must name it`;
};

/** Why the host's proxy refuses this under `'public'`, if it does. `own` has this machine's addresses, as ranges. */
export function refusalUnderPublic(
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
