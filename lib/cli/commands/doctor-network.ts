import type { Diagnosis } from '../../contract/backend.js';
import { messageOf } from '../../contract/errors.js';
import type { NetworkRules } from '../../contract/network.js';
import { network } from '../../options/network.js';
import type { Settings } from '../../options/supervisor.js';
import { enforcesRules } from '../../policy/isolation.js';
import { denialGaps, formatRule, type Rule, type Rules } from '../../policy/network-rules.js';
import { createContext } from '../../supervisor/create-context.js';
import { SandboxConfig } from '../../supervisor/settings/sandbox-config.js';
import type { Context } from '../../supervisor/shared/context.js';
import { withSignals } from '../../util/abort.js';
import { failure } from './doctor-checks.js';

const check = 'network rules';

/** Opens a connection as the proxy would, and sends nothing on it. */
async function tryHost(rules: Rules, { host, port = 443 }: Rule, { settings }: Context): Promise<Diagnosis> {
  const [{ dial }, { Router, variablesOf }] = await Promise.all([
    import('../../supervisor/network/dial.js'),
    import('../../supervisor/network/router.js'),
  ]);
  try {
    return await withSignals([], async (signal) => {
      const router = new Router(rules, variablesOf(settings.hostEnv));
      const route = await router.find({ host, port, isSecure: port !== 80 }, signal);
      (await dial(route, 'bytes', signal)).destroy();
      const way = route.proxy ? ` through the proxy at ${route.proxy.host}` : '';
      return { check, status: 'ok', detail: `${formatRule(route)} can be reached${way}` };
    });
  } catch (error) {
    const fix = "Check the rule, the server, and this process's HTTPS_PROXY and NO_PROXY.";
    return { check, status: 'failed', detail: messageOf(error), fix };
  }
}

export async function checkRules(settings: Settings, given: NetworkRules | undefined): Promise<Diagnosis[]> {
  const context = createContext(settings);
  const { name, capabilities } = context.backend;
  const detail = `${name} ${enforcesRules(capabilities) ? 'can' : "can't"} enforce them`;
  try {
    const { rules } = new SandboxConfig(context, {
      ...settings.sandbox,
      ...(given && { network: network(given, 'network') }),
    });
    if (!rules) return [{ check, status: 'ok', detail: `none are given; ${detail}` }];
    const gaps = denialGaps(rules).map((gap): Diagnosis => ({ ...failure(check, gap), status: 'warning' }));
    const exact = rules.allow.filter(({ host }) => !host.startsWith('*'));
    const tried = await Promise.all(exact.map((rule) => tryHost(rules, rule, context)));
    return [{ check, status: 'ok', detail }, ...gaps, ...tried];
  } catch (error) {
    return [failure(check, error)];
  }
}
