import tls from 'node:tls';
import { messageOf } from '../../contract/errors.js';
import { lazyImport } from '../../host/lazy-import.js';
import { Unreachable } from '../../link/not-begun.js';
import type { Accept, Names, Served } from '../../link/ports/ports.js';
import { canonicalHost } from '../../policy/network-rules.js';
import { PROXY_PORT, proxyVariables } from '../../policy/network-variables.js';
import { type ProxyPolicy, rulesOf } from '../../policy/proxy-policy.js';
import { unlessAborted } from '../../util/abort.js';
import { after } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import type { Held } from '../shared/held.js';
import type { Link } from '../shared/link.js';
import type { Authority } from './authority.js';
import { EventRate } from './limits.js';
import { NetworkProxy } from './proxy.js';
import { refusalsOf } from './refusals.js';
import { type Inside, variablesOf } from './router.js';

const TAKEOVER_GAP_MS = 500;
const MAX_HOLDERS = 64;

const loadAuthority = lazyImport('@peculiar/asn1-x509', () => import('./authority.js'));

/**
 * One holder's way out of one container.
 *
 * The container's variables name PROXY_PORT, which the first holder serves, as it does the clients that know of no proxy.
 * Any other serves a port of its own, for its
 * own commands, so that they follow its rules and lose nothing when the first leaves; and then it takes PROXY_PORT over.
 */
export class Gateway {
  readonly #link: Link;
  readonly #proxy: NetworkProxy;
  readonly #warn: (reason: string) => void;
  readonly #makeAuthority: () => Promise<Authority>;
  readonly #accept: Accept = (socket, target) => this.#proxy.accept(socket, target);
  readonly #names: Names = {
    portsOf: (name) => this.#proxy.portsOf(name),
    warn: (problem) =>
      this.#warnOnce(`Only clients that use the proxy's variables can reach the network, since ${problem}.`),
  };
  readonly #inside: Inside = {
    hostname: undefined,
    connect: (port, address) => this.#link.ports.connect(port, address),
  };
  #authority: Promise<Authority> | undefined;
  #isTrusted = false;
  /** The port that our commands are told of. */
  #served: Served | undefined;
  #cancelTakeover = (): void => {};
  readonly #problems = new EventRate();

  constructor({ emit, store, settings }: Context, key: string, { link, container }: Held, policy: ProxyPolicy) {
    this.#link = link;
    this.#warn = (reason) => emit({ type: 'warning', key, reason });
    this.#makeAuthority = async () => new (await loadAuthority()).Authority(store.identity().salt, container.id);
    this.#proxy = new NetworkProxy(policy, {
      authority: () => this.#getAuthority(),
      variable: variablesOf(settings.hostEnv),
      inside: this.#inside,
      onDenied: (refusal) => refusalsOf(link).add(refusal, () => emit({ type: 'denied', key, ...refusal })),
      warn: this.#warn,
    });
  }

  get isCarrying(): boolean {
    return this.#proxy.isCarrying;
  }

  setPolicy(policy: ProxyPolicy): void {
    this.#proxy.setPolicy(policy);
  }

  /** A failure here must not keep a call from the sandbox: it goes on with no network. */
  async open(signal: AbortSignal): Promise<void> {
    try {
      if (rulesOf(this.#proxy.policy).credentials.length > 0 && !this.#isTrusted) await this.#installTrust(signal);
      await unlessAborted(this.#ensureListening(), signal);
      this.#inside.hostname ??= await this.#readHostname(signal);
    } catch (error) {
      signal.throwIfAborted();
      // The call is about to find that out, and to get a new link.
      if (error instanceof Unreachable && !(await unlessAborted(this.#link.isReachable(), signal))) return;
      this.#warnOnce(`The sandbox has no network until its next command. ${messageOf(error)}`);
    }
  }

  #warnOnce(problem: string): void {
    if (this.#problems.admits(problem)) this.#warn(problem);
  }

  #getAuthority(): Promise<Authority> {
    this.#authority ??= this.#makeAuthority().catch((error) => {
      this.#authority = undefined;
      throw error;
    });
    return this.#authority;
  }

  async #installTrust(signal: AbortSignal): Promise<void> {
    const authority = (await this.#getAuthority()).certificate;
    await this.#link.installTrust({ authority, roots: tls.rootCertificates.join('\n') }, signal);
    this.#isTrusted = true;
  }

  /** '' if it can't be read. The network works without it. */
  async #readHostname(signal: AbortSignal): Promise<string> {
    const read = await this.#link.files
      .readFile({ start: '/', path: '/proc/sys/kernel/hostname' }, signal)
      .catch(() => undefined);
    signal.throwIfAborted();
    return canonicalHost(read?.toString('latin1', 0, 256).trim() ?? '') ?? '';
  }

  async #ensureListening(): Promise<void> {
    // The agent may have died without our having heard of it yet.
    if (this.#served) await this.#link.ping();
    if ((await this.#takeSharedPort()) || this.#served?.isOpen) return;
    for (let port = PROXY_PORT + 1; port < PROXY_PORT + MAX_HOLDERS; port++) if (await this.#serve(port)) return;
    throw new Error(`Its ports from ${PROXY_PORT} to ${PROXY_PORT + MAX_HOLDERS - 1} are all in use. Free one.`);
  }

  /** If another has it, it is tried again and again. */
  async #takeSharedPort(): Promise<boolean> {
    const isOurs = await this.#serve(PROXY_PORT);
    if (isOurs) this.#cancelTakeover();
    else this.#takeOverLater();
    return isOurs;
  }

  #takeOverLater(): void {
    this.#cancelTakeover();
    this.#cancelTakeover = after(TAKEOVER_GAP_MS, async () => {
      // Unlike a call, a ping wakes no container that somebody has paused.
      if (await this.#link.ping()) await this.#takeSharedPort();
      else if (this.#link.isConnected) this.#takeOverLater();
    });
  }

  async #serve(port: number): Promise<boolean> {
    const served = await this.#link.ports.listen(port, this.#accept, port === PROXY_PORT ? this.#names : undefined);
    if (!served || served === this.#served) return served !== undefined;
    this.#served = served;
    this.#link.setVariables(port === PROXY_PORT ? {} : proxyVariables(port));
    void served.ended.then(() => {
      if (this.#served !== served) return;
      this.#served = undefined;
      this.#cancelTakeover();
      this.#link.setVariables({});
      this.#proxy.hangUp();
    });
    return true;
  }
}
