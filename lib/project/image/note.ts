import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isRecord } from '../../options/schema.js';
import { digest } from '../../policy/identity.js';
import { parseJson } from '../../util/json.js';
import type { Recipe } from './recipe.js';

const FORMAT = 1;
const MOST_IDS = 1000;

const hashOf = ({ dockerfile, args }: Recipe): string => digest(32, dockerfile, args);

/** What the images of one name were built from. Without it, the image is only built again. */
export class BuildNote {
  readonly #path: string;
  readonly #inputs: unknown;
  readonly #recipe: unknown;
  /** Of the images of that recipe, from the latest back. A packed key may still be on an earlier one. */
  readonly #ids: unknown[];

  private constructor(path: string, { inputs, recipe, ids }: Record<string, unknown>) {
    [this.#path, this.#inputs, this.#recipe, this.#ids] = [path, inputs, recipe, Array.isArray(ids) ? ids : []];
  }

  static async read(folder: string, image: string): Promise<BuildNote> {
    const path = join(folder, digest(24, image));
    const fields = parseJson(await readFile(path, 'utf8').catch(() => ''));
    return new BuildNote(path, isRecord(fields) && fields.format === FORMAT ? fields : {});
  }

  isLatest(id: string | undefined, inputs: string): boolean {
    return id !== undefined && id === this.#ids[0] && inputs === this.#inputs;
  }

  isFrom(id: string, recipe: Recipe): boolean {
    return this.#recipe === hashOf(recipe) && this.#ids.includes(id);
  }

  async add(id: string | undefined, recipe: Recipe, inputs: string): Promise<void> {
    const ids = [...new Set([id, ...(this.#recipe === hashOf(recipe) ? this.#ids : [])])].slice(0, MOST_IDS);
    await mkdir(dirname(this.#path), { recursive: true, mode: 0o700 });
    await writeFile(this.#path, JSON.stringify({ format: FORMAT, inputs, recipe: hashOf(recipe), ids }));
  }
}
