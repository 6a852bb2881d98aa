import { isDeepStrictEqual } from 'node:util';
import { codeOf } from '../../../contract/errors.js';
import { isProgramItself } from '../../../host/locate.js';
import { isRecord } from '../../../options/schema.js';
import { NEVER, unlessAborted } from '../../../util/abort.js';
import { parseJson } from '../../../util/json.js';
import { SharedCalls } from '../../../util/shared-calls.js';
import { withDeadline } from '../../../util/timing.js';
import type { ClusterSettings } from '../options.js';
import { accessFor, type Context } from './kubeconfig.js';
import type { Kubectl } from './kubectl.js';
import { ClusterFailure, isRefusal, NoConnection, Silence } from './request.js';
import { ApiServer } from './server.js';

export const CALL_MS = 15_000;
const PROBE_MS = 4000;
export const VERSION_REQUEST = { method: 'GET', path: '/version' } as const;

/** The API server itself, or the reason why kubectl makes the calls. */
export type Route = ApiServer | string;

export function inTime<T>(timeoutMs: number, parent: AbortSignal, task: (signal: AbortSignal) => Promise<T>) {
  return withDeadline(timeoutMs, () => new Silence(), parent, task);
}

/** Undefined if an API server answers, and knows who we are. */
async function probe(server: ApiServer, signal: AbortSignal): Promise<ClusterFailure | Silence | undefined> {
  try {
    // A credential plug-in may take longer than the server gets.
    await server.prepare('', signal);
    await inTime(PROBE_MS, signal, (soon) => server.send(VERSION_REQUEST, soon));
    return undefined;
  } catch (error) {
    if (signal.aborted || !(error instanceof ClusterFailure || error instanceof Silence)) throw error;
    return isRefusal(error, 'Forbidden') ? undefined : error;
  }
}

/** Undefined if the cluster won't say. */
async function identityBy(sender: Pick<ApiServer, 'send'>, signal: AbortSignal): Promise<unknown> {
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  const request = { method: 'POST', path: '/apis/authentication.k8s.io/v1/selfsubjectreviews', body } as const;
  const review = parseJson(await sender.send(request, signal).catch(() => signal.throwIfAborted() ?? ''));
  const user = isRecord(review) && isRecord(review.status) ? review.status.userInfo : undefined;
  return isRecord(user) ? [user.username, user.groups] : undefined;
}

/** Chooses how the API server is reached, and keeps up with the kubeconfig. */
export class Routes {
  readonly #settings: ClusterSettings;
  readonly #kubectl: Kubectl;
  #route: Route | undefined;
  readonly #choosing = new SharedCalls<Route>();
  #isFirstChoice = true;

  constructor(settings: ClusterSettings, kubectl: Kubectl) {
    this.#settings = settings;
    this.#kubectl = kubectl;
    // It may be a wrapper that adds flags, or that runs where the cluster can be reached.
    if (settings.binary) this.#route = '`binary` is set';
  }

  /** Undefined until the cluster has answered. */
  get chosen(): Route | undefined {
    return this.#route;
  }

  /** Runs a task on the route. If the credentials or the address are turned down, once more with today's. */
  async use<T>(signal: AbortSignal, task: (route: Route) => Promise<T>): Promise<T> {
    await this.#kubectl.vet();
    const route = this.#route ?? (await this.#change(signal, (own) => this.#choose(own)));
    try {
      return await task(route);
    } catch (error) {
      const isRejected = isRefusal(error, 'Unauthorized');
      if (typeof route === 'string' || !(isRejected || error instanceof NoConnection)) throw error;
      const next =
        this.#route === route ? await this.#change(signal, (own) => this.#renew(route, isRejected, own)) : this.#route;
      if (!next || next === route) throw error;
      return task(next);
    }
  }

  /** One change serves all who wait, so none of them can cut it short. */
  #change(signal: AbortSignal, find: (signal: AbortSignal) => Promise<Route>): Promise<Route> {
    const choose = async (): Promise<Route> => (this.#route = await inTime(CALL_MS, NEVER, find));
    return unlessAborted(this.#choosing.join(NEVER, choose), signal);
  }

  #routeFor(context: Context): Route {
    const { env } = this.#kubectl;
    const access = accessFor(context, this.#settings.kubeconfig, env);
    return typeof access === 'string' ? access : new ApiServer(access, env);
  }

  /** kubectl may get through where we can't: it trusts the system's authorities, and may be a wrapper. */
  async #choose(signal: AbortSignal): Promise<Route> {
    const known = this.#isFirstChoice && this.#kubectl.target.context;
    this.#isFirstChoice = false;
    const first = this.#routeFor(known || (await this.#kubectl.readContext(signal)));
    const failure = typeof first !== 'string' && (await probe(first, signal));
    if (!failure) return this.#unlessWrapperDiffers(first, signal);
    await this.#kubectl.send(VERSION_REQUEST, signal).catch((error) => {
      if (!isRefusal(error, 'Forbidden')) throw codeOf(error) === 'ENGINE_UNAVAILABLE' ? failure : error;
    });
    // The server may only just have come up.
    const second = this.#routeFor(await this.#kubectl.readContext(signal));
    const again = typeof second !== 'string' && (await probe(second, signal));
    if (!again) return this.#unlessWrapperDiffers(second, signal);
    return `only kubectl gets through (${again instanceof ClusterFailure ? again.complaint : 'we get no answer'})`;
  }

  /** A wrapper's flags, such as `--as`, don't show in the configuration, and to go around them could give more rights. */
  async #unlessWrapperDiffers(route: Route, signal: AbortSignal): Promise<Route> {
    if (typeof route === 'string' || isProgramItself(this.#kubectl.target.file, 'kubectl')) return route;
    const [ours, theirs] = await Promise.all([route, this.#kubectl].map((sender) => identityBy(sender, signal)));
    return ours !== undefined && isDeepStrictEqual(ours, theirs)
      ? route
      : 'kubectl is a wrapper that may act as another user';
  }

  async #renew(old: ApiServer, isRejected: boolean, signal: AbortSignal): Promise<Route> {
    const next = this.#routeFor(await this.#kubectl.readContext(signal));
    if (!isRejected && typeof next !== 'string' && isDeepStrictEqual(next.access, old.access)) return old;
    old.closeIdle();
    return next;
  }
}
