import PQueue from 'p-queue';
import type { ExecStream } from '../../../contract/backend.js';
import { pendingStream } from '../../../host/pending-stream.js';
import { requireDescriptors } from '../../../host/shortage.js';
import { DESCRIPTORS_LEFT_BY_STREAMS, openStream } from '../../../host/subprocess.js';
import { unlessAborted } from '../../../util/abort.js';
import { CONTAINER } from '../manifests.js';
import type { ClusterSettings } from '../options.js';
import { execOverSocket } from './exec-socket.js';
import type { Kubectl } from './kubectl.js';
import { type ApiRequest, type CallOptions, Silence } from './request.js';
import { CALL_MS, inTime, type Route, Routes } from './routes.js';

/** A sweep asks about a hundred keys at once, and each call takes a connection or a kubectl. */
const CALLS_AT_ONCE = 16;

/** Talks to the API server by whichever route serves, a few calls at a time, each under a deadline. */
export class Client {
  readonly #kubectl: Kubectl;
  readonly #routes: Routes;
  readonly #queue = new PQueue({ concurrency: CALLS_AT_ONCE });
  #lastSilenceAt = -Infinity;

  constructor(settings: ClusterSettings, kubectl: Kubectl) {
    this.#kubectl = kubectl;
    this.#routes = new Routes(settings, kubectl);
  }

  get namespace(): string {
    return this.#kubectl.target.namespace;
  }

  /** Why kubectl makes the calls, if it does. */
  get detour(): string | undefined {
    const { chosen } = this.#routes;
    return typeof chosen === 'string' ? chosen : undefined;
  }

  /** The body of a successful answer. */
  call(request: ApiRequest, signal: AbortSignal, { isUrgent, beforeStart }: CallOptions = {}): Promise<string> {
    const queuedAt = performance.now();
    const attempt = async (): Promise<string> => {
      signal.throwIfAborted();
      // Those who waited behind a silent call must not each sit out a deadline of their own.
      if (this.#lastSilenceAt > queuedAt) throw new Silence();
      try {
        return await this.#onRoute(signal, (route, deadline) =>
          (typeof route === 'string' ? this.#kubectl : route).send(request, deadline, beforeStart),
        );
      } catch (error) {
        if (error instanceof Silence && !signal.aborted) this.#lastSilenceAt = performance.now();
        // Whatever swallowed this request may have cut the other connections as well.
        const isUnanswered = error instanceof Silence || (signal.aborted && !request.onOutput);
        const { chosen } = this.#routes;
        if (isUnanswered && typeof chosen === 'object') chosen.closeIdle();
        throw error;
      }
    };
    return isUrgent ? attempt() : unlessAborted(this.#queue.add(attempt), signal);
  }

  async exec(pod: string, script: string, container = CONTAINER): Promise<ExecStream> {
    await this.#kubectl.vet();
    const command = this.#kubectl.execCommand(pod, script, container);
    if (this.detour) return openStream(command);
    requireDescriptors(1 + DESCRIPTORS_LEFT_BY_STREAMS);
    const query = new URLSearchParams({ container, stdin: 'true', stdout: 'true', stderr: 'true' });
    for (const word of ['/bin/sh', '-c', script]) query.append('command', word);
    const path = `/api/v1/namespaces/${this.namespace}/pods/${encodeURIComponent(pod)}/exec?${query}`;
    return pendingStream((ends, signal) =>
      this.#onRoute(signal, async (route, deadline) => {
        const hangUp = typeof route !== 'string' && (await execOverSocket(route, { path, pod }, ends, deadline));
        return hangUp || ends.joinTo(await openStream(command));
      }),
    );
  }

  #onRoute<T>(signal: AbortSignal, task: (route: Route, deadline: AbortSignal) => Promise<T>): Promise<T> {
    return inTime(CALL_MS, signal, (deadline) => this.#routes.use(deadline, (route) => task(route, deadline)));
  }
}
