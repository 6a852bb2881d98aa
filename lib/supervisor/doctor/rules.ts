import type { Diagnosis } from '../../contract/backend.js';
import { messageOf } from '../../contract/errors.js';
import { failure } from '../../policy/diagnosis.js';
import { enforcesRules } from '../../policy/isolation.js';
import { denialGaps, formatRule, type Rule, type Rules } from '../../policy/network-rules.js';
import { withSignals } from '../../util/abort.js';
import { dial } from '../network/dial.js';
import { Router, variablesOf } from '../network/router.js';
import { SandboxConfig } from '../settings/sandbox-config.js';
import type { Context } from '../shared/context.js';

const check = 'network rules';

/** Opens a connection as the proxy would, and sends nothing on it. */
async function tryHost(
  rules: Rules,
  { host, port = 443 }: Rule,
  { settings, signal: closing }: Context,
): Promise<Diagnosis> {
  try {
    return await withSignals([closing], async (signal) => {
      const router = new Router({ reach: rules, egress: settings.sandbox.egress }, variablesOf(settings.hostEnv));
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

export async function checkRules(
  context: Context,
  given: Rules | 'public' | boolean | undefined,
): Promise<Diagnosis[]> {
  const { name, capabilities } = context.backend;
  const detail = `${name} ${enforcesRules(capabilities) ? 'can' : "can't"} enforce them`;
  try {
    const { rules } = new SandboxConfig(context, {
      ...context.settings.sandbox,
      ...(given !== undefined && { network: given }),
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
