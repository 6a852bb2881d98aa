import { MODE } from '../../link/project.js';
import type { Change } from '../change.js';
import { compare } from '../git/compare.js';
import { hashFiles } from '../host/folder.js';
import { listProject } from '../host/listing.js';
import type { Source } from '../host/source.js';
import { contentBudget } from '../limits.js';
import type { Remote } from './remote.js';

/** How the host's project differs from the sandbox's baseline, with the renames paired. It reads every file. */
export async function hostChanges(source: Source, remote: Remote): Promise<Change[]> {
  const [{ files }, unmatched] = await Promise.all([listProject(source), remote.baseline()]);
  const own = files.filter(({ path, mode }) => mode !== MODE.folder && !remote.isMounted(path));
  const present: string[] = [];
  for await (const [{ path, mode }, hash] of hashFiles(source.folder, own)) {
    const known = unmatched.get(path);
    unmatched.delete(path);
    if (known?.mode !== mode || known.hash !== hash) present.push(path);
  }
  const [gone, budget] = [[...unmatched.keys()], contentBudget()];
  const base = await remote.read('base', [...present, ...gone], budget);
  // What is not listed may be there all the same, and be ignored: it is never read.
  const changes = [
    ...present.map((path) => ({ path, before: base.get(path), after: source.folder.read(path, budget) })),
    ...gone.map((path) => ({ path, before: base.get(path), after: undefined })),
  ];
  return (await compare(source.scratch, changes)).changes;
}
