import type { Backend } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Egress, Spec } from '../../contract/spec.js';
import { invalid } from '../../options/schema.js';
import { enforcesRules, fences } from '../../policy/isolation.js';
import type { Rules } from '../../policy/network-rules.js';

type Reach = 'public' | boolean | Rules;

/** How one backend gives a sandbox the network that it is to have. */
export interface NetworkChoice {
  reach: Reach;
  /** The container has no network, and the host's proxy is its way out. */
  isProxied: boolean;
  forBackend: Spec['network'];
  /** For the fingerprint. */
  fixed: Spec['network'] | 'rules' | 'egress';
  warnings: string[];
}

const OWN_NETWORK = 'Use docker() or podman(), with no --network or --pod in extraArgs';

/** `said` is undefined for a default. */
export function chooseNetwork(backend: Backend, said: Reach | undefined, egress: Egress | undefined): NetworkChoice {
  const { name, capabilities } = backend;
  const [canProxy, canFence] = [enforcesRules(capabilities), fences(capabilities)];
  const unsupported = (why: string): Error => new SandboxError('UNSUPPORTED', `The ${name} backend ${why}.`);
  const reach = said ?? 'public';
  const plainly = (network: Spec['network'], warnings: string[] = []): NetworkChoice => {
    return { reach: network, isProxied: false, forBackend: network, fixed: network, warnings };
  };
  const proxied = (fixed: NetworkChoice['fixed']): NetworkChoice => {
    return { reach, isProxied: true, forBackend: false, fixed, warnings: [] };
  };

  if (typeof reach === 'object') {
    if (canProxy) return proxied('rules');
    throw unsupported(
      `can't enforce network rules: it does not promise a container with no network of its own. ${OWN_NETWORK}`,
    );
  }
  if (egress && !reach) throw invalid('egress needs a network to reach its proxy. Drop one of the two.');
  if (egress?.enforce && canProxy) return proxied('egress');
  if (reach !== 'public' || canFence) return plainly(reach);
  if (canProxy) return proxied('public');
  if (said === undefined && !capabilities.isolation) return plainly(true);
  if (said === undefined && capabilities.hasChosenNetwork) {
    return plainly(true, [
      `The settings of the ${name} backend choose the sandbox's network, so it has no walls, and may reach private addresses. If that is meant, set network to true.`,
    ]);
  }
  throw unsupported(`can't keep a sandbox to the public internet. ${OWN_NETWORK}, or set network to true`);
}
