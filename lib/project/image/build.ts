import { createHash } from 'node:crypto';
import { constants } from 'node:fs';
import { chmod, copyFile, mkdir, readlink, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { BackendBuilder } from '../../contract/backend.js';
import type { Spec } from '../../contract/spec.js';
import { fromBytes } from '../../link/files/entry.js';
import { MODE } from '../../link/project.js';
import { invalid } from '../../options/schema.js';
import { Scratch } from '../git/scratch.js';
import { Folder, type HostFile, hashFiles } from '../host/folder.js';
import { listProject } from '../host/listing.js';
import { Source } from '../host/source.js';
import { parentOf } from '../paths.js';
import { BuildNote } from './note.js';
import { readRecipe } from './read-recipe.js';
import type { Recipe } from './recipe.js';

/** Only these read the context. */
const READS_CONTEXT = /^\s*(COPY|ADD)\b|--mount/im;

export interface BuildJob {
  spec: Spec & { build: NonNullable<Spec['build']> };
  builder: BackendBuilder;
  /** A folder for what each image was built from. */
  notes: string;
  /** It is called only if there is something to build. */
  tell(phase: 'start' | 'progress' | 'done', line: string): void;
  warn(reason: string): void;
}

async function inputsOf({ dockerfile, args }: Recipe, folder: Folder, files: readonly HostFile[]): Promise<string> {
  const hash = createHash('sha256').update(JSON.stringify([dockerfile, args]));
  for await (const [{ path, mode }, contents] of hashFiles(folder, READS_CONTEXT.test(dockerfile) ? files : []))
    hash.update(`${path}\0${mode}\0${contents}`);
  return hash.digest('hex');
}

async function copyFiles(from: Folder, files: readonly HostFile[], to: Folder, signal: AbortSignal): Promise<void> {
  const made = new Set<string>();
  for (const { path, mode } of files) {
    signal.throwIfAborted();
    const folder = mode === MODE.folder ? path : parentOf(path);
    if (!made.has(folder)) await mkdir(to.at(folder), { recursive: true });
    made.add(folder);
    if (mode === MODE.link) await symlink(await readlink(from.at(path), 'buffer'), to.at(path));
    if (mode === MODE.link || mode === MODE.folder) continue;
    await copyFile(from.at(path), to.at(path), constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
    await chmod(to.at(path), mode & 0o777);
  }
}

/** Whether the image of this id was built from another Dockerfile than the project has now. */
export async function isOutdated({ spec, notes }: Pick<BuildJob, 'spec' | 'notes'>, id: string): Promise<boolean> {
  const note = await BuildNote.read(notes, spec.image);
  try {
    return !note.isFrom(id, readRecipe(spec.build, spec.project));
  } catch {
    // The build says why, if it comes to one.
    return true;
  }
}

/** Builds `spec.image`, unless the engine has it from the same inputs. */
export function buildImage({ spec, builder, notes, tell, warn }: BuildJob, signal: AbortSignal): Promise<void> {
  return Scratch.during(signal, async (scratch) => {
    const { image, pull } = spec;
    const recipe = readRecipe(spec.build, spec.project);
    if (recipe.warning) warn(recipe.warning);
    const source = await Source.open(recipe.root, scratch);
    if (!source.folder.isFolder(recipe.context))
      throw invalid(
        `The build's context ${fromBytes(recipe.context)} is no folder of the project. Mend devcontainer.json.`,
      );
    const files = (await listProject(source)).files.filter(
      ({ path }) => !recipe.context || path.startsWith(`${recipe.context}/`),
    );

    const [note, inputs] = [await BuildNote.read(notes, image), await inputsOf(recipe, source.folder, files)];
    if (pull !== 'always' && note.isLatest(await builder.idOf(image, signal), inputs)) return;

    tell('start', 'building the image');
    const [copy, dockerfile] = [new Folder(scratch.folder()), join(scratch.folder(), 'Dockerfile')];
    await mkdir(copy.at(recipe.context), { recursive: true });
    await Promise.all([copyFiles(source.folder, files, copy, signal), writeFile(dockerfile, recipe.dockerfile)]);
    const context = copy.at(recipe.context).toString();
    await builder.build(
      { image, dockerfile, context, args: recipe.args, pull },
      (line) => tell('progress', line),
      signal,
    );
    await note.add(await builder.idOf(image, signal), recipe, inputs);
    tell('done', `built ${image}`);
  });
}
