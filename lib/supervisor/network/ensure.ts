import { lazyImport } from '../../host/lazy-import.js';
import { changedSettings } from '../../policy/fingerprint.js';
import type { Hold } from '../key/hold.js';
import type { Want } from '../settings/want.js';
import type { Held } from '../shared/held.js';
import type { Link } from '../shared/link.js';
import type { Gateway } from './gateway.js';

const loadGateway = lazyImport("sandkeeper's proxy", () => import('./gateway.js'));

/** Each ends with its link. */
const gateways = new WeakMap<Link, Gateway>();

/** Puts a call's rules in force before it begins, and brings the network back if it has died. */
export async function ensureNetwork({ context, key, id }: Hold, held: Held, want: Want): Promise<void> {
  if (!want.config.rules) return;
  const isCompared = want.settings === 'compare';
  if (!isCompared && changedSettings(want.config.fingerprint, held.container.labels).includes('network')) return;

  if (isCompared) context.history.rulesGiven(id, want.config.rules);
  // A look at the jobs, or a forward, keeps them connected, but an old handle's must not bring back the rules of its day.
  const rules = context.history.latestRules(id) ?? want.config.rules;

  const known = gateways.get(held.link);
  const gateway = known ?? new (await loadGateway()).Gateway(context, key, held, rules);
  gateways.set(held.link, gateway);
  held.traffic = gateway;
  gateway.setRules(rules);
  await gateway.open(want.signal);
}
