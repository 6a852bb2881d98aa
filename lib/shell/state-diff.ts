import { isDeepStrictEqual } from 'node:util';
import { MAX_ENVIRONMENT_BYTES, MAX_VARIABLE_BYTES } from '../options/variables.js';
import { digest } from '../policy/identity.js';
import { quote } from './quoting.js';
import type { Snapshot, Variable } from './state-dump.js';

/** A shorter value turns up by chance. */
const MIN_SECRET_LENGTH = 8;

const oneOf = (...names: string[]): RegExp => new RegExp(`^(${names.join(' ').replaceAll(' ', '|')})$`);

const SHELL_OWNED_VARIABLE = oneOf(
  '_ _sk_.* _SANDKEEPER_.* PWD SHLVL SHELLOPTS PPID E?UID LINENO OPTIND IFS TMOUT FUNCNEST',
  'S?RANDOM (EPOCH)?SECONDS EPOCHREALTIME FUNCNAME PIPESTATUS HISTCMD DIRSTACK GROUPS COMP_WORDBREAKS BASH BASHOPTS BASHPID',
  'BASH_(ALIASES ARG[CV]0? CMDS COMMAND EXECUTION_STRING LINENO MONOSECONDS REMATCH SOURCE SUBSHELL VERSINFO VERSION)',
);
/** Unless exported, these are shell options by another name, and options don't carry over. */
const OPTION_VARIABLE = oneOf('POSIXLY_CORRECT GLOBIGNORE BASH_COMPAT BASH_XTRACEFD');
const RUNNER_NEEDS = '_sk_.* builtin command declare eval exec exit export local return set trap unset';
/** scripts/runner.sh can't work with these replaced. */
const RESERVED_FUNCTION = oneOf(RUNNER_NEEDS);
const RESERVED_ALIAS = oneOf(RUNNER_NEEDS, 'case esac in if then elif else fi for while until do done [{}!:[]');

type Secrets = readonly [name: string, value: string][];

export interface StateChange {
  /** File names, and the shell code that each must hold. */
  files: Map<string, string>;
  /** What can't carry over: a variable that is too large, or a function or array that holds a forwarded value. */
  dropped: string[];
}

function* differences<T>(before: Map<string, T>, after: Map<string, T>): Iterable<[string, T | undefined]> {
  for (const [name, value] of after) if (!isDeepStrictEqual(before.get(name), value)) yield [name, value];
  for (const name of before.keys()) if (!after.has(name)) yield [name, undefined];
}

/** A copy of a forwarded value is stored as a reference to its variable, so the value stays out of the sandbox's files. */
function quoteAround(value: string, secrets: Secrets): string {
  const [secret, ...others] = secrets;
  if (!secret) return quote(value);
  const parts = value.split(secret[1]).map((part) => quoteAround(part, others));
  return parts.join(`"\${_sk_forwarded_${secret[0]}-}"`);
}

const isExported = ({ flags }: Variable): boolean => flags.includes('x');
const isArray = ({ flags }: Variable): boolean => /[aA]/.test(flags);
const holdsAny = (secrets: Secrets, text: string): boolean => secrets.some(([, value]) => text.includes(value));

/** Code that gives an unset name this value and these attributes. */
function declaration(name: string, variable: Variable, secrets: Secrets): string {
  const { flags, value, source } = variable;
  const word = quoteAround(value, secrets);
  const letters = flags.replace('r', '');
  // scripts/state.sh makes it read-only later. `cd` must be able to set OLDPWD.
  const lock = flags.includes('r') && name !== 'OLDPWD' ? `; _sk_readonly="$_sk_readonly ${name}"` : '';
  if (letters === '') return `${name}=${word}${lock}`;
  if (letters === 'x') return `export ${name}=${word}${lock}`;
  if (isArray(variable)) return `declare -g${letters} ${name}=${source}${lock}`;
  if (letters.includes('n')) return `declare -g${letters} ${name}=${word}`;
  // The value first, or an integer's would be evaluated.
  return `${name}=${word}; declare -g${letters} ${name}${lock}`;
}

function diffVariables(before: Snapshot, after: Snapshot, ignored: readonly string[], secrets: Secrets): StateChange {
  const change: StateChange = { files: new Map(), dropped: [] };
  const totals = { exported: 0, plain: 0 };
  const kindOf = (variable: Variable): keyof typeof totals => (isExported(variable) ? 'exported' : 'plain');
  for (const variable of after.variables.values()) {
    if (variable.value.length <= MAX_VARIABLE_BYTES) totals[kindOf(variable)] += variable.value.length;
  }
  const canCarry = (variable: Variable): boolean =>
    variable.value.length <= MAX_VARIABLE_BYTES &&
    totals[kindOf(variable)] <= MAX_ENVIRONMENT_BYTES &&
    !(isArray(variable) && holdsAny(secrets, variable.value));

  for (const [name, variable] of differences(before.variables, after.variables)) {
    if (SHELL_OWNED_VARIABLE.test(name) || ignored.includes(name)) continue;
    if (OPTION_VARIABLE.test(name) && variable && !isExported(variable)) continue;
    const file = `v.${digest(16, name)}`;
    // The image or the profile may have given the name other attributes. `unset -v` would go through a reference.
    const unset = `unset -${before.variables.get(name)?.flags.includes('n') ? `n ${name}; unset -` : ''}v ${name}`;
    if (!variable) change.files.set(file, unset);
    else if (canCarry(variable)) change.files.set(file, `${unset}; ${declaration(name, variable, secrets)}`);
    else {
      change.dropped.push(name);
      // An older value would pass for this one. Programs may depend on an exported one, such as PATH, so that stays.
      if (!isExported(variable) && before.variables.has(name)) change.files.set(file, unset);
    }
  }
  return change;
}

/** What changed between two snapshots. `ignored` names the call's own variables; `forwarded` has the host's, as byte strings. */
export function diffState(
  before: Snapshot,
  after: Snapshot,
  ignored: readonly string[],
  forwarded: Readonly<Record<string, string>>,
): StateChange {
  const secrets = Object.entries(forwarded).filter(([, value]) => value.length >= MIN_SECRET_LENGTH);
  const change = diffVariables(before, after, ignored, secrets);
  for (const [name, text] of differences(before.aliases, after.aliases)) {
    if (RESERVED_ALIAS.test(name)) continue;
    const code =
      text === undefined ? `unalias -- ${quote(name)}` : `alias -- ${quote(name)}=${quoteAround(text, secrets)}`;
    if (code.length > MAX_VARIABLE_BYTES) change.dropped.push(name);
    else change.files.set(`a.${digest(16, name)}`, `command ${code}`);
  }
  for (const [name, body] of differences(before.functions, after.functions)) {
    if (RESERVED_FUNCTION.test(name)) continue;
    if (holdsAny(secrets, body ?? '')) change.dropped.push(name);
    else change.files.set(`f.${digest(16, name)}`, body ?? `unset -f ${quote(name)}`);
  }
  return change;
}
