import type { Refusal } from '../../contract/results.js';
import { formatRule } from '../../policy/network-rules.js';
import type { Link } from '../shared/link.js';
import { EventRate } from './limits.js';

/** The sandbox chooses how many hosts to try. */
const MOST_TOLD = 20;

type Seen = Map<string, Refusal>;

/** What has been refused over one link, for the results that tell of it. */
class Refusals {
  readonly #untold: Seen = new Map();
  readonly #watchers = new Set<Seen>();
  readonly #events = new EventRate();

  /** `announce` is not called for one that has just been announced, nor for too many at once. */
  add(refusal: Refusal, announce: (refusal: Refusal) => void): void {
    if (this.#events.admits(refusal.reason)) announce(refusal);
    for (const seen of [this.#untold, ...this.#watchers])
      if (seen.size < MOST_TOLD) seen.set(formatRule(refusal), refusal);
  }

  /** Resolves to the task's result, with what was refused while it ran. */
  async during<T extends object>(task: () => Promise<T>): Promise<T & { refused: Refusal[] }> {
    const seen: Seen = new Map();
    this.#watchers.add(seen);
    const result = await task().finally(() => this.#watchers.delete(seen));
    for (const target of seen.keys()) this.#untold.delete(target);
    return { ...result, refused: [...seen.values()] };
  }

  takeUntold(): Refusal[] {
    const untold = [...this.#untold.values()];
    this.#untold.clear();
    return untold;
  }
}

const refusals = new WeakMap<Link, Refusals>();

export function refusalsOf(link: Link): Refusals {
  const own = refusals.get(link) ?? new Refusals();
  refusals.set(link, own);
  return own;
}
