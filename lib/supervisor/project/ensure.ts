import { Unreachable } from '../../link/not-begun.js';
import { digest } from '../../policy/identity.js';
import type { Note } from '../../project/transfer/note.js';
import type { Hold } from '../key/hold.js';
import type { Want } from '../settings/want.js';
import type { Held } from '../shared/held.js';
import type { Link } from '../shared/link.js';
import { loadProjects } from '../shared/projects.js';
import { type Copy, onHost, otherProject, withCopy } from './remote.js';
import type { Readying } from './request.js';
import { retireServices, startServices, tryServers } from './services.js';
import { runSetup } from './setup.js';

/** The settings that each link's container has been readied for. */
const readied = new WeakMap<Link, Set<string>>();

/** Notes that the files in the workspace are only the image's, for whichever host comes to make the copy. */
export async function claimWorkspace({ context }: Hold, { link }: Held, { config: { spec } }: Want): Promise<void> {
  if (spec.project === undefined) return;
  const claim = async ({ remote, note, isEmpty }: Copy): Promise<void> => {
    if (!isEmpty && note.copy === undefined) await (await loadProjects()).storeNote(remote, { copy: 'begun' });
  };
  // If this fails, so does the copy, which says why.
  await withCopy(context, link, spec, context.signal, claim).catch(() => {});
}

async function ensureCopy(readying: Readying, { remote, note, isEmpty }: Copy): Promise<Note> {
  const { config, signal } = readying.want;
  const { project } = config.spec;
  if (project === undefined || (note.copy === 'done' && readying.want.needsOnlyFiles)) return note;
  const { Scratch, Source, copyProject, isCopyOf } = await loadProjects();
  if (note.copy === 'done') {
    // A copy goes on working while its project can't be read.
    const isOwn = Scratch.during(signal, async (scratch) => isCopyOf(await Source.open(project, scratch), note));
    if (!(await isOwn.catch(() => true))) throw otherProject(readying.key, project);
    return note;
  }
  if (!isEmpty && note.copy !== 'begun') {
    readying.warn(
      `The project ${project} was not copied, since /workspace has other files. Use a new key, or reset() this one.`,
    );
    return note;
  }
  const copy = Scratch.during(signal, async (scratch) =>
    copyProject(await Source.open(project, scratch), remote, isEmpty),
  );
  return copy.catch(onHost('copy', project));
}

async function setupOf({ want }: Readying, note: Note): Promise<string | undefined> {
  const { setup, build, project } = want.config.spec;
  if (setup !== undefined || build !== 'devcontainer') return setup;
  try {
    return (await loadProjects()).readRecipe(build, project).setup;
  } catch (error) {
    // A sandbox that is set up does not depend on the host's files.
    if (note.setup === undefined) throw error;
    return undefined;
  }
}

async function ensureSetup(readying: Readying, { remote }: Copy, note: Note): Promise<void> {
  const command = await setupOf(readying, note);
  const setup = digest(16, 'setup', command);
  if (note.setup === setup || (command === undefined && note.setup !== undefined)) return;
  if (command !== undefined) await tryServers(readying).then(() => runSetup(readying, command));
  await (await loadProjects()).storeNote(remote, { ...note, setup });
}

async function ready(readying: Readying): Promise<void> {
  const { context, held, want } = readying;
  const { spec } = want.config;
  const isOwn = want.settings === 'compare';
  if (isOwn && !want.needsOnlyFiles) await retireServices(readying);
  if (isOwn && (spec.project || spec.setup)) {
    await withCopy(context, held.link, spec, want.signal, async (copy) => {
      const note = await ensureCopy(readying, copy);
      if (!want.needsOnlyFiles && (spec.setup || spec.build === 'devcontainer'))
        await ensureSetup(readying, copy, note);
    });
  }
  if (!want.needsOnlyFiles) await startServices(readying);
}

/** Before a call begins: copies the project, runs the setup and starts the services, unless that has been done. */
export async function ensureProject({ context, key }: Hold, held: Held, want: Want): Promise<void> {
  const { project, setup, services } = want.config.spec;
  if ((project ?? setup ?? services) === undefined || want.purpose === 'look') return;
  const done = readied.get(held.link) ?? new Set();
  const settings = JSON.stringify([project, setup, services, want.settings, want.needsOnlyFiles]);
  if (done.has(settings)) return;
  const warn = (reason: string): void => context.emit({ type: 'warning', key, reason });
  await ready({ context, key, held, want, warn }).catch((error) =>
    Promise.reject(error instanceof Unreachable ? error.explain() : error),
  );
  readied.set(held.link, done.add(settings));
}
