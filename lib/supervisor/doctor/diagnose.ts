import type { Diagnosis } from '../../contract/backend.js';
import { network } from '../../options/network.js';
import { overlay, sandboxOptions } from '../../options/sandbox.js';
import { fields, oneOf, text } from '../../options/schema.js';
import { SandboxConfig } from '../settings/sandbox-config.js';
import type { Context } from '../shared/context.js';
import { checkEgress, checkEngine, checkStateDir } from './checks.js';
import { checkRules } from './rules.js';
import { checkStrays } from './strays.js';

const diagnoseOptions = fields({ only: oneOf('state'), network, egress: fields({ proxyUrl: text, caCertPath: text }) });

async function checkState(context: Context): Promise<Diagnosis[]> {
  // What fails in the second, the other checks explain.
  return context.stateDir ? [checkStateDir(context.stateDir), ...(await checkStrays(context).catch(() => []))] : [];
}

export async function diagnose(context: Context, options: unknown): Promise<Diagnosis[]> {
  const { backend, settings, signal } = context;
  const given = diagnoseOptions(options, 'options');
  if (given.only) return checkState(context);
  const tried = sandboxOptions({ egress: given.egress && { ...given.egress, tokens: {} } }, 'options');
  const config = new SandboxConfig(context, overlay(settings.sandbox, tried));
  const found = await Promise.all([
    checkEngine(backend, signal),
    checkState(context),
    checkRules(context, given.network),
    // A proxy that is only tried says nothing of the host's tokens and variables.
    checkEgress(config, given.egress ? [] : config.egressClashes),
  ]);
  return found.flat();
}
