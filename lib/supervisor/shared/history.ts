import type { ExecResult } from '../../contract/results.js';
import type { Rules } from '../../policy/network-rules.js';

type News = ExecResult['recreatedAs'];

/** A host may see keys without end; past this many, the one unused for longest is forgotten. */
const MAX_KEYS = 10_000;

function dropOldest(collection: Map<string, unknown> | Set<string>): void {
  for (const oldest of collection.keys()) {
    if (collection.size <= MAX_KEYS) return;
    collection.delete(oldest);
  }
}

/** Which container each key's caller last had, so that a result can say when it is another one; and what else outlasts a hold. */
export class History {
  readonly #seen = new Map<string, { container: string; untold: News }>();
  readonly #killedJobs = new Set<string>();
  readonly #rules = new Map<string, Rules>();

  /** `replacesAnother`: the store knew of an earlier container that nobody asked to remove. */
  attached(id: string, container: string, origin: 'new' | 'snapshot', replacesAnother: boolean): void {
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
    this.#seen.delete(id);
    this.#seen.set(id, { container, untold });
    dropOldest(this.#seen);
  }

  jobsKilled(ids: readonly string[]): void {
    for (const id of ids) this.#killedJobs.add(id);
    dropOldest(this.#killedJobs);
  }

  /** A job that we killed along with its container has no record left to say so. */
  wasKilled(jobId: string): boolean {
    return this.#killedJobs.has(jobId);
  }

  rulesGiven(id: string, rules: Rules): void {
    this.#rules.delete(id);
    this.#rules.set(id, rules);
    dropOldest(this.#rules);
  }

  latestRules(id: string): Rules | undefined {
    return this.#rules.get(id);
  }

  removedOnRequest(id: string): void {
    this.#seen.delete(id);
  }
}
