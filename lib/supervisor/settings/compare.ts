// How a container stands to the settings that a caller has for it.
import type { Container } from '../../contract/backend.js';
import type { Remembered } from '../../contract/settings.js';
import { withEgress, withoutSecrets } from '../../policy/egress.js';
import { changedSettings, type Fingerprint, fixedSettings, hashesOf, hashSettings } from '../../policy/fingerprint.js';
import { fences } from '../../policy/isolation.js';
import { hasKind, predatesWalls } from '../../policy/network-kind.js';
import { formatRule } from '../../policy/network-rules.js';
import { differInVariables, hasValue, variablesOf } from '../../policy/variables.js';
import type { Context } from '../shared/context.js';
import type { SandboxConfig } from './sandbox-config.js';
import { RULES_UNKNOWN } from './unrecorded.js';

const NO_FENCE =
  "The engine can't fence this sandbox, so it reaches the public internet through this process: by TCP only, and only while it is held. For the engine's own network, with no walls, set network to true.";

/** Whether the container has this egress, but was made by a caller that lacked its secrets. */
function hasBareEgress({ store }: Context, { spec, fingerprint }: SandboxConfig, { labels }: Container): boolean {
  if (!spec.egress) return false;
  const bare = fixedSettings({ ...spec, egress: withoutSecrets(spec.egress) });
  return hashSettings(store.identity().salt, bare).egress === hashesOf(labels, fingerprint).egress;
}

/** One with egress goes on reaching its proxy directly. */
export const needsRetrofit = ({ network }: SandboxConfig, container: Container): boolean =>
  network.reach === 'public' ? predatesWalls(container) : !network.reach && container.mayBeOpen === true;

function differsInNetwork(
  { backend }: Context,
  config: SandboxConfig,
  container: Container,
  recorded: Remembered | undefined,
): boolean {
  const { reach } = config.network;
  // Such a container is open or fenced as its key's record says. Until there is one, it can be either.
  if (predatesWalls(container) && fences(backend.capabilities) && (reach === 'public' || reach === true))
    return (
      recorded !== undefined &&
      !config.heritage.leaves('network') &&
      (recorded.settings.network === true) !== (reach === true)
    );
  if (!changedSettings(config.fingerprint, container.labels).includes('network')) return false;
  // Whatever the record says of the container, a caller that expects a closed network never gets a laxer one.
  const mayBeLaxer = predatesWalls(container) || hasKind(container, 'open') || hasKind(container, 'fenced');
  return mayBeLaxer || !config.heritage.leaves('network');
}

/** The settings for which the container won't do as it is. */
export function differences(
  context: Context,
  config: SandboxConfig,
  fingerprint: Fingerprint,
  container: Container,
  recorded: Remembered | undefined,
): string[] {
  const { leaves, lacking, addsToRecord } = config.heritage;
  const variables = variablesOf(container.labels);
  const counts = (name: string): boolean => {
    if (name === 'network' || leaves(name)) return false;
    if (name === 'egress') return !hasBareEgress(context, config, container);
    if (name !== 'env') return true;
    return variables ? differInVariables(config.variableHashes, variables, addsToRecord) : lacking.env.length === 0;
  };
  const network = differsInNetwork(context, config, container, recorded) ? ['network'] : [];
  return [...network, ...changedSettings(fingerprint, container.labels).filter(counts)];
}

/** The caller's values that the container was made without. They go with each command. */
export function suppliedTo(context: Context, config: SandboxConfig, container: Container): Record<string, string> {
  const [env, egress] = [config.spec.env, config.steering];
  const variables = variablesOf(container.labels);
  const isMissing = (name: string): boolean =>
    variables ? !hasValue(variables, name) : config.heritage.lacking.env.length > 0;
  const hasNone =
    egress && hasBareEgress(context, config, container) ? withEgress(withoutSecrets(egress), env) : undefined;
  return Object.fromEntries(
    Object.entries(config.env).filter(
      ([name, value]) => (name in env && isMissing(name)) || (hasNone && hasNone[name] !== value),
    ),
  );
}

/** Tells a caller what its commands will run without. */
export function shortfalls(context: Context, config: SandboxConfig, container: Container): string[] {
  const { lacking, unknown, leaves } = config.heritage;
  const variables = variablesOf(container.labels);
  const env = lacking.env.filter((name) => variables && !hasValue(variables, name));
  const tokens = hasBareEgress(context, config, container) ? lacking.tokens : [];
  const forwarded = leaves('forwardEnv')
    ? config.spec.forwardEnv.filter((name) => !context.settings.hostEnv[name])
    : [];
  const credentials = config.rules?.credentials.filter(({ read }) => !read) ?? [];
  const without = (names: readonly string[], why: string): string[] =>
    names.length > 0 ? [`Commands run without ${names.join(', ')}: ${why}.`] : [];
  return [
    ...without(env, 'a key remembers the names of its variables, and not their values. Give them with --env'),
    ...without(
      tokens,
      "a key remembers the names of its egress tokens, and not their values. The host's commands have them",
    ),
    ...without(forwarded, 'the key forwards these variables, and they are not set here'),
    ...credentials.map(({ header, variable, ...rule }) => {
      const why = variable
        ? `${variable} is not set here`
        : 'a key does not remember the value. Give it with --credential';
      return `Requests to ${formatRule(rule)} go without their ${header} header: ${why}.`;
    }),
    ...(hasKind(container, 'proxied') && config.network.fixed === 'public' ? [NO_FENCE] : []),
    ...(unknown.includes('network') || unknown.includes(RULES_UNKNOWN)
      ? [
          "An older sandkeeper did not store this key's network settings, so it gets no network from here. Give --public-network, --allow or the option `network`.",
        ]
      : []),
  ];
}
