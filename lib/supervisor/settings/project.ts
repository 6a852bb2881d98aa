// What the settings of a project need of the host.

import type { Backend } from '../../contract/backend.js';
import { SandboxError } from '../../contract/errors.js';
import type { Spec } from '../../contract/spec.js';
import { checkProjectMounts } from '../../options/project.js';
import type { GivenSpec } from '../../options/sandbox.js';
import { digest } from '../../policy/identity.js';
import { loadProjects } from '../shared/projects.js';

/** A built image keeps one name, so the key remembers it like any other. */
export function withBuiltImage(given: GivenSpec): GivenSpec {
  if (!given.build) return given;
  return { ...given, image: `localhost/sandkeeper-build:${digest(16, given.project, given.build)}` };
}

/** No I/O. */
export function checkProjectSettings({ project, build, mounts }: Spec, backend: Backend): void {
  if (build && !backend.builder)
    throw new SandboxError(
      'UNSUPPORTED',
      `The ${backend.name} backend can't build an image. Build and push it yourself, and give it as \`image\`.`,
    );
  if (project) checkProjectMounts(mounts);
}

/** What a container is replaced for: the Dockerfile, and not each edit of a file that it copies. */
export async function recipeOf({ build, project }: Spec): Promise<unknown> {
  if (!build) return undefined;
  const { readRecipe } = await loadProjects();
  try {
    const { dockerfile, args } = readRecipe(build, project);
    return [dockerfile, args];
  } catch {
    // The build says why, if it comes to one.
    return 'unreadable';
  }
}

/** A project that can't be copied is no reason to create a container. */
export async function checkNewProject({ project }: Spec, signal: AbortSignal): Promise<void> {
  if (project) await (await loadProjects()).checkProject(project, signal);
}
