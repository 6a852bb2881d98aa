import type { Egress } from '../contract/spec.js';
import { OWN_PROXY } from './network-variables.js';
import { exemptsOnlyOwnServers, OWN_SERVERS } from './own-addresses.js';

export const CERTIFICATE_TARGET = '/etc/ssl/certs/sandkeeper-egress-ca.crt';
export const HOST_ALIAS = 'host.docker.internal';
export const PODMAN_ALIAS = 'host.containers.internal';

const CA_VARIABLES = ['REQUESTS_CA_BUNDLE', 'SSL_CERT_FILE', 'CURL_CA_BUNDLE', 'NODE_EXTRA_CA_CERTS'];
/** We set neither, but either would lead some clients around the proxy. */
const OTHER_PROXY_VARIABLES = ['ALL_PROXY', 'all_proxy'];

type Variables = Readonly<Record<string, string>>;

function asSeenFromSandbox(proxyUrl: string): string {
  if (proxyUrl === OWN_PROXY) return proxyUrl;
  const url = new URL(proxyUrl);
  if (/^(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])$/.test(url.hostname)) url.hostname = HOST_ALIAS;
  return url.href.replace(/\/$/, '');
}

function withoutUser(proxyUrl: string): string {
  const url = new URL(proxyUrl);
  return url.username || url.password ? Object.assign(url, { username: '', password: '' }).href : proxyUrl;
}

/** With no token, and no user or password in a URL. */
export function withoutSecrets(egress: Egress): Egress {
  return {
    ...egress,
    proxyUrl: withoutUser(egress.proxyUrl),
    httpProxyUrl: withoutUser(egress.httpProxyUrl),
    tokens: {},
  };
}

/** The variables that steer clients to the proxy, without the tokens. */
function steeringVariables(egress: Egress): Variables {
  const proxies = {
    HTTPS_PROXY: asSeenFromSandbox(egress.proxyUrl),
    HTTP_PROXY: asSeenFromSandbox(egress.httpProxyUrl),
    NO_PROXY: OWN_SERVERS,
  };
  return Object.fromEntries([
    ...Object.entries(proxies).flatMap(([name, value]) => [name, name.toLowerCase()].map((cased) => [cased, value])),
    ...CA_VARIABLES.map((name) => [name, CERTIFICATE_TARGET]),
  ]);
}

const nodeOptionsOf = (env: Variables): string[] => env.NODE_OPTIONS?.match(/(?:"(?:\\.|[^"\\])*"|\S)+/g) ?? [];
const isBundledCa = (option: string): boolean => option.replaceAll('_', '-') === '--use-bundled-ca';

export function dropsBundledCa(env: Variables): boolean {
  return nodeOptionsOf(env).some(isBundledCa);
}

/** Makes Node trust the proxy's certificate, and keeps the user's other options. */
export function withNodeOptions(env: Variables): Variables {
  const kept = nodeOptionsOf(env).filter((option) => option !== '--use-openssl-ca' && !isBundledCa(option));
  return { ...env, NODE_OPTIONS: [...kept, '--use-openssl-ca'].join(' ') };
}

/** The container's variables. The user's come last: where egress is enforced, a clash has been refused before. */
export function withEgress(egress: Egress, env: Variables): Variables {
  return withNodeOptions({ ...egress.tokens, ...steeringVariables(egress), _SANDKEEPER_EGRESS: '1', ...env });
}

/** How some variables would undo egress. An undefined value stands for one that can't be known. */
export function variableClashes(
  egress: Egress,
  source: string,
  env: Readonly<Record<string, string | undefined>>,
): string[] {
  const steering = steeringVariables(egress);
  return Object.entries(env).flatMap(([name, value]) => {
    if (Object.hasOwn(egress.tokens, name)) return [`${source} names the token variable ${name}`];
    if (/^(NO_PROXY|no_proxy)$/.test(name) && value !== undefined && exemptsOnlyOwnServers(value)) return [];
    const steers = Object.hasOwn(steering, name) || OTHER_PROXY_VARIABLES.includes(name);
    return steers && (value === undefined || value !== steering[name]) ? [`${source} changes ${name}`] : [];
  });
}

/** The names of the variables that egress rests on. */
export function guardedVariables(egress: Egress): string[] {
  return [...Object.keys(withEgress(egress, {})), ...OTHER_PROXY_VARIABLES];
}
