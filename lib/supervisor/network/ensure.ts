import { lazyImport } from '../../host/lazy-import.js';
import { changedSettings } from '../../policy/fingerprint.js';
import { hasKind } from '../../policy/network-kind.js';
import { notPublic } from '../../policy/public-network.js';
import type { Hold } from '../key/hold.js';
import type { Want } from '../settings/want.js';
import type { Held } from '../shared/held.js';
import type { Link } from '../shared/link.js';
import type { Gateway } from './gateway.js';
import { refusalsOf } from './refusals.js';

const loadGateway = lazyImport("sandkeeper's proxy", () => import('./gateway.js'));

/** Each ends with its link. */
const gateways = new WeakMap<Link, Gateway>();

/** Puts a call's rules in force before it begins, and brings the network back if it has died. */
export async function ensureNetwork({ context, key, id }: Hold, held: Held, want: Want): Promise<void> {
  const { container, link } = held;
  const { config, signal } = want;
  if (hasKind(container, 'fenced')) {
    return link.watchRefusals(
      (target) =>
        refusalsOf(link).add({ ...target, reason: notPublic(target) }, (it) =>
          context.emit({ type: 'denied', key, ...it }),
        ),
      signal,
    );
  }
  // Before there was a label for it, only rules needed the proxy.
  const isProxied = hasKind(container, 'proxied') || config.rules;
  if (!isProxied || !config.proxyPolicy || changedSettings(config.fingerprint, container.labels).includes('network'))
    return;

  if (want.settings === 'compare') context.history.policyGiven(id, config.proxyPolicy);
  // A look at the jobs, or a forward, keeps them connected, but an old handle's must not bring back the rules of its day.
  const policy = context.history.latestPolicy(id) ?? config.proxyPolicy;

  const gateway = gateways.get(link) ?? new (await loadGateway()).Gateway(context, key, held, policy);
  gateways.set(link, gateway);
  held.traffic = gateway;
  gateway.setPolicy(policy);
  await gateway.open(signal);
}
