import { randomBytes } from 'node:crypto';
import type { Container, DeathWatch } from '../../contract/backend.js';
import { messageOf, SandboxError } from '../../contract/errors.js';
import { LABEL } from '../../policy/identity.js';
import { isUntakenSpare, spareName } from '../../policy/spares.js';
import { sharedController } from '../../util/abort.js';
import { backoff } from '../../util/backoff.js';
import { after } from '../../util/timing.js';
import type { SandboxConfig } from '../settings/sandbox-config.js';
import { type Context, closedError } from '../shared/context.js';
import type { Spare } from '../shared/shelf.js';
import { makeSpare } from './make.js';

/** Lets the key that took a spare run its first command before the engine is given more work. */
const REFILL_DELAY_MS = 100;
const retryDelay = backoff(1000, 60_000);
/** Leaves most of the workers that create containers to keys, who are waiting. */
const FILL_AT_ONCE = 2;

/** Keeps the shelf stocked with spares, and sees to it that none outlives this process. */
export class Pool {
  readonly #context: Context;
  readonly #config: SandboxConfig;
  readonly #closing = sharedController();
  /** Every spare that may exist and has not been given to a key. */
  readonly #names = new Set<string>();
  readonly #making = new Set<Promise<unknown>>();
  readonly #removing = new Set<Promise<unknown>>();
  /** Spares whose removal failed, by creation. */
  readonly #unremoved = new Map<string, Container>();
  #filling: Promise<void> | undefined;
  #deathWatch: DeathWatch | undefined;
  #failures = 0;
  #cancelRefill: (() => void) | undefined;

  constructor(context: Context, config: SandboxConfig) {
    const { backend, store, settings, shelf } = context;
    this.#context = context;
    this.#config = config;
    if (settings.poolSize > 0 && !(backend.spares && store.spares)) {
      const message = `The ${backend.name} backend can't keep a pool of spares. Drop \`pool\` and call prewarm() early, or use docker() or kubernetes().`;
      throw new SandboxError('UNSUPPORTED', message);
    }
    shelf.onGone = (spare) => {
      this.#forget(spare.creation);
      this.refillSoon();
    };
    shelf.onStale = (spare) => this.#discard(spare);
  }

  /** False while any spare may be left. */
  get isEmpty(): boolean {
    return this.#names.size === 0;
  }

  refillSoon(delayMs = REFILL_DELAY_MS): void {
    if (this.#isFull || this.#filling || this.#closing.signal.aborted) return;
    this.#cancelRefill ??= after(delayMs, () => {
      this.#cancelRefill = undefined;
      this.fill().catch((error) => {
        // Only the first failure of a series: an engine that is down would otherwise be news at every try.
        if (this.#failures === 1 && !this.#closing.signal.aborted)
          this.#context.emit({ type: 'warning', reason: `The pool could not make a spare. ${messageOf(error)}` });
      });
    });
  }

  /** All who ask meanwhile share one try, so that its failure counts once. */
  fill(): Promise<void> {
    this.#filling ??= this.#makeMissing().then(
      () => {
        this.#filling = undefined;
        this.#failures = 0;
        this.#retryRemovals();
        this.refillSoon();
      },
      (error) => {
        this.#filling = undefined;
        this.refillSoon(retryDelay(++this.#failures));
        throw error;
      },
    );
    return this.#filling;
  }

  /** Never rejects. What it can't remove is left to the death watch and the reaper. */
  async close(): Promise<void> {
    const { shelf } = this.#context;
    this.#stopFilling();
    this.#retryRemovals();
    for (const spare of shelf.spares) this.#discard(spare);
    await Promise.allSettled(this.#making);
    for (const spare of shelf.spares) this.#discard(spare);
    await Promise.allSettled(this.#removing);
  }

  /** At exit. False if a spare may be left. */
  removeSync(timeoutMs: number): boolean {
    if (this.isEmpty) return true;
    const { backend, store, owner } = this.#context;
    const mine = { [LABEL.scope]: store.identity().scope, [LABEL.maker]: owner };
    if (!backend.removeSync([mine], timeoutMs, (container) => !isUntakenSpare(container))) return false;
    this.#names.clear();
    this.#deathWatch?.update([]).catch(() => {});
    return true;
  }

  abandon(): void {
    this.#stopFilling();
    for (const { link } of this.#context.shelf.spares) link.destroy();
    this.#deathWatch?.end();
  }

  get #isFull(): boolean {
    return this.#context.shelf.spares.length >= this.#context.settings.poolSize;
  }

  #stopFilling(): void {
    this.#closing.abort(closedError());
    this.#cancelRefill?.();
  }

  async #makeMissing(): Promise<void> {
    const { shelf, settings } = this.#context;
    while (!this.#isFull) {
      this.#closing.signal.throwIfAborted();
      while (this.#making.size < Math.min(FILL_AT_ONCE, settings.poolSize - shelf.spares.length))
        track(this.#making, this.#make());
      await Promise.race(this.#making);
    }
  }

  async #make(): Promise<void> {
    const { backend, shelf, owner } = this.#context;
    const id = { maker: owner, creation: randomBytes(8).toString('hex') };
    // Watched before it exists, so that there is no moment at which this process's death would leave it.
    this.#names.add(this.#nameOf(id.creation));
    this.#deathWatch ??= backend.spares?.watchForDeath?.();
    let created: Container | undefined;
    try {
      await this.#deathWatch?.update([...this.#names]);
      const spare = await makeSpare(this.#context, this.#config, id, this.#closing.signal, (made) => {
        created = made;
      });
      spare.link.onLost(() => this.#discard(spare));
      shelf.put(spare);
    } catch (error) {
      if (created) await this.#remove(created, id.creation);
      else this.#forget(id.creation);
      throw error;
    }
  }

  #discard(spare: Spare): void {
    const { shelf } = this.#context;
    if (!shelf.take(spare)) return;
    spare.link.destroy();
    this.refillSoon(retryDelay(1));
    track(this.#removing, this.#remove(spare.container, spare.creation));
  }

  /** Never rejects. */
  async #remove(container: Container, creation: string): Promise<void> {
    const { containers, cleaners } = this.#context;
    const failures = await cleaners
      .run((signal) => containers.remove([container], true, signal))
      .catch(() => undefined);
    if (failures?.size === 0) this.#forget(creation);
    else this.#unremoved.set(creation, container);
  }

  #retryRemovals(): void {
    for (const [creation, container] of this.#unremoved) track(this.#removing, this.#remove(container, creation));
    this.#unremoved.clear();
  }

  #forget(creation: string): void {
    this.#names.delete(this.#nameOf(creation));
    this.#deathWatch?.update([...this.#names]).catch(() => {});
  }

  #nameOf(creation: string): string {
    return spareName(this.#context.store.identity().scope, creation);
  }
}

function track(set: Set<Promise<unknown>>, work: Promise<unknown>): void {
  const tracked: Promise<unknown> = work.finally(() => set.delete(tracked));
  tracked.catch(() => {});
  set.add(tracked);
}
