import { readFileSync } from 'node:fs';
import { codeOf, SandboxError } from '../../../contract/errors.js';
import { throwIfShortage } from '../../../host/shortage.js';
import { run } from '../../../host/subprocess.js';
import { isRecord } from '../../../options/schema.js';
import { NEVER, unlessAborted } from '../../../util/abort.js';
import { parseJson } from '../../../util/json.js';
import { redact } from '../../../util/redact.js';
import { SharedCalls } from '../../../util/shared-calls.js';
import { withDeadline } from '../../../util/timing.js';
import type { Access, ClusterEntry, PluginEntry } from './kubeconfig.js';
import { NoConnection, shortened } from './request.js';

/** Less than a call has, so that the error names the plug-in. */
const PLUGIN_MS = 14_000;
const PLUGIN_EXTENSION = 'client.authentication.k8s.io/exec';

export interface Identity {
  token?: string;
  cert?: string;
  key?: string;
}

interface Issued extends Identity {
  expiresAt: number;
}

/** Read for every call, as kubectl would: the kubelet and cert-manager replace these files. */
function contentOf(base64: string | undefined, file: string | undefined): string | undefined {
  if (base64) return Buffer.from(base64, 'base64').toString();
  if (!file) return undefined;
  let content: string;
  try {
    content = readFileSync(file, 'utf8').trim();
  } catch (error) {
    throwIfShortage(error);
    throw new NoConnection(`could not read ${file} (${codeOf(error)})`);
  }
  if (!content) throw new NoConnection(`${file} is empty`);
  return content;
}

export const authorityOf = (cluster: ClusterEntry): string | undefined =>
  contentOf(cluster['certificate-authority-data'], cluster['certificate-authority']);

function describeCluster(cluster: ClusterEntry): object {
  const { extensions, 'certificate-authority': _file, ...rest } = cluster;
  const authority = authorityOf(cluster);
  return {
    ...rest,
    'certificate-authority-data': authority && Buffer.from(authority).toString('base64'),
    config: extensions?.find(({ name }) => name === PLUGIN_EXTENSION)?.extension,
  };
}

async function runPlugin(plugin: PluginEntry, cluster: ClusterEntry, inherited: NodeJS.ProcessEnv): Promise<Issued> {
  const { apiVersion, command } = plugin;
  const failure = (what: string): SandboxError =>
    new SandboxError(
      'ENGINE_UNAVAILABLE',
      `The kubeconfig's credential plug-in, ${command}, ${what}. Sign in again, and check that kubectl works.`,
    );
  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? describeCluster(cluster) : undefined };
  const own = Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value]));
  const env = {
    ...inherited,
    ...own,
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }),
  };
  const { exitCode, stdout, stderr } = await withDeadline(
    PLUGIN_MS,
    () => failure('did not finish in time'),
    NEVER,
    (signal) => run({ file: command, args: plugin.args ?? [], env }, signal),
  ).catch((error) => {
    throw codeOf(error) === 'ENGINE_NOT_FOUND' ? failure('is not installed') : error;
  });
  if (exitCode !== 0)
    throw failure(`failed: ${shortened(redact(stderr, Object.values(own))) || `exit code ${exitCode ?? 'unknown'}`}`);

  const answer = parseJson(stdout);
  const status = isRecord(answer) && answer.apiVersion === apiVersion && isRecord(answer.status) ? answer.status : {};
  const [token, cert, key, expiry] = ['token', 'clientCertificateData', 'clientKeyData', 'expirationTimestamp']
    .map((field) => status[field])
    .map((value) => (typeof value === 'string' && value ? value : undefined));
  if (!token && !(cert && key)) throw failure(`printed no ExecCredential of ${apiVersion}`);
  return { token, cert, key, expiresAt: Date.parse(expiry ?? '') || Infinity };
}

/** Who we are to the API server. What a plug-in gives is kept until it expires, and one run serves all who wait. */
export class Credentials {
  readonly #access: Access;
  readonly #env: NodeJS.ProcessEnv;
  #issued: Issued | undefined;
  readonly #running = new SharedCalls<Issued>();

  constructor(access: Access, env: NodeJS.ProcessEnv) {
    this.#access = access;
    this.#env = env;
  }

  async current(signal: AbortSignal): Promise<Identity> {
    const { user, cluster } = this.#access;
    if (!user.exec) {
      return {
        token: contentOf(undefined, user.tokenFile) ?? user.token,
        cert: contentOf(user['client-certificate-data'], user['client-certificate']),
        key: contentOf(user['client-key-data'], user['client-key']),
      };
    }
    if (this.#issued && Date.now() < this.#issued.expiresAt) return this.#issued;
    const { exec } = user;
    const issue = async (): Promise<Issued> => (this.#issued = await runPlugin(exec, cluster, this.#env));
    // It runs to its end whoever gives up, since a person may be logging in.
    return unlessAborted(this.#running.join(NEVER, issue), signal);
  }
}
