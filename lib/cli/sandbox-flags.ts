// Every sandbox option as a flag. Only `egress` needs a file.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { NetworkRules } from '../contract/network.js';
import type { SandboxOptions } from '../contract/spec.js';
import { DEFAULT_SPEC, sandboxFields } from '../options/sandbox.js';
import { invalid } from '../options/schema.js';
import { formatDuration } from '../util/durations.js';
import { parseDuration } from './duration-flag.js';
import { buildFlag, serviceFlag } from './project-flags.js';
import { addRuleOptions, credentialFrom, type RuleFlags } from './rule-flags.js';

export interface SettingFlags extends RuleFlags {
  network?: boolean;
  publicNetwork?: boolean;
}

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Write a whole number.');
  return Number(text);
}

function mebibytes(text: string): number {
  const [, digits, unit = 'm'] = /^(\d+)(?:([mg])(?:i?b)?)?$/i.exec(text) ?? [];
  if (!digits) throw new InvalidArgumentError('Write a whole number of MiB, such as 512, or of GiB, such as 2g.');
  return Number(digits) * (unit.toLowerCase() === 'g' ? 1024 : 1);
}

const orWord = (word: string, value: unknown) => (text: string) => (text === word ? value : mebibytes(text));

function decimal(text: string): number {
  if (!/^\d*\.?\d+$/.test(text)) throw new InvalidArgumentError('Write a number, such as 2 or 0.5.');
  return Number(text);
}

const more = (text: string, earlier: string[] = []): string[] => [...earlier, text];

type Setting = Exclude<keyof SandboxOptions, 'network' | 'egress' | 'timeoutMs'>;
type Flag = [flag: string, help: string, parse?: (text: string, earlier: never) => unknown];

const FLAGS: Readonly<Record<Setting, Flag>> = {
  image: ['--image <image>', 'the image to use; an unused container of another is replaced'],
  project: ['--project <folder>', 'start /workspace as a private copy of this folder'],
  build: ['--build <dockerfile>', 'build the image from this file of the project, or from "devcontainer"', buildFlag],
  setup: ['--setup <command>', 'run this once, before the first command'],
  services: ['--service <name[:port]=command>', 'keep this running; may be repeated', serviceFlag],
  allowPrivate: [
    '--allow-private <hosts>',
    'private places to reach besides the internet, such as mirror.corp,10.1.0.0/16; may be repeated',
    (text, earlier: string[] = []) => [...earlier, ...text.split(',').map((entry) => entry.trim())],
  ],
  mounts: ['--mount <source:target[:ro]>', 'show a folder of this machine in the sandbox; may be repeated', more],
  env: ['--env <name[=value]>', "a variable for the sandbox; without a value, it has this shell's", more],
  forwardEnv: ['--forward-env <name>', "a variable that each command gets from its caller's environment", more],
  passthroughEnv: [
    '--passthrough-env <name>',
    "the same, unless it is a model provider's or a chat platform's key",
    more,
  ],
  cpus: ['--cpus <count>', 'the most CPUs to use, or 0 for all', decimal],
  memoryMb: [
    '--memory <MiB>',
    "the most memory to use, or 0 for any amount (default: auto, half of the engine's)",
    orWord('auto', 'auto'),
  ],
  pids: [
    '--pids <count>',
    `the most processes and threads, or 0 for any number (default: ${DEFAULT_SPEC.pids})`,
    wholeNumber,
  ],
  diskMb: [
    '--disk <MiB>',
    'the most that its files may take; 0 leaves each disk a reserve, and "unlimited" none (default: 0)',
    orWord('unlimited', Infinity),
  ],
  shmMb: ['--shm <MiB>', 'the size of /dev/shm', mebibytes],
  tmpMb: ['--tmp <MiB>', "keep /tmp in memory, at this size (default: 0, on the container's disk)", mebibytes],
  user: ['--user <uid:gid>', 'who runs the commands, or "host" for you (default: the image\'s user)'],
  cwd: ['--workdir <path>', `a shell's first directory, or "image" (default: ${DEFAULT_SPEC.cwd})`],
  workspace: ['--workspace <place>', 'where the files are: disk or memory (default: disk)'],
  lifetime: ['--lifetime <lifetime>', 'persistent; or session or turn, to remove the container at the end'],
  entrypoint: ['--entrypoint <choice>', 'auto skips the entrypoint of the image, and image runs it'],
  labels: ['--label <name=value>', 'a label for the container; may be repeated', more],
  pull: ['--pull <when>', 'missing, always or never (default: missing)'],
  pullTimeoutMs: [
    '--pull-timeout <duration>',
    `or "never" (default: ${formatDuration(DEFAULT_SPEC.pullTimeoutMs)})`,
    parseDuration,
  ],
  onChange: ['--on-change <choice>', 'for a container with other settings: replace, when-idle or refuse'],
};

export function addSandboxOptions(command: Command, owner: 'key' | 'template' = 'key'): Command {
  command.optionsGroup(owner === 'key' ? 'Settings, which the key remembers:' : 'Settings of the default template:');
  if (owner === 'key') command.option('--forget', 'start from the defaults, and not from what the key remembers');
  command
    .option('--config <file>', 'sandbox options in JSON or YAML; flags win over it')
    .option('--public-network', 'reach the public internet and nothing else (the default)')
    .option('--network', 'reach everything: the host, the LAN and other sandboxes too')
    .option('--no-network', 'leave the sandbox only its own loopback');
  addRuleOptions(command).option(
    '--credential <host:header=variable>',
    "add a header to that host's requests, with a value that the sandbox never sees",
    more,
  );
  for (const [flag, help, parse] of Object.values(FLAGS)) {
    const option = new Option(flag, help);
    command.addOption(parse ? option.argParser(parse as (text: string) => unknown) : option);
  }
  return command.optionsGroup('Options:');
}

function pairs(flag: string, texts: readonly string[], whenBare: (name: string) => string | undefined): object {
  return Object.fromEntries(
    texts.map((text) => {
      const [name = '', ...rest] = text.split('=');
      const value = rest.length > 0 ? rest.join('=') : whenBare(name);
      // What was written is not shown: with its name forgotten, it is the value.
      if (value === undefined)
        throw invalid(`One ${flag} names a variable that is not set. Write NAME=VALUE, or export it.`);
      return [name, value];
    }),
  );
}

/** `--allow`, `--deny` and `--credential` each change their own list of the rules in `base`. */
function networkFrom(
  { network, publicNetwork, allow, deny, credential }: SettingFlags,
  base: SandboxOptions['network'],
): SandboxOptions['network'] {
  const hasRules = allow || deny || credential;
  if (publicNetwork && (hasRules || network !== undefined))
    throw invalid('--public-network and the other network flags each say what may be reached. Give only one.');
  if (!hasRules) return publicNetwork ? 'public' : network;
  if (network === false) throw invalid('--no-network leaves nothing for --allow to open. Give only one.');
  if (network === true) throw invalid('--network opens all of the network, and --allow a part of it. Give only one.');
  const rules: NetworkRules = {
    ...(allow && { allow }),
    ...(deny && { deny }),
    ...(credential && { credentials: credential.map(credentialFrom) }),
  };
  return { ...(typeof base === 'object' && base), ...rules };
}

/** The flags, laid over the settings of a file. Mounts, variables and labels are added to the file's. */
export function withFlags(base: SandboxOptions, flags: SettingFlags): SandboxOptions {
  const values: Record<string, unknown> = { ...flags };
  const settings: Record<string, unknown> = { ...base };
  for (const [setting, [flag]] of Object.entries(FLAGS) as [Setting, Flag][]) {
    const option = new Option(flag);
    const [name, given] = [option.long ?? flag, values[option.attributeName()]];
    if (given === undefined) continue;
    if (setting === 'env')
      settings.env = { ...base.env, ...pairs(name, given as string[], (variable) => process.env[variable]) };
    else if (setting === 'services') settings.services = { ...base.services, ...(given as object) };
    else if (setting === 'labels') settings.labels = { ...base.labels, ...pairs(name, given as string[], () => '') };
    else
      settings[setting] = Array.isArray(given)
        ? [...((base[setting] as unknown[] | undefined) ?? []), ...given]
        : given;
    sandboxFields[setting](settings[setting], name);
  }
  if (values.build && !values.image) delete settings.image;
  if (values.image && !values.build) delete settings.build;
  const network = networkFrom(flags, base.network);
  return { ...settings, ...(network !== undefined && { network }) };
}
