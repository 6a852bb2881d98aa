import { join } from 'node:path';
import type { Backend } from '../../contract/backend.js';
import type { SnapshotMark } from '../../contract/store.js';
import type { Settings } from '../../options/supervisor.js';
import type { Album } from '../../state/snapshots/album.js';
import { Vault } from '../../state/snapshots/vault.js';

/** A backend with no disk, as in the unit tests, has a stand-in for the snapshot store under this name. */
export const VAULT = Symbol('sandkeeper.vault');

/** The snapshot stores that a supervisor meets: its own, and any other that a key's mark names. */
export class Vaults {
  /** Where new albums go. Undefined if there is no such place. */
  readonly own: Pick<SnapshotMark, 'dir'> | undefined;

  readonly #inStateDir: string;
  readonly #standIn: Vault | undefined;

  /** With a store of its own, a backend may be used from hosts whose disks don't last. */
  constructor({ stateDir, snapshotDir }: Settings, backend: Backend & { [VAULT]?: Vault }, usesStateDir: boolean) {
    this.#inStateDir = join(stateDir, 'snapshots');
    this.#standIn = backend[VAULT];
    if (snapshotDir !== undefined) this.own = { dir: snapshotDir };
    else if (usesStateDir || this.#standIn) this.own = {};
  }

  albumOf({ dir, album }: SnapshotMark): Album {
    return this.#at(dir).album(album);
  }

  /** Deletes the chunks that nothing needs, in the stores that these name. */
  async sweep(places: readonly (Pick<SnapshotMark, 'dir'> | undefined)[], signal: AbortSignal): Promise<void> {
    for (const dir of new Set(places.flatMap((place) => (place ? [place.dir] : [])))) await this.#at(dir).sweep(signal);
  }

  #at(dir: string | undefined): Vault {
    return this.#standIn ?? new Vault(dir ?? this.#inStateDir);
  }
}
