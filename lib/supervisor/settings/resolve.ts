// Lays what a caller said over what its key remembers. docs/settings.md has the rules.
import { messageOf, SandboxError } from '../../contract/errors.js';
import type { Remembered } from '../../contract/settings.js';
import { fromKeySettings, type Lacking } from '../../options/key-settings.js';
import { UNSAID } from '../../options/network.js';
import { defaultsOf, type GivenSpec, overlay } from '../../options/sandbox.js';
import { CERTIFICATE, hashSettings, OPTIONAL_MOUNTS, RECIPE } from '../../policy/fingerprint.js';
import { keyId } from '../../policy/identity.js';
import type { CredentialRule, Rules } from '../../policy/network-rules.js';
import type { Context } from '../shared/context.js';
import { type Heritage, SandboxConfig } from './sandbox-config.js';
import { ALL_UNKNOWN, RULES_UNKNOWN } from './unrecorded.js';
import type { Access } from './want.js';

/** What a key keeps against a host that does not mention it. */
const KEPT_UNLESS_SAID = ['image', 'network'];
const PART_OF: Readonly<Record<string, string>> = {
  [OPTIONAL_MOUNTS]: 'mounts',
  [CERTIFICATE]: 'egress',
  [RECIPE]: 'image',
};

function only<T>(map: Readonly<Record<string, T>>, isWanted: (name: string) => boolean): Record<string, T> {
  return Object.fromEntries(Object.entries(map).filter(([name]) => isWanted(name)));
}

/** Rules that are added to a record keep each list that they don't give. */
function addRules(own: Rules, stored: Rules): Rules {
  const chosen = <T>(ours: readonly T[], theirs: readonly T[]): readonly T[] => (ours === UNSAID ? theirs : ours);
  return {
    allow: chosen(own.allow, stored.allow),
    deny: chosen(own.deny, stored.deny),
    credentials: chosen(own.credentials, stored.credentials),
    publicOnly: own.publicOnly ?? stored.publicOnly,
  };
}

/** Another handle of this supervisor may have given the value of a credential that the record only names. */
function withKnownValues(rules: Rules, known: readonly CredentialRule[]): Rules {
  const withValue = (named: CredentialRule): CredentialRule => {
    const isIt = ({ host, port, header }: CredentialRule): boolean =>
      host === named.host && port === named.port && header === named.header;
    return named.read || named.variable ? named : { ...named, read: known.find(isIt)?.read };
  };
  return { ...rules, credentials: rules.credentials.map(withValue) };
}

/** Nobody has said that a visitor's commands may see the host's variables, or go through a proxy of the visitor's. */
export function visitorConfig(context: Context, own: GivenSpec, stored: GivenSpec = {}): SandboxConfig {
  const {
    egress: _,
    build: __,
    ...given
  } = { ...own, ...stored, env: own.env ?? {}, forwardEnv: [], passthroughEnv: [] };
  return new SandboxConfig(context, { ...given, ...(typeof given.network === 'object' && { network: false }) });
}

function combine(context: Context, key: string, { config, startFrom }: Access, known: Remembered): SandboxConfig {
  const own = config.given;
  if (startFrom === 'visit') return visitorConfig(context, own, fromKeySettings(known.settings).given);

  const addsToRecord = startFrom === 'record';
  const defaults = defaultsOf(own);
  const isSaid = (name: string): boolean => (name === 'build' ? isSaid('image') : name in own && !(name in defaults));
  const isAddedTo = (name: string): boolean => addsToRecord && ['env', 'labels', 'network'].includes(name);
  // Of two defaults that a loader chose, today's wins.
  const isInherited = (name: string): boolean =>
    (addsToRecord || KEPT_UNLESS_SAID.includes(name)) && !isSaid(name) && !(name in own && known.choosers?.[name]);
  const stored = fromKeySettings(only({ ...known.settings }, (name) => isInherited(name) || isAddedTo(name)));
  const unknown = (known.unknown ?? []).filter((name) => {
    if (name === RULES_UNKNOWN) return !isSaid('network');
    return addsToRecord && (name === ALL_UNKNOWN ? Object.keys(own).length === 0 : !isSaid(name));
  });
  const inherited = only<unknown>({ ...stored.given }, isInherited);
  if (!addsToRecord && unknown.length === 0 && Object.keys(inherited).length === 0) return config;

  const given: GivenSpec = { ...overlay(stored.given, own), ...inherited };
  if (typeof own.network === 'object' && typeof stored.given.network === 'object' && addsToRecord)
    given.network = addRules(own.network, stored.given.network);
  const latest = context.history.latestPolicy(keyId(key))?.reach;
  if (typeof given.network === 'object' && typeof latest === 'object')
    given.network = withKnownValues(given.network, latest.credentials);
  if (unknown.includes('network')) given.network = false;

  const ownBackend = hashSettings(context.store.identity().salt, context.backend.settings);
  const lacking: Lacking = { ...stored.lacking, env: stored.lacking.env.filter((name) => !(name in (own.env ?? {}))) };
  const heritage: Heritage = {
    ...{ lacking, addsToRecord, unknown },
    choosers: only(known.choosers ?? {}, (name) => name in inherited),
    backend: addsToRecord ? (known.backend ?? {}) : {},
    leaves(part) {
      const name = PART_OF[part] ?? part;
      return name in inherited || (addsToRecord && !(name in own) && !(name in ownBackend));
    },
  };
  return new SandboxConfig(context, given, heritage);
}

/** The settings that a call runs with. No I/O. */
export function resolveConfig(
  context: Context,
  key: string,
  access: Access,
  known: Remembered | undefined,
): SandboxConfig {
  if (access.startFrom === 'defaults' || !known) return access.config;
  try {
    return combine(context, key, access, known);
  } catch (error) {
    if (!(error instanceof SandboxError)) throw error;
    const fix = 'Give that setting anew, or start from the defaults with --forget.';
    const message = `The settings that the key ${JSON.stringify(key)} remembers can't be used here. ${messageOf(error)} ${fix}`;
    throw new SandboxError(error.code, message, { cause: error });
  }
}
