import { mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Container, Labels } from '../../contract/backend.js';
import { isRecord } from '../../options/schema.js';
import { digest, hasLabels, LABEL } from '../../policy/identity.js';
import { namesIn, randomId, readDocument, removeFile, unlessMissing, writeDocument } from '../../state/files.js';

/** Far longer than a listing lags. */
const RECENT_MS = 300_000;

const pathOf = (folder: string, labels: Labels): string => join(folder, digest(24, labels[LABEL.creation]));

/** A service's listing lags, and a sandbox that it omits must not pass for absent. So each new one is noted in a file. */
export class Recent {
  readonly #folders = new Set<string>();

  watch(folder: string | undefined): void {
    if (folder) this.#folders.add(folder);
  }

  async add(folder: string | undefined, { name, labels }: Pick<Container, 'name' | 'labels'>): Promise<void> {
    if (!folder) return;
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await writeDocument(pathOf(folder, labels), join(folder, randomId()), { name, labels });
  }

  async drop(labels: Labels): Promise<void> {
    for (const folder of this.#folders) await removeFile(pathOf(folder, labels));
  }

  async namesOf(labels: Labels): Promise<Set<string>> {
    const names = new Set<string>();
    for (const folder of this.#folders) {
      for (const file of await namesIn(folder)) {
        const path = join(folder, file);
        const [note, status] = await Promise.all([readDocument(path), unlessMissing(stat(path), undefined)]);
        if (status && Date.now() - status.mtimeMs > RECENT_MS) await removeFile(path);
        else if (isRecord(note) && isRecord(note.labels) && hasLabels(note.labels, labels))
          names.add(String(note.name));
      }
    }
    return names;
  }
}
