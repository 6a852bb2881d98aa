import { SandboxError } from '../../contract/errors.js';
import type { Access } from '../settings/want.js';
import type { Hold } from './hold.js';

export interface Occupant {
  hold: Hold;
  isIdle: boolean;
  evict(): Promise<void>;
}

/** Keeps the sandboxes that this process holds within `maxSandboxes`. Looking at one never costs another its place. */
export class Places {
  readonly #limit: number;
  readonly #used = new Set<Occupant>();
  /** These give way to any key that is used. */
  readonly #lookedAt = new Set<Occupant>();

  constructor(limit: number) {
    this.#limit = limit;
  }

  has(occupant: Occupant): boolean {
    return this.#used.has(occupant) || this.#lookedAt.has(occupant);
  }

  free(occupant: Occupant): void {
    this.#used.delete(occupant);
    this.#lookedAt.delete(occupant);
  }

  /** The place is taken before the first await, so calls that race never exceed the limit. A look may get none. */
  async take(newcomer: Occupant, purpose: Access['purpose']): Promise<void> {
    if (this.#used.has(newcomer)) return;
    const hasRoom = this.#lookedAt.has(newcomer) || this.#used.size + this.#lookedAt.size < this.#limit;
    if (purpose === 'look') return void (hasRoom && this.#lookedAt.add(newcomer));

    const victim = hasRoom ? undefined : this.#chooseVictim();
    if (victim) this.free(victim);
    this.#lookedAt.delete(newcomer);
    this.#used.add(newcomer);
    // One that is being looked at right now lets go by itself afterwards.
    if (victim?.isIdle) await victim.evict();
  }

  #chooseVictim(): Occupant {
    const idle = [...this.#used]
      .filter(({ isIdle, hold }) => isIdle && hold.lifetime === 'persistent' && !hold.held?.traffic?.isCarrying)
      .sort((a, b) => b.hold.lastUse.idleMs - a.hold.lastUse.idleMs);
    // A sandbox with rules loses its network when it is let go.
    const [victim] = [...this.#lookedAt, ...idle.filter(({ hold }) => !hold.held?.traffic), ...idle];
    if (victim) return victim;
    throw new SandboxError(
      'LIMIT_REACHED',
      `This supervisor holds ${this.#limit} sandboxes (maxSandboxes), and none is both persistent and idle. Release one, or raise the limit.`,
    );
  }
}
