import { choosesNetwork } from '../../backends/docker/egress-clashes.js';
import { parseExtraArgs } from '../../backends/docker/extra-args.js';
import { docker } from '../../backends/docker/index.js';
import { dockerOptions as engineOptions } from '../../backends/docker/options.js';
import type { SupervisorOptions } from '../../contract/api.js';
import type { EgressOptions, SandboxOptions } from '../../contract/spec.js';
import { markDefaults } from '../../options/sandbox.js';
import { count, expectedQuietly, invalid, type Parser } from '../../options/schema.js';
import { variableName, variableValue } from '../../options/variables.js';
import type { HermesHome } from './home.js';
import { warnOfWindowsPath } from './host-paths.js';
import { ironProxyEgress, isProxyEnabled } from './iron-proxy.js';
import { hardeningArguments, hasNetwork } from './isolation.js';
import { pathOf } from './section.js';
import { asOption, flag, numberOf, scalar, sizeInMb } from './spellings.js';
import { workspaceOptions } from './workspace.js';

const cores = numberOf('cores', (value, path) => asOption('cpus', Number(value), path));
const megabytes = numberOf('MB', count);

const argument: Parser<string> = (value, path) => {
  if (typeof value === 'string' && !value.includes('\0')) return value;
  throw expectedQuietly(path, 'one argument', value);
};

/** The engine refuses a second network, even the same one. */
function withoutNetwork(args: readonly string[], path: string): string[] {
  const rest: string[] = [];
  const words = args.values();
  for (const word of words) {
    const [flag, joined] = /^--net(?:work)?(?:=(.*))?$/s.exec(word) ?? [];
    if (flag === undefined) rest.push(word);
    else if ((joined ?? words.next().value) !== 'none')
      throw invalid(`${path} names a network, but container_network or docker_network is off. Drop one of the two.`);
  }
  return rest;
}

function extraArguments({ terminal, sources, warn }: HermesHome, network: boolean): string[] {
  const extraArgs = terminal.list('docker_extra_args', argument);
  const path = `terminal.docker_extra_args (${sources['terminal.docker_extra_args']})`;
  engineOptions({ extraArgs }, `${path}: docker()`);
  for (const { source = '' } of parseExtraArgs(extraArgs).mounts) warnOfWindowsPath(source, path, warn);
  return network ? extraArgs : withoutNetwork(extraArgs, path);
}

/** The names in a list of variables to forward. No entry is shown: what stands in place of a name is often the secret. */
export function variableNames(home: HermesHome, key: 'docker_forward_env' | 'env_passthrough'): string[] {
  const { hostEnv } = home;
  const owners = new Map(Object.entries(hostEnv).map(([name, value]) => [value, name]));
  const names = home.terminal.list(key, (value, path) => {
    const word = scalar(value, path);
    // `${TOKEN}` has been expanded by now, and many a token would pass for a name.
    const owner = word !== '' && !(word in hostEnv) && owners.get(word);
    if (owner) throw invalid(`${path} holds the value of ${owner}. Write the name alone.`);
    try {
      return variableName(word, path);
    } catch {
      throw invalid(`${path} must be a variable's name alone, such as GITHUB_TOKEN.`);
    }
  });
  for (const name of names) home.sources[`hostEnv.${name}`] = home.placeOfVariable(name);
  return [...new Set(names)];
}

async function egressOf(home: HermesHome, network: boolean): Promise<EgressOptions | undefined> {
  if (!isProxyEnabled(home)) return undefined;
  if (network) return ironProxyEgress(home);
  home.warn(
    'proxy.enabled is not applied: container_network or docker_network is off, so sandboxes have no network at all.',
  );
  return undefined;
}

const outlivesProcess = ({ terminal }: HermesHome): boolean =>
  terminal.get('docker_persist_across_processes', flag) ?? true;

function lifecycleOptions(home: HermesHome): SandboxOptions {
  const keepsFiles = home.terminal.get('container_persistent', flag) ?? true;
  return {
    lifetime: outlivesProcess(home) && keepsFiles ? 'persistent' : 'session',
    workspace: keepsFiles ? 'disk' : 'memory',
  };
}

function limits({ terminal }: HermesHome): SandboxOptions {
  return {
    cpus: terminal.get('container_cpu', cores) ?? 1,
    memoryMb: terminal.get('container_memory', megabytes) ?? 5120,
    diskMb: terminal.get('container_disk', megabytes) ?? 51_200,
    // Here an empty value has a meaning: leave the engine's size.
    shmMb: terminal.get('docker_shm_size', sizeInMb, () => false) ?? 1024,
  };
}

/** The settings for which we choose a value if the configuration has none, each with its key. */
const DEFAULTED = {
  image: 'docker_image',
  cpus: 'container_cpu',
  memoryMb: 'container_memory',
  diskMb: 'container_disk',
  shmMb: 'docker_shm_size',
};
const NETWORK_KEYS = ['docker_network', 'container_network'];
const FORMER_IMAGE = 'nikolaik/python-nodejs:python3.11-nodejs20';

/** So that a default which has changed replaces no container. */
function withDefaultsMarked(sandbox: SandboxOptions, home: HermesHome): SandboxOptions {
  const unsaid = Object.entries(DEFAULTED).filter(([, key]) => home.sources[`terminal.${key}`] === 'default');
  const former = unsaid.map(([name]): [string, unknown[]] => [name, name === 'image' ? [FORMER_IMAGE] : []]);
  // So that a key whose network was closed stays so until the configuration opens it.
  if (NETWORK_KEYS.every((key) => (home.sources[`terminal.${key}`] ?? 'default') === 'default'))
    former.push(['network', [true]]);
  // 0.1.0 made such a container persistent, and replacing it would lose its files.
  if (sandbox.workspace === 'memory' && outlivesProcess(home)) former.push(['lifetime', ['persistent']]);
  return former.length > 0 ? markDefaults(sandbox, 'hermes', Object.fromEntries(former)) : sandbox;
}

/** What `backend: docker` and its keys come to. */
export async function dockerOptions(home: HermesHome, stateDir?: string): Promise<SupervisorOptions> {
  const { terminal } = home;
  const network = hasNetwork(home);
  const egress = await egressOf(home, network);
  const env = terminal.map('docker_env', variableName, variableValue);
  const extraArgs = [...hardeningArguments(home), ...extraArguments(home, network)];
  const sharedKey = terminal.find('docker_shared_container_key');
  if (sharedKey) home.warn(`${pathOf(sharedKey)} is not applied. To share, use one stateDir, profile and key.`);
  const sandbox: SandboxOptions = {
    image: home.image,
    entrypoint: 'image',
    ...lifecycleOptions(home),
    ...limits(home),
    ...(await workspaceOptions(home, parseExtraArgs(extraArgs).mounts, stateDir)),
    // Arguments that name a network leave the choice to that.
    network: network && (choosesNetwork(parseExtraArgs(extraArgs)) || 'public'),
    env: egress ? { HERMES_EGRESS_PROXY: '1', ...env } : env,
    forwardEnv: variableNames(home, 'docker_forward_env'),
    ...(terminal.get('docker_run_as_host_user', flag) && { user: 'host' }),
    ...(egress && { egress }),
  };
  return {
    backend: docker({
      binary: home.binary,
      extraArgs,
      snapCompat: terminal.get('docker_snap_compat', flag) ?? false,
    }),
    reaper: terminal.get('docker_orphan_reaper', flag) ?? true,
    sandbox: withDefaultsMarked(sandbox, home),
  };
}
