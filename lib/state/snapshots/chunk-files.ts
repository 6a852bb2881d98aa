import { access, mkdir, open, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { hashOf } from '../../policy/chunks.js';
import { namesIn, removeFile, unlessMissing } from '../files.js';
import { compress, decompress } from './compression.js';

export class DamagedChunk extends Error {}

export async function flush(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

const succeeds = (work: Promise<void>): Promise<boolean> =>
  unlessMissing(
    work.then(() => true),
    false,
  );

/** A file for each chunk, named for the hash of what it holds. sweep.ts says how they are deleted safely. */
export class ChunkFiles {
  readonly folder: string;
  /** Where a sweep puts a chunk before it deletes it, as `<hash>.<sweep>`. */
  readonly doomed: string;

  constructor(root: string) {
    this.folder = join(root, 'chunks');
    this.doomed = join(root, 'doomed');
  }

  pathOf(name: string): string {
    return join(this.folder, name.slice(0, 2), name);
  }

  has(name: string): Promise<boolean> {
    return succeeds(access(this.pathOf(name)));
  }

  /** Resolves to what it added to the disk. One that is there but damaged is replaced. `draft` is an unused path on the same disk. */
  async put(name: string, bytes: Buffer, draft: string): Promise<number> {
    const path = this.pathOf(name);
    const there = await unlessMissing(readFile(path), undefined);
    if (there && (await decompress(there))?.equals(bytes)) return 0;
    const packed = await compress(bytes);
    await writeFile(draft, packed, { mode: 0o600 });
    if (!(await succeeds(rename(draft, path)))) {
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      await rename(draft, path);
    }
    return packed.length;
  }

  /** Gives it as it is stored too. */
  async get(name: string): Promise<{ bytes: Buffer; packed: Buffer }> {
    const packed = await this.#read(name);
    if (!packed) throw new DamagedChunk(`its chunk ${this.pathOf(name)} is missing`);
    const bytes = await decompress(packed);
    if (bytes && hashOf(bytes).toString('hex') === name) return { bytes, packed };
    // So that the next snapshot which has the same content does not count on it.
    await removeFile(this.pathOf(name)).catch(() => {});
    throw new DamagedChunk(`its chunk ${this.pathOf(name)} is damaged`);
  }

  /** Takes a chunk back from a sweep. */
  async revive(doomedName: string): Promise<void> {
    await succeeds(rename(join(this.doomed, doomedName), this.pathOf(doomedName.slice(0, 64))));
  }

  /** A sweep may be moving it there and back. */
  async #read(name: string): Promise<Buffer | undefined> {
    for (let tries = 0; tries < 4; tries++) {
      const doomed = tries === 0 ? [] : (await namesIn(this.doomed)).filter((file) => file.startsWith(name));
      for (const path of [...doomed.map((file) => join(this.doomed, file)), this.pathOf(name)]) {
        const packed = await unlessMissing(readFile(path), undefined);
        if (packed) return packed;
      }
    }
    return undefined;
  }
}
