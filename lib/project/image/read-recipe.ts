import { readFileSync } from 'node:fs';
import { dirname, isAbsolute } from 'node:path';
import { codeOf } from '../../contract/errors.js';
import type { BuildOptions } from '../../contract/project.js';
import { resolveHostPath } from '../../options/mounts.js';
import { invalid } from '../../options/schema.js';
import { realFolder } from '../host/source.js';
import { readDevcontainer } from './devcontainer.js';
import { checkDockerfile, type Recipe } from './recipe.js';

function readDockerfile(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw invalid(`The Dockerfile ${path} can't be read (${codeOf(error)}). Give its path from the project's folder.`);
  }
}

export function readRecipe(build: BuildOptions, project: string | undefined): Recipe {
  if (project === undefined && (build === 'devcontainer' || !isAbsolute(build.dockerfile)))
    throw invalid('build needs a project to look in. Add `project`, or give the absolute path of a Dockerfile.');
  if (build === 'devcontainer') return readDevcontainer(realFolder(project ?? ''));
  const path = resolveHostPath(build.dockerfile, project);
  const root = realFolder(project ?? dirname(path));
  return { root, context: '', dockerfile: checkDockerfile(readDockerfile(path), path), args: {} };
}
