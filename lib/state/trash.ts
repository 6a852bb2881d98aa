import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Scrub, TrashItem } from '../contract/store.js';
import { type Origin, readOrigin } from '../policy/record.js';
import { ageOf, stamp } from '../util/stamp.js';
import { ARRIVAL, contentsOf } from './contents.js';
import { DataLinks } from './data-links.js';
import { deleteFolder } from './delete-folder.js';
import { encodeDocument, namesIn, randomId, readDocument, removeFile, unlessMissing } from './files.js';
import { markOf } from './marks.js';

const DELETING = '.deleting';

/** Deletes what a data folder stands for elsewhere. The folder stays until that has succeeded. */
export type Erase = (folder: string, signal: AbortSignal) => Promise<void>;

/** A note that can't be written, on a full disk say, only means that the count starts later. */
function noteArrival(folder: string, origin: Origin): void {
  const draft = join(folder, `${ARRIVAL}.${randomId()}`);
  try {
    writeFileSync(draft, encodeDocument({ ...origin, at: stamp() }), { mode: 0o600 });
    renameSync(draft, join(folder, ARRIVAL));
  } catch {
    // Restored data still has the note of its last stay, whose time would bring the deletion forward.
    for (const path of [draft, join(folder, ARRIVAL)]) rmSync(path, { force: true });
  }
}

/** Data folders on their way out, each named `<key id>.<time><random>`. Every move is one rename. */
export class Trash {
  readonly #folder: string;
  readonly #links: DataLinks;
  readonly #erase: Erase | undefined;

  constructor(root: string, erase?: Erase) {
    this.#erase = erase;
    this.#folder = join(root, 'trash');
    this.#links = new DataLinks(root);
  }

  /** Synchronous, so that an exit handler can finish a reset. */
  add(source: string, id: string, origin: Origin, isDoomed = false): string | undefined {
    return existsSync(source) ? this.#moveIn(source, id, origin, isDoomed ? DELETING : '') : undefined;
  }

  /** Deletes data at once. What this user can't delete stays for the next sweep, and can't be restored. */
  async discard(source: string, id: string, origin: Origin, signal: AbortSignal): Promise<void> {
    const location = this.#moveIn(source, id, origin, DELETING);
    await this.delete({ location }, async () => {}, signal).catch(() => {});
  }

  #moveIn(source: string, id: string, origin: Origin, suffix: string): string {
    const location = join(this.#folder, `${id}.${Date.now().toString(36)}${randomId()}${suffix}`);
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    noteArrival(source, origin);
    this.#links.move(source, location);
    return location;
  }

  /** `originOf` stands in for a note that is lost. */
  async list(originOf: (id: string) => Origin = () => ({})): Promise<TrashItem[]> {
    const items: TrashItem[] = [];
    for (const name of (await namesIn(this.#folder)).sort().reverse()) {
      const id = /^([0-9a-f]{32})\./.exec(name)?.[1];
      if (id) items.push(await this.#describe(id, join(this.#folder, name), originOf));
    }
    return items.sort((a, b) => (a.ageMs ?? 0) - (b.ageMs ?? 0) || 0);
  }

  async #describe(id: string, location: string, originOf: (id: string) => Origin): Promise<TrashItem> {
    const note = await readDocument(join(location, ARRIVAL));
    const fields: Record<string, unknown> = typeof note === 'object' ? note : originOf(id);
    const origin = readOrigin(fields);
    let ageMs = location.endsWith(DELETING) ? Infinity : ageOf(fields.at);
    if (ageMs === undefined && note !== 'newer') {
      try {
        noteArrival(location, origin);
        ageMs = 0;
      } catch {}
    }
    return { id, ...origin, location, ageMs, ...(await contentsOf(location)), ...(await markOf(location)) };
  }

  async delete(item: Pick<TrashItem, 'location'>, scrub: Scrub, signal: AbortSignal): Promise<void> {
    // Renamed first, so that half-deleted data can never be restored.
    const doomed = item.location.endsWith(DELETING) ? item.location : item.location + DELETING;
    const retire = async (): Promise<void> => this.#links.move(item.location, doomed);
    await unlessMissing(retire(), undefined);
    // An older release moves only the link here, and a sweep may have taken what that led to.
    if (this.#links.follow(item.location) !== item.location) await removeFile(item.location);
    await this.#erase?.(doomed, signal);
    // The note goes last: it names the image that a later attempt would scrub with.
    await deleteFolder(doomed, scrub, signal, async () => (await namesIn(doomed)).filter((name) => name !== ARRIVAL));
  }
}
