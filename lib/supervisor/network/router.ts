import type { Duplex } from 'node:stream';
import { ownRanges } from '../../host/own-ranges.js';
import { proxyFor } from '../../host/proxy.js';
import { HOST_ALIAS } from '../../policy/egress.js';
import { covers, type Endpoint, formatRule } from '../../policy/network-rules.js';
import { ownPlaceOf } from '../../policy/own-addresses.js';
import { type ProxyPolicy, refusalOf, rulesOf } from '../../policy/proxy-policy.js';
import { Denial, HostFault, step } from './refusal.js';
import { Resolver } from './resolver.js';

export interface Origin extends Endpoint {
  /** False for plain HTTP. A tunnel counts as secure. */
  isSecure: boolean;
}

/** A way to a server that the rules allow. */
export interface Route extends Origin {
  /** Each has been checked. Empty if only the host's proxy can resolve the name. */
  addresses: readonly string[];
  /** That of `egress`, or else the host's own. */
  proxy: URL | undefined;
  /** That of `egress`. */
  caCertPath?: string | undefined;
  /** Set if the server is the sandbox's own. Nothing then leaves the sandbox, so no rule or credential applies. */
  turnBack?: () => Promise<Duplex>;
}

/** The sandbox itself, for the clients that send the proxy what NO_PROXY exempts. */
export interface Inside {
  hostname: string | undefined;
  connect(port: number, address: string | undefined): Promise<Duplex>;
}

/** Reads one of the host's variables. */
export type Variable = (name: string) => string | undefined;

export function variablesOf(hostEnv: Readonly<Record<string, unknown>>): Variable {
  return (name) => (typeof hostEnv[name] === 'string' ? hostEnv[name] : process.env[name]);
}

/** Throws if the variable holds no proxy that we can speak to, since going around it is not ours to decide. */
function hostProxyFor(origin: Origin, variable: Variable): URL | undefined {
  if (origin.host === HOST_ALIAS) return undefined;
  const name = origin.isSecure ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const inEitherCase = (upper: string): string | undefined => variable(upper) || variable(upper.toLowerCase());
  const given = { HTTPS_PROXY: inEitherCase(name), NO_PROXY: inEitherCase('NO_PROXY') };
  const proxy = proxyFor(new URL(`https://${formatRule(origin)}`), given);
  if (proxy === undefined) return undefined;
  if (/^https?:/i.test(proxy) && URL.canParse(proxy)) return new URL(proxy);
  throw new HostFault(502, `the host's ${name} is not an http:// or https:// URL`);
}

/** Applies one sandbox's rules. A name that they refuse is never looked up, so not even DNS carries anything out. */
export class Router {
  policy: ProxyPolicy;
  readonly #resolver = new Resolver();
  readonly #variable: Variable;
  readonly #inside: Inside | undefined;

  constructor(policy: ProxyPolicy, variable: Variable, inside?: Inside) {
    this.#inside = inside;
    this.policy = policy;
    this.#variable = variable;
  }

  async find(origin: Origin, signal: AbortSignal): Promise<Route> {
    const inside = this.#inside;
    const own = inside && ownPlaceOf(origin.host, inside.hostname);
    if (own && !this.#isNamed(origin)) {
      const turnBack = (): Promise<Duplex> => inside.connect(origin.port, own.address);
      return { ...origin, addresses: [], proxy: undefined, turnBack };
    }
    this.#require(origin);
    const { egress } = this.policy;
    const proxy = egress
      ? new URL(origin.isSecure ? egress.proxyUrl : egress.httpProxyUrl)
      : hostProxyFor(origin, this.#variable);
    const found = await step(origin, signal, () => this.#resolver.addressesOf(origin.host)).catch((error) => {
      if (proxy && error.status === 502) return [];
      throw error;
    });
    // The rules may have changed meanwhile.
    this.#require(origin);
    const addresses = found.filter((address) => !this.#refusalOf(origin, address));
    // A proxy is given the name, and may take any of its addresses.
    if (proxy || addresses.length === 0) for (const address of found) this.#require(origin, address);
    return { ...origin, addresses, proxy, caCertPath: egress?.caCertPath };
  }

  allows(route: Route): boolean {
    if (route.turnBack) return true;
    return [undefined, ...route.addresses].every((address) => !this.#refusalOf(route, address));
  }

  dropLookups(): void {
    this.#resolver.dropWaiting();
  }

  /** A rule that has the very name or address means the host's, since the sandbox's own needs none. */
  #isNamed(origin: Origin): boolean {
    const { allow, credentials } = rulesOf(this.policy);
    return [...allow, ...credentials].some((rule) => rule.host === origin.host && covers(rule, origin));
  }

  #require(origin: Origin, address?: string): void {
    const reason = this.#refusalOf(origin, address);
    if (reason) throw new Denial(origin, reason);
  }

  #refusalOf(origin: Origin, address: string | undefined): string | undefined {
    const isPublicOnly = this.policy.reach === 'public' || rulesOf(this.policy).publicOnly;
    return refusalOf(this.policy, isPublicOnly ? ownRanges() : [], origin, address);
  }
}
