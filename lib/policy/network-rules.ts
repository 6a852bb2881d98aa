/** `host` is in its one spelling: lowercase ASCII with no last dot, or an address without brackets. */
export interface Endpoint {
  host: string;
  port: number;
}

export interface Rule {
  /** As in an Endpoint; or `*`, or `*.` and a name. */
  host: string;
  /** Undefined for 80 and 443. */
  port: number | undefined;
}

export interface CredentialRule extends Rule {
  /** In lowercase. */
  header: string;
  /** The host's variable that holds the value, where one does. */
  variable?: string;
  /** Always a function, so that printing the settings shows no value. Absent if the caller lacks the value. */
  read?(): unknown;
}

/** Network rules once checked. */
export interface Rules {
  allow: readonly Rule[];
  deny: readonly Rule[];
  credentials: readonly CredentialRule[];
  publicOnly?: boolean | undefined;
}

const WEB_PORTS = [80, 443];
const MAX_NAME_LENGTH = 253;
const NAME = /^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$/;
const IPV4_IN_IPV6 = /^\[::ffff:(\w+):(\w+)\]$/;

/** For a host in its one spelling. */
export const isAddress = (host: string): boolean => /:|^[\d.]+$/.test(host);

export const bracketed = (host: string): string => (host.includes(':') ? `[${host}]` : host);

export function formatRule({ host, port }: Rule): string {
  return port === undefined ? host : `${bracketed(host)}:${port}`;
}

/** The one spelling of a name or an address, by the URL standard. Undefined if it is neither. */
export function canonicalHost(text: string): string | undefined {
  // A URL would take these for the start of another part, decode them or drop them.
  if (text.length > 4 * MAX_NAME_LENGTH || /[\p{Cc}\s/\\?#@%[\]]/u.test(text)) return undefined;
  const hostname = hostnameOf(`http://${bracketed(text)}`);
  const [, high, low] = IPV4_IN_IPV6.exec(hostname) ?? [];
  if (high && low) return canonicalHost(`0x${high}${low.padStart(4, '0')}`);
  if (hostname.startsWith('[')) return hostname.slice(1, -1);
  const name = hostname.replace(/\.$/, '');
  return name.length <= MAX_NAME_LENGTH && NAME.test(name) ? name : undefined;
}

/** Not by URL.canParse, which Node 20 gets wrong for letters such as ü once it has optimized the call. */
function hostnameOf(url: string): string {
  try {
    return new URL(url).hostname;
  } catch {
    return '';
  }
}

function canonicalPattern(text: string): string | undefined {
  if (text === '*') return text;
  if (!text.startsWith('*.')) return canonicalHost(text);
  const parent = canonicalHost(text.slice(2));
  return parent && !isAddress(parent) ? `*.${parent}` : undefined;
}

export function parseRule(text: string): Rule | undefined {
  const [, given = text, digits] = /^\[([^\]]*:[^\]:]*)\](?::(\d+))?$/.exec(text) ?? /^([^:]*):(\d+)$/.exec(text) ?? [];
  const host = canonicalPattern(given);
  const port = digits === undefined ? undefined : Number(digits);
  return host === undefined || port === 0 || Number(port) > 65_535 ? undefined : { host, port };
}

/** From the `host:port` of a request. */
export function parseEndpoint(text: string, defaultPort?: number): Endpoint | undefined {
  const { host = '*', port = defaultPort } = parseRule(text) ?? {};
  return host.startsWith('*') || port === undefined ? undefined : { host, port };
}

export function covers(rule: Rule, { host, port }: Endpoint): boolean {
  if (!(rule.port === undefined ? WEB_PORTS.includes(port) : rule.port === port)) return false;
  return rule.host.startsWith('*') ? host.endsWith(rule.host.slice(1)) : host === rule.host;
}

/** A `deny` with no port means 80 and 443 like any rule, which its author may not expect where another port is open. */
export function denialGaps({ allow, deny, credentials }: Rules): string[] {
  const opened = [...allow, ...credentials];
  const otherPorts = new Set(opened.flatMap(({ port }) => (port && !WEB_PORTS.includes(port) ? [port] : [])));
  const webOnly = deny.filter(({ port }) => port === undefined);
  return [...otherPorts].flatMap((port) => {
    const onPort = (rules: readonly Rule[]): Rule[] => rules.filter((rule) => rule.port === port);
    const [allowed, denied] = [onPort(opened), onPort(deny)];
    return webOnly
      .map(({ host }) => ({ host, port }))
      .filter((gap) => allowed.some((rule) => covers(rule, gap)) && !denied.some((rule) => covers(rule, gap)))
      .map(
        (gap) =>
          `${gap.host} in network.deny means ports 80 and 443, so it is still allowed on ${port}. To refuse that too, add "${formatRule(gap)}".`,
      );
  });
}
