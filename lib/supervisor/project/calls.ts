import { SandboxError } from '../../contract/errors.js';
import type { ApplyReport, Project } from '../../contract/project.js';
import { applyOptions } from '../../options/project.js';
import { digest, keyId } from '../../policy/identity.js';
import type { Source } from '../../project/host/source.js';
import { keepingAlive } from '../../util/timing.js';
import type { Reach } from '../key/reach.js';
import { memoryOf } from '../settings/foresee.js';
import type { Access } from '../settings/want.js';
import { DATA_LOCK_MS, lockKey } from '../shared/key-lock.js';
import { loadProjects } from '../shared/projects.js';
import { type Copy, onHost, otherProject, withCopy } from './remote.js';

type Projects = Awaited<ReturnType<typeof loadProjects>>;
type Task<T> = (projects: Projects, source: Source, copy: Copy) => Promise<T>;

/** A handle that names no project goes by the key's record, and must not replace that. */
function accessOf({ access }: Reach): Access {
  const goesByRecord = access.startFrom === 'options' && access.config.spec.project === undefined;
  return {
    ...access,
    inForce: { config: access.config },
    needsOnlyFiles: true,
    ...(goesByRecord && { startFrom: 'record' }),
  };
}

async function hasProject(reach: Reach): Promise<boolean> {
  const { store, signal } = reach.context;
  const { remembered } = await memoryOf(reach, await store.read(keyId(reach.key), signal, 'quick'), signal);
  return remembered?.settings.project !== undefined;
}

async function onProject<T>(reach: Reach, verb: string, task: Task<T>): Promise<T> {
  const [{ context }, access, name] = [reach, accessOf(reach), JSON.stringify(reach.key)];
  const noProject = (): Error =>
    new SandboxError(
      'NOT_FOUND',
      `The sandbox ${name} has no project. Give a new key the option \`project\`, or --project.`,
    );
  // A mistaken key is no reason to create a container.
  reach.worker().peek();
  if (!access.config.spec.project && !(await keepingAlive(hasProject({ ...reach, access })))) throw noProject();
  const call = reach.worker().call(access, async ({ link }, signal) => {
    const { spec } = access.inForce.config;
    const { project } = spec;
    if (project === undefined) throw noProject();
    const projects = await loadProjects();
    const run = (source: Source): Promise<T> =>
      withCopy(context, link, spec, signal, async (copy) => {
        if (copy.note.copy !== 'done')
          throw new SandboxError(
            'NOT_FOUND',
            `The sandbox ${name} has no copy of ${project} to compare with. Take its files with \`sandkeeper cp\`, and reset() it.`,
          );
        if (!(await projects.isCopyOf(source, copy.note))) throw otherProject(reach.key, project);
        return task(projects, source, copy);
      });
    return projects.Scratch.during(signal, (scratch) => projects.Source.open(project, scratch).then(run)).catch(
      onHost(verb, project),
    );
  });
  // The access creates a container or throws, so the task always runs.
  return call as Promise<T>;
}

async function apply(reach: Reach, options: unknown): Promise<ApplyReport> {
  const { branch } = applyOptions(options, 'options');
  const { store, signal } = reach.context;
  return onProject(reach, 'apply to', async (projects, source, { remote, note }) => {
    // Forks share a working tree.
    const unlock = await lockKey(
      store,
      digest(32, 'project', source.folder.root),
      DATA_LOCK_MS,
      signal,
      source.scratch.signal,
    );
    const applying =
      branch === undefined
        ? projects.apply(source, remote)
        : projects.applyToBranch(source, remote, { branch, head: note.head, keyId: keyId(reach.key) });
    return applying.finally(unlock);
  });
}

export function projectOf(reach: Reach): Project {
  return {
    diff: () => onProject(reach, 'compare', ({ diff }, source, { remote }) => diff(source, remote)),
    apply: (options) => apply(reach, options),
    sync: () => onProject(reach, 'sync', ({ sync }, source, { remote, note }) => sync(source, remote, note)),
  };
}
