import { homedir } from 'node:os';
import { delimiter, dirname, isAbsolute, join, resolve } from 'node:path';
import { proxyFor } from '../../../host/proxy.js';
import { isRecord } from '../../../options/schema.js';
import { parseJson } from '../../../util/json.js';

export const ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

export interface PluginEntry {
  apiVersion: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  provideClusterInfo?: boolean;
  interactiveMode?: string;
}

export interface ClusterEntry {
  server: string;
  'certificate-authority'?: string;
  'certificate-authority-data'?: string;
  'insecure-skip-tls-verify'?: boolean;
  'tls-server-name'?: string;
  'proxy-url'?: string;
  'disable-compression'?: boolean;
  extensions?: { name: string; extension: unknown }[];
}

export interface UserEntry {
  token?: string;
  tokenFile?: string;
  'client-certificate'?: string;
  'client-certificate-data'?: string;
  'client-key'?: string;
  'client-key-data'?: string;
  exec?: PluginEntry;
  as?: string;
  'as-uid'?: string;
  'as-groups'?: string[];
  'as-user-extra'?: Record<string, string[]>;
}

/** One context, as kubectl has merged it. It holds secrets. */
export interface Context {
  name?: string;
  namespace?: string;
  cluster: ClusterEntry;
  user: UserEntry;
}

/** A context that we can honour whole, with its paths made absolute. */
export interface Access extends Context {
  proxy: string | undefined;
}

const CLUSTER_FILES = ['certificate-authority'] as const;
const USER_FILES = ['tokenFile', 'client-certificate', 'client-key'] as const;
const OWN_CREDENTIALS = [...USER_FILES, 'token', 'client-certificate-data', 'client-key-data'];
const KNOWN_FIELDS = {
  cluster: [
    ...CLUSTER_FILES,
    ...['server', 'certificate-authority-data', 'insecure-skip-tls-verify', 'tls-server-name', 'proxy-url'],
    ...['disable-compression', 'extensions'],
  ],
  user: [...OWN_CREDENTIALS, 'exec', 'as', 'as-uid', 'as-groups', 'as-user-extra', 'extensions'],
  exec: ['apiVersion', 'command', 'args', 'env', 'provideClusterInfo', 'interactiveMode', 'installHint'],
};

interface View {
  contexts?: { name: string; context?: { namespace?: string } }[];
  clusters?: { cluster?: ClusterEntry }[];
  users?: { user?: UserEntry }[];
}

/** From the output of `kubectl config view --minify`. */
export function parseContext(json: string): Context | undefined {
  const parsed = parseJson(json);
  const { contexts, clusters, users }: View = isRecord(parsed) ? parsed : {};
  if (!contexts?.[0]?.name) return undefined;
  const { name, context } = contexts[0];
  const cluster = { server: '', ...clusters?.[0]?.cluster };
  return { name, namespace: context?.namespace, cluster, user: users?.[0]?.user ?? {} };
}

/** What kubectl uses in a pod that has no kubeconfig. */
export function podContext({
  KUBERNETES_SERVICE_HOST: host = '',
  KUBERNETES_SERVICE_PORT: port,
}: NodeJS.ProcessEnv): Context {
  const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
  return {
    cluster: { server, 'certificate-authority': join(ACCOUNT_FOLDER, 'ca.crt') },
    user: { tokenFile: join(ACCOUNT_FOLDER, 'token') },
  };
}

/** A relative path starts at the file that has it, and kubectl doesn't say which of several that is. */
function folderOf(kubeconfig: string | undefined, { KUBECONFIG, HOME = homedir() }: NodeJS.ProcessEnv) {
  const files = kubeconfig ? [kubeconfig] : (KUBECONFIG || join(HOME, '.kube/config')).split(delimiter);
  const [folder, ...others] = new Set(files.filter(Boolean).map(dirname));
  return others.length === 0 ? folder : undefined;
}

function unsupportedPart({ cluster, user }: Context): string | undefined {
  for (const [part, entry] of [
    ['cluster', cluster],
    ['user', user],
    ['exec', user.exec ?? {}],
  ] as const) {
    const unknown = Object.keys(entry).find((field) => !KNOWN_FIELDS[part].includes(field));
    if (unknown) return `the kubeconfig has ${unknown}`;
  }
  if (!URL.canParse(cluster.server) || !/^https:\/\/[^@?#]+$/.test(cluster.server))
    return "the server's address is not a plain https: URL";
  if (
    cluster['insecure-skip-tls-verify'] &&
    (cluster['certificate-authority'] || cluster['certificate-authority-data'])
  )
    return 'the kubeconfig has both an authority and insecure-skip-tls-verify';
  if (user.exec?.interactiveMode === 'Always') return 'the credential plug-in needs a terminal';
  if (user.exec && OWN_CREDENTIALS.some((field) => field in user))
    return 'the kubeconfig has both a credential plug-in and credentials';
  return undefined;
}

/** The credential plug-in, as kubectl would start it. */
export function pluginOf(
  { user }: Context,
  kubeconfig: string | undefined,
  env: NodeJS.ProcessEnv,
): string | undefined {
  const command = user.exec?.command;
  const folder = folderOf(kubeconfig, env);
  return folder && command?.includes('/') ? resolve(folder, command) : command;
}

/** Or else why only kubectl can serve this context. */
export function accessFor(context: Context, kubeconfig: string | undefined, env: NodeJS.ProcessEnv): Access | string {
  const unsupported = unsupportedPart(context);
  if (unsupported) return unsupported;
  const { cluster, user } = structuredClone(context);
  const proxy = cluster['proxy-url'] || proxyFor(new URL(cluster.server), env);
  if (proxy && !(proxy.startsWith('http://') && URL.canParse(proxy))) return "the proxy's address is not an http: URL";

  const folder = folderOf(kubeconfig, env);
  let isAmbiguous = false;
  const absolute = (path: string): string => {
    isAmbiguous ||= !folder && !isAbsolute(path);
    return resolve(folder ?? '/', path);
  };
  for (const field of CLUSTER_FILES) cluster[field] &&= absolute(cluster[field]);
  for (const field of USER_FILES) user[field] &&= absolute(user[field]);
  if (user.exec?.command.includes('/')) user.exec.command = absolute(user.exec.command);
  return isAmbiguous ? 'a path is relative, and KUBECONFIG has files in several folders' : { cluster, user, proxy };
}
