import type { Notes } from '../../index.js';
import { stamp } from '../../util/stamp.js';
import { HttpError } from '../http/failure.js';
import { SANDBOX_ID } from '../http/target.js';
import { type Entry, keyOf, NOTE_PREFIX, onPresentClock, readEntry } from './entry.js';

type Change = (entry: Entry | undefined) => Entry | undefined | Promise<Entry | undefined>;

function entryIn(id: string, text: string | undefined): Entry | undefined {
  const entry = text === undefined ? undefined : readEntry(text);
  if (entry || text === undefined) return entry;
  throw new HttpError(412, `Another version of sandkeeper stored ${id}. Use that version, or upgrade this one.`);
}

/** The entries that all servers of a profile share, and what this one last saw of each. */
export class Ledger {
  readonly #notes: Notes;
  readonly #onNews: (id: string, entry: Entry | undefined) => void;
  readonly #seen = new Map<string, Entry>();

  constructor(notes: Notes, onNews: (id: string, entry: Entry | undefined) => void) {
    this.#notes = notes;
    this.#onNews = onNews;
  }

  get seen(): Entry[] {
    return [...this.#seen.values()];
  }

  async read(id: string): Promise<Entry | undefined> {
    return SANDBOX_ID.test(id) ? this.#see(id, entryIn(id, await this.#notes.get(keyOf(id)))) : undefined;
  }

  async readAll(): Promise<Entry[]> {
    const missing = new Set(this.#seen.keys());
    const entries = (await this.#notes.list(NOTE_PREFIX)).flatMap(({ text }) => readEntry(text) ?? []);
    for (const { id } of entries) missing.delete(id);
    for (const id of missing) this.#see(id, undefined);
    return entries.flatMap((entry) => this.#see(entry.id, entry) ?? []);
  }

  /** No other server changes the entry meanwhile. Giving back the same object writes nothing. */
  async change(id: string, change: Change): Promise<Entry | undefined> {
    if (!SANDBOX_ID.test(id)) return change(undefined);
    let after: Entry | undefined;
    await this.#notes.update(keyOf(id), async (text) => {
      const before = this.#see(id, entryIn(id, text));
      const clock = stamp();
      after = await change(before);
      if (after === before) return text;
      after &&= { ...after, clock, version: (before?.version ?? 0) + 1 };
      return after && JSON.stringify(after);
    });
    return this.#see(id, after);
  }

  #see(id: string, found: Entry | undefined): Entry | undefined {
    const [known, entry] = [this.#seen.get(id), found].map((it) => it && onPresentClock(it));
    const isOld = entry && known && entry.version <= known.version;
    if (isOld || entry === known) return known;
    if (entry) this.#seen.set(id, entry);
    else this.#seen.delete(id);
    this.#onNews(id, entry);
    return entry;
  }
}
