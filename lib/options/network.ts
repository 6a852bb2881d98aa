import { type CredentialRule, parseRule, type Rule, type Rules } from '../policy/network-rules.js';
import { parseOpening } from '../policy/public-network.js';
import {
  boolean,
  expected,
  expectedQuietly,
  fields,
  invalid,
  isRecord,
  listOf,
  type Parser,
  required,
} from './schema.js';
import { hostVariableName } from './variables.js';

const MAX_RULES = 10_000;
const MAX_VALUE_LENGTH = 16 * 1024;
export const A_RULE =
  'a name, "*.name", "*" or an address, with an optional port, such as "example.com" or "[::1]:8080"';
/** These say where a request goes and where it ends. */
const RESERVED_HEADER = /^(host|content-length|transfer-encoding|connection|upgrade|expect|trailer)$/;

/** A URL may hold one. */
const withoutToken = (text: string): string => text.replace(/^(\w+:\/\/)?.*@/s, '$1…@').replace(/\?.*/s, '?…');

const rule: Parser<Rule> = (value, path) => {
  if (typeof value !== 'string') throw expectedQuietly(path, A_RULE, value);
  const parsed = parseRule(value);
  if (parsed) return parsed;
  const hint = value.includes('/') ? ' It has no scheme, path or range of addresses.' : '';
  throw expected(path, A_RULE, withoutToken(value), hint);
};

const AN_OPENING = 'a name, an address or a range, with an optional port, such as "mirror.corp:8443" or "10.1.0.0/16"';
const MAX_OPENINGS = 200;

const opening: Parser<string> = (value, path) => {
  if (typeof value !== 'string') throw expectedQuietly(path, AN_OPENING, value);
  if (parseOpening(value)) return value;
  throw expected(path, AN_OPENING, withoutToken(value), /:\/\/|\*/.test(value) ? ' It has no scheme or wildcard.' : '');
};

export const allowPrivate: Parser<string[]> = (value, path) => {
  if (Array.isArray(value) && value.length > MAX_OPENINGS)
    throw invalid(`${path} has over ${MAX_OPENINGS} entries. Use ranges.`);
  return listOf(opening)(value, path);
};

const oneHost: Parser<Rule> = (value, path) => {
  const parsed = rule(value, path);
  if (parsed.host.startsWith('*')) throw expected(path, 'one host, with no wildcard', value);
  return parsed;
};

/** What stands here in place of a name often holds the secret itself. */
const header: Parser<string> = (value, path) => {
  if (typeof value !== 'string' || !/^[\w!#$%&'*+.^`|~-]+$/.test(value))
    throw invalid(`${path} must be the name of a header alone, such as "authorization".`);
  const name = value.toLowerCase();
  if (RESERVED_HEADER.test(name)) throw invalid(`${path} is "${name}", which the proxy sets itself. Use another.`);
  return name;
};

export function isHeaderValue(value: unknown): value is string {
  return typeof value === 'string' && value.length <= MAX_VALUE_LENGTH && /^[\t -~]+$/.test(value);
}

const secret: Parser<() => unknown> = (value, path) => {
  if (typeof value === 'function') return () => value();
  if (isHeaderValue(value)) return () => value;
  throw invalid(
    `${path} must be 1 to ${MAX_VALUE_LENGTH} characters of printable ASCII with no newline, or a function that gives that.`,
  );
};

const credentialFields = fields({ host: oneHost, header, value: secret, variable: hostVariableName });

/** It may have no value, as one that a key remembers has not. */
const credentialName: Parser<CredentialRule> = (value, path) => {
  const { host, header, value: read, variable } = credentialFields(value, path);
  if (read && variable) throw invalid(`${path} has both a value and a variable. Keep one.`);
  return {
    ...required(host, `${path}.host`),
    header: required(header, `${path}.header`),
    ...(read && { read }),
    ...(variable && { variable }),
  };
};

const credential: Parser<CredentialRule> = (value, path) => {
  const parsed = credentialName(value, path);
  required(parsed.read ?? parsed.variable, `${path}.value`);
  return parsed;
};

function fewOf<T>(item: Parser<T>): Parser<T[]> {
  return (value, path) => {
    if (Array.isArray(value) && value.length > MAX_RULES)
      throw invalid(`${path} has over ${MAX_RULES} entries. Use wildcards.`);
    return listOf(item)(value, path);
  };
}

/** Stands for a list that was not given, which unlike an empty one leaves a key the list that it remembers. */
export const UNSAID: readonly never[] = Object.freeze([]);

function networkWith(credential: Parser<CredentialRule>): Parser<'public' | boolean | Rules> {
  const ruleFields = fields({
    allow: fewOf(rule),
    deny: fewOf(rule),
    credentials: fewOf(credential),
    publicOnly: boolean,
  });
  return (value, path) => {
    if (typeof value === 'boolean' || value === 'public') return value;
    if (!isRecord(value))
      throw expected(path, '"public", true or false, or rules such as { allow: ["example.com"] }', value);
    return { allow: UNSAID, deny: UNSAID, credentials: UNSAID, ...ruleFields(value, path) };
  };
}

export const network = networkWith(credential);
export const rememberedNetwork = networkWith(credentialName);
