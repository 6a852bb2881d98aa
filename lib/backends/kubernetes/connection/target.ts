import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { runSync } from '../../../host/blocking.js';
import type { Finished } from '../../../host/command.js';
import { locate, searchPathFor } from '../../../host/locate.js';
import { throwIfShortage } from '../../../host/shortage.js';
import type { ClusterSettings } from '../options.js';
import { ACCOUNT_FOLDER, type Context, parseContext, podContext } from './kubeconfig.js';
import { type Kuberc, kubercOf } from './kuberc.js';
import { ClusterFailure, shortened } from './request.js';

const CONFIG_MS = 5000;
/** Before this minor version, `--raw` leaves out the path of the server's URL. */
const RAW_KEEPS_PATH_SINCE = 34;

/** Which kubectl, context and namespace. They are chosen once. */
export interface Target {
  file: string;
  flags: string[];
  namespace: string;
  /** Laid over this process's variables, which may change. */
  env: NodeJS.ProcessEnv;
  kuberc: Kuberc | undefined;
  /** As it was at first use. It has no name if it is a pod's own account. */
  context: Context | undefined;
  /** What this kubectl needs before each path that it is given with `--raw`. */
  rawPrefix: string;
}

/** The cluster's or kubectl's own words, without kubectl's log lines. */
export function complaintOf({ stderr, exitCode }: Finished): string {
  const lines = stderr.split('\n').filter((line) => line.trim() !== '' && !/^([IWE]\d{4} |Warning: )/.test(line));
  return shortened(lines.join(' ')) || `exit code ${exitCode ?? 'unknown'}`;
}

/** A named binary makes the calls itself, so it is not asked for the secrets. */
export function viewArgs({ binary }: ClusterSettings): string[] {
  return ['config', 'view', '--minify', '--output=json', ...(binary ? [] : ['--raw'])];
}

function fixedVariables(file: string): NodeJS.ProcessEnv {
  const { HOME, KUBECONFIG } = process.env;
  // A user's kuberc may give verbs other defaults, such as to ask before deleting. See kuberc.ts.
  return { HOME, KUBECONFIG, PATH: searchPathFor(file), KUBERC: 'off' };
}

function rawPrefixFor({ cluster: { server } }: Context, ask: (args: string[]) => Finished): string {
  const path = URL.canParse(server) && server.includes('://') ? new URL(server).pathname.replace(/\/+$/, '') : '';
  if (!path) return '';
  const minor = /"minor":\s*"(\d+)/.exec(ask(['version', '--client', '--output=json']).stdout)?.[1];
  return Number(minor) < RAW_KEEPS_PATH_SINCE ? path : '';
}

function ownNamespace(): string {
  try {
    return readFileSync(join(ACCOUNT_FOLDER, 'namespace'), 'utf8').trim();
  } catch (error) {
    throwIfShortage(error);
    throw new ClusterFailure('there is no kubeconfig, and this pod has no service account mounted');
  }
}

/** Synchronous, because an exit handler may be the first to need it. It reads only local files. */
export function findTarget(settings: ClusterSettings): Target {
  const { binary = 'kubectl', kubeconfig, context: named, namespace } = settings;
  const file = locate([binary]);
  const env = fixedVariables(file);
  const ask = (args: string[]): Finished => runSync({ file, args, env: { ...process.env, ...env } }, CONFIG_MS);
  const flagsFor = (name: string | undefined): string[] => [
    ...(kubeconfig ? [`--kubeconfig=${kubeconfig}`] : []),
    ...(name ? [`--context=${name}`] : []),
  ];

  const result = ask([...flagsFor(named), ...viewArgs(settings)]);
  const context = result.exitCode === 0 ? parseContext(result.stdout) : undefined;
  const base = {
    file,
    env,
    context,
    kuberc: kubercOf(process.env),
    rawPrefix: context ? rawPrefixFor(context, ask) : '',
  };
  // By name from now on: after a `kubectl config use-context`, another cluster would call every sandbox absent.
  if (context)
    return { ...base, flags: flagsFor(context.name), namespace: namespace ?? (context.namespace || 'default') };
  if (named && namespace) return { ...base, flags: flagsFor(named), namespace };

  const isInPod = !named && !kubeconfig && process.env.KUBERNETES_SERVICE_HOST && result.exitCode !== undefined;
  if (!isInPod) throw new ClusterFailure(complaintOf(result));
  return { ...base, context: podContext(process.env), flags: [], namespace: namespace ?? ownNamespace() };
}
