import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Note } from '../contract/notes.js';
import { namesIn, readDocument, removeFile, writeDocument } from './files.js';

/** A file for each of a profile's notes. */
export class NoteFiles {
  readonly #folder: string;

  constructor(root: string) {
    this.#folder = join(root, 'notes');
  }

  async read(id: string): Promise<Note | 'newer' | undefined> {
    const document = await readDocument(this.#pathOf(id));
    if (typeof document !== 'object') return document === 'newer' ? document : undefined;
    const { name, text } = document;
    return typeof name === 'string' && typeof text === 'string' ? { name, text } : undefined;
  }

  async readAll(): Promise<Note[]> {
    const notes: Note[] = [];
    for (const file of await namesIn(this.#folder)) {
      const note = await this.read(file.replace(/\.json$/, ''));
      if (typeof note === 'object') notes.push(note);
    }
    return notes;
  }

  async write(id: string, note: Note, draft: string): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    await writeDocument(this.#pathOf(id), draft, note);
  }

  delete(id: string): Promise<void> {
    return removeFile(this.#pathOf(id));
  }

  #pathOf(id: string): string {
    return join(this.#folder, `${id}.json`);
  }
}
