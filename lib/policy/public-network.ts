// What `network: 'public'` means, for the fence and the proxy alike.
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
  const needsBrackets = /^(?!\[).*:/.test(before) && after !== '';
  const rule = parseRule(needsBrackets ? `[${before}]${after}` : before + after);
  if (!rule || rule.host.startsWith('*')) return undefined;
  if (!isAddress(rule.host)) return digits ? undefined : rule;
  const allBits = rule.host.includes(':') ? 128 : 32;
  const bits = Number(digits ?? allBits);
  // The URL standard would read 10/8 as 0.0.0.10/8.
  const isSpelledOut = !digits || allBits === 128 || before === rule.host;
  return bits <= allBits && isSpelledOut ? { ...rule, bits } : undefined;
}

export const rangeOf = ({ host, bits }: Opening): string => `${host}/${bits}`;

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
