import { type Command, InvalidArgumentError } from 'commander';
import type { NetworkCredential, NetworkRules } from '../contract/network.js';
import { A_RULE } from '../options/network.js';
import { invalid } from '../options/schema.js';
import { parseRule } from '../policy/network-rules.js';

export interface RuleFlags {
  allow?: string[];
  deny?: string[];
  credential?: string[];
}

export const NOTHING_ALLOWED = "--deny makes exceptions to --allow. For any other public host, add --allow '*'.";

function moreRules(text: string, earlier: string[] = []): string[] {
  const rules = text.split(',').map((rule) => rule.trim());
  if (!rules.every(parseRule)) throw new InvalidArgumentError(`Write ${A_RULE}.`);
  return [...earlier, ...rules];
}

export function addRuleOptions(command: Command): Command {
  return command
    .option('--allow <hosts>', "the only hosts to reach, such as pypi.org,'*.debian.org'; may be repeated", moreRules)
    .option('--deny <hosts>', 'exceptions to --allow', moreRules);
}

/** No error shows what was written, since it may be the secret itself. */
export function credentialFrom(text: string): NetworkCredential {
  const [, host, header, variable] = /^([^=]+):([^:=]+)=([A-Za-z_]\w*)$/.exec(text) ?? [];
  if (!host || !header || !variable)
    throw invalid('Write --credential as HOST:HEADER=VARIABLE, where VARIABLE is the name of an environment variable.');
  if (!process.env[variable])
    throw invalid(
      `The variable that --credential names for ${host} is not set. Export it, and give its name without "$".`,
    );
  return { host, header, variable };
}

export function rulesFrom({ allow, deny }: RuleFlags): NetworkRules | undefined {
  if (deny && !allow) throw invalid(NOTHING_ALLOWED);
  return allow && { allow, deny };
}
