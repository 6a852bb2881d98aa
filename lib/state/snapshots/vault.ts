import { join } from 'node:path';
import { Album } from './album.js';
import { ChunkFiles } from './chunk-files.js';
import { sweepChunks } from './sweep.js';

/** A snapshot store: plain files with lower-case names, so that any disk will do. See lib/state/README.md. */
export class Vault {
  readonly #albums: string;
  readonly #chunks: ChunkFiles;

  constructor(root: string) {
    this.#albums = join(root, 'albums');
    this.#chunks = new ChunkFiles(root);
  }

  album(name: string): Album {
    return new Album(join(this.#albums, name), this.#chunks);
  }

  sweep(signal: AbortSignal): Promise<void> {
    return sweepChunks(this.#albums, this.#chunks, signal);
  }
}
