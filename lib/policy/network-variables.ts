import { OWN_SERVERS } from './own-addresses.js';

/** On the sandbox's loopback. It is in the variables of every container with rules, so it can never change. */
export const PROXY_PORT = 13_128;

export const OWN_PROXY = `http://127.0.0.1:${PROXY_PORT}`;

const PROXY_NAMES = ['HTTPS_PROXY', 'HTTP_PROXY', 'https_proxy', 'http_proxy'];

type Variables = Readonly<Record<string, string>>;

export function proxyVariables(port: number): Variables {
  return Object.fromEntries(PROXY_NAMES.map((name) => [name, `http://127.0.0.1:${port}`]));
}

/** The variables of a container with rules. The user's come last: the worst that they can do is lead nowhere. */
export function withProxy(env: Variables): Variables {
  const exempt = env.NO_PROXY ?? env.no_proxy ?? OWN_SERVERS;
  return { ...proxyVariables(PROXY_PORT), NO_PROXY: exempt, no_proxy: exempt, NODE_USE_ENV_PROXY: '1', ...env };
}

export function proxyOverrides(names: readonly string[]): string[] {
  return PROXY_NAMES.filter((name) => names.includes(name)).map(
    (name) =>
      `${name} is given to the sandbox, where only the proxy of its network rules can be reached. Leave it out: the host's own is used by itself.`,
  );
}
