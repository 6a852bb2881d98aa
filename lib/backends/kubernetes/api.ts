import { isRecord } from '../../options/schema.js';
import { withSignals } from '../../util/abort.js';
import { randomBackoff } from '../../util/backoff.js';
import { parseJson } from '../../util/json.js';
import { pause } from '../../util/timing.js';
import type { Client } from './connection/client.js';
import { type ApiRequest, type CallOptions, ClusterFailure, isAbsence, isRefusal } from './connection/request.js';
import { type Draft, KINDS, type Objects, type Resource, type Stored } from './objects.js';

const PAGE_SIZE = '500';
const WATCH_SECONDS = '5';
const REWATCH_MS = 200;
const MAX_WRITE_ATTEMPTS = 8;
const conflictDelay = randomBackoff(40, 2560);

type Query = Readonly<Record<string, string>>;
type Version = Pick<Stored['metadata'], 'uid' | 'resourceVersion'>;

function parseAnswer(text: string): Record<string, unknown> | undefined {
  const answer = parseJson(text);
  return isRecord(answer) ? answer : undefined;
}

/** The namespace's objects. */
export class Api {
  readonly #client: Client;

  constructor(client: Client) {
    this.#client = client;
  }

  /** The path of a collection, or of one object in it. */
  address(resource: Resource, name = '', query: Query = {}): string {
    const { apiVersion } = KINDS[resource];
    const root = apiVersion.includes('/') ? 'apis' : 'api';
    const path = [root, apiVersion, 'namespaces', this.#client.namespace, resource, name].filter(Boolean);
    const search = new URLSearchParams(query).toString();
    return `/${path.map((part) => encodeURI(part)).join('/')}${search && `?${search}`}`;
  }

  async get<R extends Resource>(
    resource: R,
    name: string,
    signal: AbortSignal,
    options?: CallOptions,
  ): Promise<Objects[R] | undefined> {
    try {
      return await this.#request({ method: 'GET', path: this.address(resource, name) }, signal, options);
    } catch (error) {
      if (isAbsence(error, name)) return undefined;
      throw error;
    }
  }

  async list<R extends Resource>(resource: R, query: Query, signal: AbortSignal): Promise<Objects[R][]> {
    const found: Objects[R][] = [];
    for (let next: Query | undefined = {}; next; ) {
      const page: { items?: Objects[R][]; metadata: { continue?: string } } = await this.#request(
        { method: 'GET', path: this.address(resource, '', { ...query, limit: PAGE_SIZE, ...next }) },
        signal,
      );
      if (!Array.isArray(page.items)) throw new ClusterFailure(`the answer was not a list of ${resource}`);
      found.push(...page.items);
      next = page.metadata.continue ? { continue: page.metadata.continue } : undefined;
    }
    return found;
  }

  /** A Conflict here is over the namespace's quota, which creates at the same moment race to update. Nothing was made. */
  async create<R extends Resource>(
    resource: R,
    draft: Draft,
    signal: AbortSignal,
    { query, ...options }: CallOptions & { query?: Query } = {},
  ): Promise<Objects[R]> {
    const request = { path: this.address(resource, '', query), body: { ...KINDS[resource], ...draft } };
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#request({ method: 'POST', ...request }, signal, options);
      } catch (error) {
        if (!isRefusal(error, 'Conflict') || attempt === MAX_WRITE_ATTEMPTS) throw error;
        await pause(conflictDelay(attempt), signal);
      }
    }
  }

  /** Creates or overwrites. It takes one call if `guess` is right: the version that is stored, or that there is none. */
  async put<R extends Resource>(
    resource: R,
    draft: Draft,
    guess: Version | undefined,
    signal: AbortSignal,
    options: CallOptions = {},
  ): Promise<Objects[R]> {
    const { name } = draft.metadata;
    for (let attempt = 1, version = guess; ; attempt++) {
      try {
        if (!version) return await this.create(resource, draft, signal, options);
        const metadata = { ...draft.metadata, uid: version.uid, resourceVersion: version.resourceVersion };
        const body = { ...KINDS[resource], ...draft, metadata };
        return await this.#request({ method: 'PUT', path: this.address(resource, name), body }, signal, options);
      } catch (error) {
        const wasWrong = isRefusal(error, 'AlreadyExists', 'Conflict') || isAbsence(error, name);
        if (!wasWrong || attempt === MAX_WRITE_ATTEMPTS) throw error;
        version = (await this.get(resource, name, signal, options))?.metadata;
      }
    }
  }

  patch<R extends Resource>(
    resource: R,
    name: string,
    patch: object,
    signal: AbortSignal,
    { subresource, ...options }: CallOptions & { subresource?: string } = {},
  ): Promise<Objects[R]> {
    const path = this.address(resource, subresource ? `${name}/${subresource}` : name);
    return this.#request({ method: 'PATCH', path, resource, name, subresource, body: patch }, signal, options);
  }

  /** `changed`: it no longer matches `only`, and was left. A pod or a claim takes a while to go, and is returned. */
  async delete<R extends Resource>(
    resource: R,
    name: string,
    only: Partial<Version>,
    signal: AbortSignal,
    { gracePeriodSeconds, ...options }: CallOptions & { gracePeriodSeconds?: number } = {},
  ): Promise<Objects[R] | 'gone' | 'changed'> {
    const preconditions = { uid: only.uid, resourceVersion: only.resourceVersion };
    const body = { apiVersion: 'v1', kind: 'DeleteOptions', preconditions, gracePeriodSeconds };
    try {
      const path = this.address(resource, name);
      const answer = await this.#request<Objects[R]>({ method: 'DELETE', path, body }, signal, options);
      // A pod that had ended goes at once, though its answer is marked like one that is on its way.
      const { deletionGracePeriodSeconds, finalizers } = answer.metadata;
      return deletionGracePeriodSeconds || finalizers?.length ? answer : 'gone';
    } catch (error) {
      if (isAbsence(error, name)) return 'gone';
      if (isRefusal(error, 'Conflict')) return 'changed';
      throw error;
    }
  }

  /** The object once it passes `isDone`, or as it is after a few seconds. Undefined once it is gone. */
  async watch<R extends Resource>(
    resource: R,
    known: Objects[R],
    isDone: (object: Objects[R]) => boolean,
    signal: AbortSignal,
  ): Promise<Objects[R] | undefined> {
    const { name, uid, resourceVersion } = known.metadata;
    const query = {
      watch: '1',
      fieldSelector: `metadata.name=${name}`,
      resourceVersion,
      timeoutSeconds: WATCH_SECONDS,
    };
    let outcome: { object: Objects[R] | undefined } | undefined;
    let partial = '';
    await withSignals([signal], (watching, stopWatching) => {
      const onOutput = (text: string): void => {
        const lines = (partial + text).split('\n');
        partial = lines.pop() ?? '';
        for (const event of lines.map(parseAnswer)) {
          const object = event?.object as Objects[R] | undefined;
          if (outcome || object?.metadata?.uid !== uid) continue;
          if (event?.type === 'DELETED') outcome = { object: undefined };
          else if (isDone(object)) outcome = { object };
        }
        if (outcome) stopWatching();
      };
      const path = this.address(resource, '', query);
      return this.#client.call({ method: 'GET', path, onOutput }, watching, { isUrgent: true });
    }).catch((error) => {
      if (!outcome && !(error instanceof ClusterFailure)) throw error;
    });
    if (outcome) return outcome.object;
    // A watch that is refused or cut off ends at once; this makes it a poll.
    await pause(REWATCH_MS, signal);
    const now = await this.get(resource, name, signal);
    return now?.metadata.uid === uid ? now : undefined;
  }

  async #request<T>(request: ApiRequest, signal: AbortSignal, options?: CallOptions): Promise<T> {
    const answer = parseAnswer(await this.#client.call(request, signal, options));
    if (!isRecord(answer?.metadata)) throw new ClusterFailure('the answer was not a Kubernetes object');
    return answer as T;
  }
}
