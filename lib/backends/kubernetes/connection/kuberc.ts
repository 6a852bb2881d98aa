// kubectl is run without the user's kuberc, whose defaults would change its verbs. Its policy on plug-ins is kept here.
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import which from 'which';
import { codeOf, SandboxError } from '../../../contract/errors.js';
import { lazyImport } from '../../../host/lazy-import.js';
import { throwIfShortage } from '../../../host/shortage.js';
import { isRecord } from '../../../options/schema.js';

const loadYaml = lazyImport('yaml', () => import('yaml'));

export interface Kuberc {
  path: string;
  /** Then it must exist. */
  isNamed: boolean;
}

/** Undefined if the user has turned it off. */
export function kubercOf({ KUBERC, KUBECTL_KUBERC, HOME = homedir() }: NodeJS.ProcessEnv): Kuberc | undefined {
  if (KUBERC === 'off' || KUBECTL_KUBERC?.toLowerCase() === 'false') return undefined;
  return { path: KUBERC || join(HOME, '.kube/kuberc'), isNamed: !!KUBERC };
}

/** `command` is undefined where kubectl does not show its configuration. */
function objectionOf(preferences: unknown, command: string | undefined, PATH: string | undefined): string | undefined {
  const { credentialPluginPolicy: policy, credentialPluginAllowlist: allowed } = isRecord(preferences)
    ? preferences
    : {};
  if ((!policy || policy === 'AllowAll') && !allowed) return undefined;
  if (policy === 'DenyAll') return 'its credentialPluginPolicy is DenyAll';
  if (policy !== 'Allowlist' || !Array.isArray(allowed))
    return 'its credentialPluginPolicy must be AllowAll, DenyAll, or Allowlist with a credentialPluginAllowlist';
  const located = (program: string): string => which.sync(program, { path: PATH, nothrow: true }) ?? program;
  // Kubernetes 1.35 calls the field `name`.
  const programs = allowed.filter(isRecord).map((entry) => String(entry.command || entry.name));
  return command !== undefined && programs.map(located).includes(located(command))
    ? undefined
    : 'its credentialPluginAllowlist does not have it';
}

async function objectionIn({ path, isNamed }: Kuberc, command: string | undefined, PATH: string | undefined) {
  let text: string;
  try {
    text = await readFile(path, 'utf8');
  } catch (error) {
    throwIfShortage(error);
    return !isNamed && ['ENOENT', 'ENOTDIR'].includes(codeOf(error) ?? '')
      ? undefined
      : `it can't be read (${codeOf(error)})`;
  }
  const documents = (await loadYaml()).parseAllDocuments(text);
  if (documents.some(({ errors }) => errors.length > 0)) return 'it is not valid YAML';
  return documents.map((document) => objectionOf(document.toJS(), command, PATH)).find(Boolean);
}

/** Throws unless the kuberc lets this credential plug-in run. One that can't be understood lets none. */
export async function vetPlugin(kuberc: Kuberc, command: string | undefined, PATH: string | undefined): Promise<void> {
  const objection = await objectionIn(kuberc, command, PATH);
  if (objection === undefined) return;
  throw new SandboxError(
    'ENGINE_UNAVAILABLE',
    `The kubeconfig's credential plug-in, ${command ?? 'if it has one'}, may not run under ${kuberc.path}: ${objection}. Allow it there, or use a context that needs no plug-in.`,
  );
}
