import QuickLRU from 'quick-lru';
import type { ExecResult } from '../../contract/results.js';
import type { ProxyPolicy } from '../../policy/proxy-policy.js';

type News = ExecResult['recreatedAs'];
export type Origin = NonNullable<News>;

/** A host may see keys without end; past this many, those unused for longest may be forgotten. */
const MAX_KEYS = 10_000;

/** Which container each key's caller last had, so that a result can say when it is another one; and what else outlasts a hold. */
export class History {
  readonly #seen = new QuickLRU<string, { container: string; untold: News }>({ maxSize: MAX_KEYS });
  readonly #killedJobs = new QuickLRU<string, true>({ maxSize: MAX_KEYS });
  readonly #policies = new QuickLRU<string, ProxyPolicy>({ maxSize: MAX_KEYS });

  /** `replacesAnother`: the store knew of an earlier container that nobody asked to remove. */
  attached(id: string, container: string, origin: Origin, replacesAnother: boolean): void {
    const last = this.#seen.get(id);
    const isAnother = replacesAnother || (last !== undefined && last.container !== container);
    this.#note(id, container, isAnother ? origin : (last?.untold ?? null));
  }

  /** It has lost its `memory` workspace. */
  restarted(id: string, container: string): void {
    const last = this.#seen.get(id);
    const isAnother = last !== undefined && last.container !== container;
    this.#note(id, container, isAnother || last?.untold === 'new' ? 'new' : 'restarted');
  }

  /** Each replacement is told of once. */
  takeNews(id: string, container: string): News {
    const last = this.#seen.get(id);
    if (last?.container !== container) return null;
    const { untold } = last;
    last.untold = null;
    return untold;
  }

  #note(id: string, container: string, untold: News): void {
    this.#seen.set(id, { container, untold });
  }

  jobsKilled(ids: readonly string[]): void {
    for (const id of ids) this.#killedJobs.set(id, true);
  }

  /** A job that we killed along with its container has no record left to say so. */
  wasKilled(jobId: string): boolean {
    return this.#killedJobs.has(jobId);
  }

  policyGiven(id: string, policy: ProxyPolicy): void {
    this.#policies.set(id, policy);
  }

  latestPolicy(id: string): ProxyPolicy | undefined {
    return this.#policies.get(id);
  }

  removedOnRequest(id: string): void {
    this.#seen.delete(id);
  }
}
