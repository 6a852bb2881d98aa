import { SandboxError } from '../../contract/errors.js';
import type { Remembered } from '../../contract/settings.js';
import type { Egress, Spec } from '../../contract/spec.js';
import { forwardedNames, forwardedValues, withheldNames } from '../../options/forwarding.js';
import { type Lacking, toKeySettings } from '../../options/key-settings.js';
import { DEFAULT_SPEC, defaultsOf, type GivenSpec, withPlainLimits } from '../../options/sandbox.js';
import { dropsBundledCa, guardedVariables, variableClashes, withEgress, withNodeOptions } from '../../policy/egress.js';
import { type Default, type Fingerprint, fingerprintOf, type Hashes, hashSettings } from '../../policy/fingerprint.js';
import { unhonoured } from '../../policy/isolation.js';
import { type CredentialRule, denialGaps, type Rules } from '../../policy/network-rules.js';
import { OWN_PROXY, proxyOverrides, withProxy } from '../../policy/network-variables.js';
import type { ProxyPolicy } from '../../policy/proxy-policy.js';
import { parseOpening, proxiesIn } from '../../policy/public-network.js';
import { variableHashes } from '../../policy/variables.js';
import type { Context } from '../shared/context.js';
import { chooseNetwork, type NetworkChoice } from './network-choice.js';
import { checkProjectSettings, withBuiltImage } from './project.js';

const BUNDLED_CA_WARNING =
  "--use-bundled-ca was taken out of NODE_OPTIONS: with it, Node would not trust the proxy's certificate.";

type Variables = Readonly<Record<string, string>>;
type Warn = (reason: string) => void;

/** What a config has from its key's record, besides the settings themselves. */
export interface Heritage extends Required<Omit<Remembered, 'settings'>> {
  lacking: Lacking;
  /** The caller changes only what it names, so a new variable needs no new container. */
  addsToRecord: boolean;
  /** Whether the caller left this setting to the key. A container is not replaced over one. */
  leaves(name: string): boolean;
}

const NO_HERITAGE: Heritage = {
  ...{ choosers: {}, unknown: [], backend: {}, lacking: { env: [], tokens: [] } },
  ...{ addsToRecord: false, leaves: () => false },
};

function withValues(rules: Rules, hostEnv: Readonly<Record<string, unknown>>): Rules {
  const withValue = (credential: CredentialRule): CredentialRule => {
    const { variable } = credential;
    return variable && hostEnv[variable] ? { ...credential, read: () => hostEnv[variable] } : credential;
  };
  return { ...rules, credentials: rules.credentials.map(withValue) };
}

/** A handle's settings, and all that follows from them without any I/O. */
export class SandboxConfig {
  readonly spec: Spec;
  /** Apart from the spec, which backends see. */
  readonly network: NetworkChoice;
  readonly given: GivenSpec;
  readonly heritage: Heritage;
  readonly forwardedNames: string[];
  readonly #context: Context;
  readonly #backendWarnings: string[];
  #fingerprint: Fingerprint | undefined;
  #proxyPolicy: ProxyPolicy | undefined;

  constructor(context: Context, said: GivenSpec, heritage = NO_HERITAGE) {
    const given = withBuiltImage(said);
    const { backend } = context;
    this.#context = context;
    this.given = given;
    this.heritage = heritage;
    const { network, ...others } = withPlainLimits(given);
    const isSaid = !('network' in this.#defaults);
    const asked = typeof network === 'object' ? withValues(network, context.settings.hostEnv) : network;
    this.network = chooseNetwork(backend, isSaid || asked !== 'public' ? asked : undefined, given.egress);
    const forBackend = { ...others, ...(network !== undefined && { network: this.network.forBackend }) };
    this.spec = { ...DEFAULT_SPEC, ...others, network: this.network.forBackend };
    checkProjectSettings(this.spec, backend);
    this.#backendWarnings = [...this.network.warnings, ...(backend.checkSpec?.(this.spec, forBackend) ?? [])];
    const refused = unhonoured(backend.capabilities, forBackend);
    if (refused.length > 0) {
      throw new SandboxError(
        'UNSUPPORTED',
        `The ${backend.name} backend does not say that it honours ${refused.join(', ')}. Drop that, or use a backend that does, such as docker().`,
      );
    }
    this.forwardedNames = forwardedNames(this.spec);
  }

  get rules(): Rules | undefined {
    return typeof this.network.reach === 'object' ? this.network.reach : undefined;
  }

  /** Those that `forwardEnv` names, which a container's own variables don't show. */
  get forwardedProxies(): string[] {
    return proxiesIn(forwardedValues(this.forwardedNames, this.#context.settings.hostEnv));
  }

  /** The exceptions to `'public'`, with the proxies that the sandbox is told of. */
  get openings(): string[] {
    const proxies = proxiesIn(this.network.isProxied ? this.spec.env : this.env);
    return [...new Set([...this.spec.allowPrivate, ...proxies, ...this.forwardedProxies])];
  }

  /** For a container whose way out is the host's proxy. */
  get proxyPolicy(): ProxyPolicy | undefined {
    const { reach } = this.network;
    if (reach === false) return undefined;
    this.#proxyPolicy ??= {
      reach,
      open: this.openings.flatMap((text) => parseOpening(text) ?? []),
      egress: this.spec.egress,
    };
    return this.#proxyPolicy;
  }

  get fingerprint(): Fingerprint {
    const { store, backend } = this.#context;
    const fixed = { ...this.spec, network: this.network.fixed };
    this.#fingerprint ??= fingerprintOf(store.identity().salt, fixed, this.#defaults, backend.settings);
    return this.#fingerprint;
  }

  get #defaults(): Record<string, Default> {
    const inherited = Object.entries(this.heritage.choosers).map(([name, chooser]) => [name, { chooser, former: [] }]);
    return { ...defaultsOf(this.given), ...Object.fromEntries(inherited) };
  }

  get variableHashes(): Hashes {
    return variableHashes(this.#context.store.identity().salt, this.spec.env, this.heritage.lacking.env);
  }

  /** For the key's record. */
  get remembered(): Remembered {
    const { store, backend: own } = this.#context;
    const { lacking, unknown } = this.heritage;
    const settings = toKeySettings(this.given, lacking);
    // It is closed only for as long as nobody has said what it was.
    if (unknown.includes('network')) delete settings.network;
    const choosers = Object.entries(this.#defaults).flatMap(([name, { chooser }]) =>
      name in settings ? [[name, chooser]] : [],
    );
    const backend = {
      ...this.heritage.backend,
      ...hashSettings(store.identity().salt, { ...own.settings, ...own.dataSettings }),
    };
    return {
      settings,
      ...(choosers.length > 0 && { choosers: Object.fromEntries(choosers) }),
      ...(unknown.length > 0 && { unknown }),
      ...(Object.keys(backend).length > 0 && { backend }),
    };
  }

  /** The container's variables. */
  get env(): Variables {
    const egress = this.steering;
    if (egress) return withEgress(egress, this.spec.env);
    return this.network.isProxied ? withProxy(this.spec.env) : this.spec.env;
  }

  /** Egress as the sandbox sees it. Behind the host's proxy, that stands in for the other, and keeps its password. */
  get steering(): Egress | undefined {
    const { egress } = this.spec;
    return egress && this.network.isProxied ? { ...egress, proxyUrl: OWN_PROXY, httpProxyUrl: OWN_PROXY } : egress;
  }

  /** Said each time a process attaches. */
  get warnings(): string[] {
    const withheld = withheldNames(this.spec).map(
      (name) =>
        `${name} was withheld: it is one of the host's own credentials. To pass it anyway, put it in forwardEnv.`,
    );
    return [
      ...this.#backendWarnings,
      ...withheld,
      ...(this.rules ? denialGaps(this.rules) : []),
      ...(this.rules && !this.spec.egress
        ? proxyOverrides([...Object.keys(this.spec.env), ...this.forwardedNames])
        : []),
      ...(this.spec.egress && dropsBundledCa(this.spec.env) ? [BUNDLED_CA_WARNING] : []),
    ];
  }

  /** The ways in which the settings themselves undo egress. */
  get egressClashes(): string[] {
    const [egress, env] = [this.steering, this.spec.env];
    if (!egress) return [];
    const unknownValues = Object.fromEntries(this.forwardedNames.map((name) => [name, undefined]));
    return [
      ...(Object.keys(egress.tokens).length + this.heritage.lacking.tokens.length === 0 ? ['there are no tokens'] : []),
      ...variableClashes(egress, 'env', env),
      ...variableClashes(egress, 'forwardEnv or passthroughEnv', unknownValues),
      ...(this.#context.backend.checkEgress?.(guardedVariables(egress)) ?? []),
    ];
  }

  /** Enforced, any problem is a refusal. Otherwise each is a warning, and the user has their way. */
  judgeEgress(problems: readonly string[], warn: Warn): void {
    if (problems.length > 0 && this.spec.egress?.enforce) {
      throw new SandboxError(
        'EGRESS_REFUSED',
        `Egress is enforced, but ${problems.join('; ')}. Mend that, or set egress.enforce to false.`,
      );
    }
    for (const problem of problems) warn(`Traffic may fail, or bypass the egress proxy: ${problem}.`);
  }

  /** The variables of one command, read afresh so that a rotated token takes effect at once. */
  variablesFor(env: Variables, warn: Warn): { env: Variables; forwarded: Variables } {
    const forwarded = forwardedValues(this.forwardedNames, this.#context.settings.hostEnv);
    const egress = this.steering;
    if (!egress) return { env, forwarded };
    this.judgeEgress(
      [...(egress.enforce ? this.egressClashes : []), ...variableClashes(egress, "the command's env", env)],
      warn,
    );
    if (dropsBundledCa({ ...forwarded, ...env })) warn(BUNDLED_CA_WARNING);
    const trusting = (values: Variables): Variables => ('NODE_OPTIONS' in values ? withNodeOptions(values) : values);
    return { env: trusting(env), forwarded: trusting(forwarded) };
  }
}
