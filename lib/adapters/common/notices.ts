import type { Sandbox } from '../../index.js';
import { type Ending, notesOn } from './endings.js';
import { keepNews, type News, takeNews } from './news.js';
import { describeMounts, settingsOf } from './surroundings.js';

/** What one model is told after its commands, in a framework that gives us no place in its prompt. */
export class Notices {
  readonly #box: Sandbox;
  #isFirst = true;

  constructor(box: Sandbox) {
    this.#box = box;
  }

  /** The first also says where the mounts are. Never rejects. */
  async after(ending: (Ending & News) | undefined): Promise<string[]> {
    keepNews(this.#box, ending ?? {});
    const notes = [...takeNews(this.#box), ...(ending ? notesOn(ending) : [])];
    if (!this.#isFirst) return notes;
    this.#isFirst = false;
    return [...describeMounts(await settingsOf(this.#box)), ...notes];
  }
}
