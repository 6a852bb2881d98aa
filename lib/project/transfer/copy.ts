import { type Item, MODE } from '../../link/project.js';
import { digest } from '../../policy/identity.js';
import { listProject } from '../host/listing.js';
import type { Source } from '../host/source.js';
import { within } from '../paths.js';
import { sightChanges } from './changes.js';
import { historyOf } from './history.js';
import { type Note, storeNote } from './note.js';
import type { Remote } from './remote.js';

const sourceIdOf = (source: Source): string => digest(16, 'project', source.folder.root);

/** A repository that has moved is known by its commits. */
export async function isCopyOf(source: Source, { source: id, head }: Note): Promise<boolean> {
  if (id === sourceIdOf(source)) return true;
  return source.hasHistory && head !== undefined && (await source.repository.git.commit(head)) !== undefined;
}

/**
 * Fills the workspace and the baseline, and gives the note that it has stored.
 * Of the files that the image has put in the workspace, only those that git ignores stay, such as installed packages.
 */
export async function copyProject(source: Source, remote: Remote, isEmpty: boolean): Promise<Note> {
  const { folder, scratch } = source;
  // It is packed while the files are listed and sent.
  const own = source.hasHistory ? historyOf(source.repository, scratch) : undefined;
  const settled = Promise.allSettled([own]);
  try {
    const { files, nested, bytes } = await listProject(source);
    await storeNote(remote, { copy: 'begun' });
    if (!isEmpty) await remote.clear();
    async function* items(): AsyncGenerator<Item> {
      for (const file of files) {
        const side = file.mode === MODE.folder ? 'work' : 'both';
        if (!remote.isMounted(file.path)) yield { ...file, side, contents: folder.contents(file) };
      }
      for (const [place, repository] of [['', undefined] as const, ...nested]) {
        const history = remote.isMounted(within(place, '.git'))
          ? undefined
          : await (repository ? historyOf(repository, scratch) : own);
        if (!history) continue;
        for (const { size } of history.files) bytes.spend(size);
        for (const file of history.files)
          yield {
            ...file,
            path: within(place, `.git/${file.path}`),
            side: 'work',
            contents: history.folder.contents(file),
          };
      }
    }
    await remote.write(items());
  } finally {
    await settled;
  }
  if (!isEmpty) {
    const { sightings } = await sightChanges(source, remote);
    await remote.write(sightings.filter(({ side }) => side === 'work').map(({ path, side }) => ({ path, side })));
  }
  const note: Note = { copy: 'done', source: sourceIdOf(source), head: (await own)?.head };
  await storeNote(remote, note);
  return note;
}
