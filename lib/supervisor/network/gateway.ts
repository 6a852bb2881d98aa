import type { Duplex } from 'node:stream';
import tls from 'node:tls';
import { codeOf, messageOf } from '../../contract/errors.js';
import { lazyImport } from '../../host/lazy-import.js';
import { Unreachable } from '../../link/not-begun.js';
import { canonicalHost, type Rules } from '../../policy/network-rules.js';
import { PROXY_PORT, proxyVariables } from '../../policy/network-variables.js';
import type { Relay } from '../../shell/relay/index.js';
import { NEVER, unlessAborted } from '../../util/abort.js';
import { after, within } from '../../util/timing.js';
import type { Context } from '../shared/context.js';
import type { Held } from '../shared/held.js';
import type { Link } from '../shared/link.js';
import type { Authority } from './authority.js';
import { NetworkProxy } from './proxy.js';
import { refusalsOf } from './refusals.js';
import { type Inside, variablesOf } from './router.js';

const PING_MS = 5000;
const TAKEOVER_GAP_MS = 500;
const MAX_HOLDERS = 64;

const loadAuthority = lazyImport('@peculiar/asn1-x509', () => import('./authority.js'));

/** What is open over one relay. */
interface Opening {
  relay: Relay;
  /** Undefined until one is bound. */
  port: number | undefined;
  cancelTakeover(): void;
}

/**
 * One holder's way out of one container.
 *
 * The container's variables name PROXY_PORT, which the first holder serves. Any other serves a port of its own, for its
 * own commands, so that they follow its rules and lose nothing when the first leaves; and then it takes PROXY_PORT over.
 */
export class Gateway {
  readonly #link: Link;
  readonly #proxy: NetworkProxy;
  readonly #warn: (reason: string) => void;
  readonly #makeAuthority: () => Promise<Authority>;
  readonly #accept = (socket: Duplex): void => this.#proxy.accept(socket);
  readonly #inside: Inside = {
    hostname: undefined,
    connect: async (port, address) => (await this.#link.relay(NEVER)).connect(port, address),
  };
  #authority: Promise<Authority> | undefined;
  #isTrusted = false;
  #opening: Opening | undefined;
  #lastProblem: string | undefined;

  constructor({ emit, store, settings }: Context, key: string, { link, container }: Held, rules: Rules) {
    this.#link = link;
    this.#warn = (reason) => emit({ type: 'warning', key, reason });
    this.#makeAuthority = async () => new (await loadAuthority()).Authority(store.identity().salt, container.id);
    this.#proxy = new NetworkProxy(rules, {
      authority: () => this.#getAuthority(),
      variable: variablesOf(settings.hostEnv),
      inside: this.#inside,
      onDenied: (target, reason) => emit({ type: 'denied', key, ...target, reason }),
      onEachDenial: ({ host, port }, reason) => refusalsOf(link).add({ host, port, reason }),
      warn: this.#warn,
    });
  }

  get isCarrying(): boolean {
    return this.#proxy.isCarrying;
  }

  setRules(rules: Rules): void {
    this.#proxy.setRules(rules);
  }

  /** What may pass, such as the pid limit, must not keep a call from the sandbox: it goes on with no network. */
  async open(need: 'needed' | 'if-possible', signal: AbortSignal): Promise<void> {
    try {
      if (this.#proxy.rules.credentials.length > 0 && !this.#isTrusted) await this.#installTrust(signal);
      await unlessAborted(this.#ensureListening(signal), signal);
      this.#inside.hostname ??= await this.#readHostname(signal);
      this.#lastProblem = undefined;
    } catch (error) {
      signal.throwIfAborted();
      if (need === 'needed' && codeOf(error) === 'UNSUPPORTED') throw error;
      // The call is about to find that out, and to get a new link.
      if (error instanceof Unreachable && !(await unlessAborted(this.#link.isReachable(), signal))) return;
      const problem = messageOf(error);
      if (problem !== this.#lastProblem) this.#warn(`The sandbox has no network until its next command. ${problem}`);
      this.#lastProblem = problem;
    }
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
    const read = await this.#link.readFile('/', '/proc/sys/kernel/hostname', signal, () => {}).catch(() => undefined);
    signal.throwIfAborted();
    return canonicalHost(read?.toString('latin1', 0, 256).trim() ?? '') ?? '';
  }

  async #ensureListening(signal: AbortSignal): Promise<void> {
    // The engine tells of a relay's death some time after the command that killed it has ended.
    if (this.#opening) await within(PING_MS, this.#opening.relay.isListening(PROXY_PORT)).catch(() => {});
    const relay = await this.#link.relay(signal);
    const opening = this.#opening?.relay === relay ? this.#opening : this.#begin(relay);
    if ((await this.#takeSharedPort(opening)) || opening.port !== undefined) return;
    for (let port = PROXY_PORT + 1; port < PROXY_PORT + MAX_HOLDERS; port++) {
      if ((await relay.listen(port, this.#accept)) === 'listening') return this.#use(opening, port);
    }
    throw new Error(`Its ports from ${PROXY_PORT} to ${PROXY_PORT + MAX_HOLDERS - 1} are all in use. Free one.`);
  }

  #begin(relay: Relay): Opening {
    const opening: Opening = { relay, port: undefined, cancelTakeover() {} };
    this.#opening = opening;
    void relay.ended.then(() => {
      opening.cancelTakeover();
      if (this.#opening !== opening) return;
      this.#opening = undefined;
      this.#link.setVariables({});
      this.#proxy.hangUp();
    });
    return opening;
  }

  /** If another has it, it is tried again and again. */
  async #takeSharedPort(opening: Opening): Promise<boolean> {
    const isOurs = (await opening.relay.listen(PROXY_PORT, this.#accept)) === 'listening';
    opening.cancelTakeover();
    if (isOurs) this.#use(opening, PROXY_PORT);
    else opening.cancelTakeover = after(TAKEOVER_GAP_MS, () => this.#takeSharedPort(opening));
    return isOurs;
  }

  #use(opening: Opening, port: number): void {
    opening.port = port;
    this.#link.setVariables(port === PROXY_PORT ? {} : proxyVariables(port));
  }
}
