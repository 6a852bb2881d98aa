import type { Container } from '../../contract/backend.js';
import type { SpareId } from '../../contract/store.js';
import type { Link } from './link.js';

/** A running container that has served no key, with its link open. */
export interface Spare extends SpareId {
  container: Container;
  link: Link;
}

/** The spares that are ready. The pool puts them here, and keys take them. */
export class Shelf {
  /** Called once a spare that was taken off the shelf has been given to a key, or removed. */
  onGone: (spare: Spare) => void = () => {};
  /** Called for a spare that was made for the host as it no longer is. */
  onStale: (spare: Spare) => void = () => {};

  readonly #ready = new Set<Spare>();

  get spares(): Spare[] {
    return [...this.#ready];
  }

  put(spare: Spare): void {
    this.#ready.add(spare);
  }

  /** False if it has been taken already. A spare never comes back, so it can't serve two keys. */
  take(spare: Spare): boolean {
    return this.#ready.delete(spare);
  }
}
