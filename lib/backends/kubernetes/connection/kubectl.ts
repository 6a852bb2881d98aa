import { runSync } from '../../../host/blocking.js';
import type { Command } from '../../../host/command.js';
import { run } from '../../../host/subprocess.js';
import type { ClusterSettings } from '../options.js';
import { type Context, parseContext, pluginOf } from './kubeconfig.js';
import { type Kuberc, vetPlugin } from './kuberc.js';
import { type ApiRequest, ClusterFailure, failureOf, Silence } from './request.js';
import { complaintOf, findTarget, type Target, viewArgs } from './target.js';

/** kubectl's own patience with a handshake is shorter than ours. */
const GAVE_UP = /^Unable to connect to the server: .*timeout$/m;
const VERBS = { GET: ['get'], POST: ['create'], PUT: ['replace', '--validate=false'], DELETE: ['delete'] };

const partOf = ({ subresource }: { subresource?: string | undefined }): string[] =>
  subresource ? [`--subresource=${subresource}`] : [];

/** Runs kubectl against one namespace of one cluster. */
export class Kubectl {
  readonly #settings: ClusterSettings;
  #target: Target | undefined;
  #isVetted = false;

  constructor(settings: ClusterSettings) {
    this.#settings = settings;
  }

  get target(): Target {
    this.#target ??= findTarget(this.#settings);
    return this.#target;
  }

  get env(): NodeJS.ProcessEnv {
    return { ...process.env, ...this.target.env };
  }

  /** Comes before any call, by either route. Throws if the user's kuberc denies the context's credential plug-in. */
  async vet(): Promise<void> {
    if (!this.#isVetted) await this.#vetContext(this.target.context);
    this.#isVetted = true;
  }

  execCommand(pod: string, script: string, container: string): Command {
    return this.#command(['exec', '--stdin', `--container=${container}`, pod, '--', '/bin/sh', '-c', script]);
  }

  /** The chosen context as its files have it now. */
  async readContext(signal: AbortSignal): Promise<Context> {
    const { context: first } = this.target;
    if (first && !first.name) return first;
    const result = await run(this.#command(viewArgs(this.#settings)), signal);
    const context = result.exitCode === 0 && parseContext(result.stdout);
    if (!context) throw new ClusterFailure(complaintOf(result));
    await this.#vetContext(context);
    return context;
  }

  /** The body of a successful answer. With `--raw`, one kubectl is one request: it asks for no schema or discovery. */
  async send(request: ApiRequest, signal: AbortSignal, beforeStart?: () => void): Promise<string> {
    const { path, onOutput } = request;
    const body = request.body && JSON.stringify(request.body);
    const [args, input] =
      request.method === 'PATCH'
        ? [['patch', request.resource, request.name, ...partOf(request), `--patch=${body}`, '--output=json']]
        : [[...VERBS[request.method], this.#raw(path), ...(body ? ['--filename=-'] : [])], body];
    beforeStart?.();
    const result = await run(this.#command(args), signal, { input, onOutput });
    if (result.exitCode === 0) return result.stdout;
    if (GAVE_UP.test(result.stderr)) throw new Silence();
    const complaint = complaintOf(result);
    const isInvalid = /^The .* is invalid/.test(complaint);
    throw failureOf(isInvalid ? 'Invalid' : /^Error from server \((\w+)\)/.exec(complaint)?.[1], complaint);
  }

  /** Undefined if it failed. */
  querySync(args: readonly string[], timeoutMs: number): string | undefined {
    if (!this.#isVetted && this.#kubercFor(this.target.context)) return undefined;
    const { exitCode, stdout } = runSync(this.#command(args), timeoutMs);
    return exitCode === 0 ? stdout : undefined;
  }

  deleteSync(path: string, timeoutMs: number): string | undefined {
    return this.querySync(['delete', this.#raw(path)], timeoutMs);
  }

  /** Undefined if it has no say: the context is known to have no plug-in. */
  #kubercFor(context: Context | undefined): Kuberc | undefined {
    return context && !context.user.exec ? undefined : this.target.kuberc;
  }

  async #vetContext(context: Context | undefined): Promise<void> {
    const kuberc = this.#kubercFor(context);
    const { env } = this;
    if (kuberc) await vetPlugin(kuberc, context && pluginOf(context, this.#settings.kubeconfig, env), env.PATH);
  }

  #raw(path: string): string {
    return `--raw=${this.target.rawPrefix}${path}`;
  }

  #command(args: readonly string[]): Command {
    const { file, flags, namespace } = this.target;
    return { file, args: [...flags, `--namespace=${namespace}`, ...args], env: this.env };
  }
}
