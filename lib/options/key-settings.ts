// Sandbox options as a key's record holds them, with names in place of secrets; and back again.
import type { KeySettings } from '../contract/settings.js';
import { withoutSecrets } from '../policy/egress.js';
import { formatRule, type Rules } from '../policy/network-rules.js';
import { rememberedNetwork } from './network.js';
import { type GivenSpec, sandboxFields } from './sandbox.js';
import { fields, isRecord, listOf, type Parser, timeout } from './schema.js';
import { variableName } from './variables.js';

/** The names whose values a caller does not have. */
export interface Lacking {
  env: readonly string[];
  tokens: readonly string[];
}

function rulesAsStored({ allow, deny, credentials, publicOnly }: Rules): KeySettings['network'] {
  return {
    allow: allow.map(formatRule),
    deny: deny.map(formatRule),
    credentials: credentials.map(({ header, variable, ...rule }) => ({
      host: formatRule(rule),
      header,
      ...(variable && { variable }),
    })),
    ...(publicOnly && { publicOnly }),
  };
}

export function toKeySettings(given: GivenSpec, lacking?: Lacking): KeySettings {
  const { network, mounts, env, egress, ...plain } = given;
  const names = (known: object = {}, others: readonly string[] = []): string[] =>
    [...Object.keys(known), ...others].sort();
  // A clone has no symbols, and shares nothing with the handle.
  return structuredClone({
    ...plain,
    ...(network !== undefined && { network: typeof network === 'object' ? rulesAsStored(network) : network }),
    ...(mounts && { mounts: mounts.map(({ type: _, ...mount }) => mount) }),
    ...(env && { env: names(env, lacking?.env) }),
    ...(egress && { egress: { ...withoutSecrets(egress), tokens: names(egress.tokens, lacking?.tokens) } }),
  });
}

/** JSON has turned Infinity into null. */
const storedTimeout: Parser<number> = (value, path) => timeout(value ?? Infinity, path);

const storedFields = fields({
  ...sandboxFields,
  timeoutMs: storedTimeout,
  pullTimeoutMs: storedTimeout,
  diskMb: (value, path) => sandboxFields.diskMb(value ?? Infinity, path),
  network: rememberedNetwork,
  env: listOf(variableName),
  egress(value, path) {
    const { tokens = [], ...others } = isRecord(value) ? value : ({} as Record<string, unknown>);
    return { bare: sandboxFields.egress(others, path), tokens: listOf(variableName)(tokens, `${path}.tokens`) };
  },
});

/** A setting that this version does not know is an error, since it may be one that isolates. */
export function fromKeySettings(settings: object): { given: GivenSpec; lacking: Lacking } {
  const { env, egress, ...others } = storedFields(settings, 'settings');
  return {
    given: { ...others, ...(env && { env: {} }), ...(egress && { egress: egress.bare }) },
    lacking: { env: env ?? [], tokens: egress?.tokens ?? [] },
  };
}
