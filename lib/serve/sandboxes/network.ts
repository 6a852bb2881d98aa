// Turns E2B's network settings into ours, and never into more than the template has.
import type { NetworkCredential, NetworkRules, SandboxOptions } from '../../index.js';
import { HttpError } from '../http/failure.js';
import type { Entry, Secrets } from './entry.js';

type Network = NonNullable<SandboxOptions['network']>;

const EVERYWHERE = ['0.0.0.0/0', '::/0', '*'];

function toRule(given: string): string {
  const rule = EVERYWHERE.includes(given) ? '*' : given.toLowerCase().replace(/\/32$|(?<=:.*)\/128$/, '');
  if (!rule.includes('/')) return rule;
  throw new HttpError(
    400,
    `A rule can be a name, an address or 0.0.0.0/0, and ${given} is another range. Name the hosts.`,
  );
}

const portOf = (rule: string): string | undefined => /^(?:[^:]*|\[.*\]):(\d+)$/.exec(rule)?.[1];

/** With E2B a denial is for every port, where a rule of ours that names none is for two. */
function onEveryPort(deny: readonly string[], allow: readonly string[]): string[] {
  const ports = [...new Set(allow.flatMap((rule) => portOf(rule) ?? []))];
  const withPorts = (host: string): string[] =>
    ports.map((port) => `${host.includes(':') ? `[${host}]` : host}:${port}`);
  return deny.flatMap((rule) => (portOf(rule) ? [rule] : [rule, ...withPorts(rule)]));
}

/** A spelling that differs counts as not covered. */
function covers(wide: string, narrow: string): boolean {
  return wide === narrow || (wide.startsWith('*') && portOf(wide) === portOf(narrow) && narrow.endsWith(wide.slice(1)));
}

const isCovered = (rule: string, by: readonly string[]): boolean => by.some((wide) => covers(wide, rule));

function beyondTemplate(rule: string): HttpError {
  return new HttpError(403, `The template's network does not include ${rule}, and a request can't add to it.`);
}

/** Each rule that is asked for must lie within one of the template's. `*` asks for all that the template has. */
function within(template: NetworkRules, asked: Required<Omit<NetworkRules, 'publicOnly'>>): NetworkRules {
  const own = template.credentials ?? [];
  const opened = [...(template.allow ?? []), ...own.map(({ host }) => host)].map((rule) => rule.toLowerCase());
  const allow = asked.allow.flatMap((rule) => (rule === '*' ? opened : [rule]));
  const named = [...allow, ...asked.credentials.map(({ host }) => host)];
  const stray = named.find((rule) => !isCovered(rule, opened));
  if (stray !== undefined) throw beyondTemplate(stray);
  const isTemplates = ({ host, header }: NetworkCredential): boolean =>
    own.some((it) => it.host.toLowerCase() === host && it.header.toLowerCase() === header.toLowerCase());
  return {
    allow,
    deny: [...(template.deny ?? []), ...onEveryPort(asked.deny, allow)],
    credentials: [
      ...own.filter(({ host }) => isCovered(host.toLowerCase(), allow)),
      ...asked.credentials.filter((credential) => !isTemplates(credential)),
    ],
    // An exact name opens a private address, where the template's wildcard does not.
    publicOnly: template.publicOnly === true || named.some((rule) => !opened.includes(rule)),
  };
}

/** Undefined if the request leaves the template's network as it is. */
export function narrow(
  template: Network,
  { hasInternet = true, allowOut, denyOut }: Entry['egress'],
  headersByHost: Secrets['headersByHost'],
): Network | undefined {
  // Our `*` is for both kinds of address, and so would open more than this asks for.
  if (allowOut.includes('::/0') && !allowOut.includes('0.0.0.0/0'))
    throw new HttpError(400, 'allowOut takes ::/0 only beside 0.0.0.0/0. Name the hosts.');
  const [allowed, denied] = [allowOut.map(toRule), denyOut.map(toRule)];
  if (!hasInternet && allowed.length === 0) return false;
  const allow = allowed.length > 0 || denied.includes('*') ? allowed : ['*'];
  // With E2B, what is allowed wins, and a header alone allows nothing.
  const deny = denied.filter((rule) => rule !== '*' && !isCovered(rule, allowed));
  const credentials = Object.entries(headersByHost)
    .filter(([host]) => isCovered(toRule(host), allow))
    .flatMap(([host, headers]) =>
      Object.entries(headers).map(([header, value]) => ({ host: toRule(host), header, value })),
    );

  if (allow.includes('*') && deny.length + credentials.length === 0) return undefined;
  if (typeof template === 'object') return within(template, { allow, deny, credentials });
  if (template) return { allow, deny: onEveryPort(deny, allow), credentials, publicOnly: true };
  const stray = [...allow, ...credentials.map(({ host }) => host)].find((rule) => rule !== '*');
  if (stray !== undefined) throw beyondTemplate(stray);
  return undefined;
}
