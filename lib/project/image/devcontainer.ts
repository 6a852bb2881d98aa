// Reads a devcontainer.json, as containers.dev specifies it. It comes with the project, so it gets no say over the host.
import { posix } from 'node:path';
import { messageOf } from '../../contract/errors.js';
import { fromBytes, toBytes } from '../../link/files/entry.js';
import { MODE } from '../../link/project.js';
import { sandboxFields } from '../../options/sandbox.js';
import { invalid, isRecord, listOf, mapOf, matching, text } from '../../options/schema.js';
import { parseJsonWithComments } from '../../util/json.js';
import { MEBIBYTE } from '../../util/sizes.js';
import { Folder } from '../host/folder.js';
import { Budget } from '../limits.js';
import { checkDockerfile, type Recipe } from './recipe.js';
import { expand, expandInCommand } from './variables.js';

const PLACES = ['.devcontainer/devcontainer.json', '.devcontainer.json'];
const USED = [
  'image',
  'build',
  'dockerFile',
  'context',
  'containerEnv',
  'remoteUser',
  'containerUser',
  'postCreateCommand',
];
const USED_IN_BUILD = ['dockerfile', 'context', 'args', 'target'];
/** They mean something only to an editor. */
const PASSED_OVER = [
  '$schema',
  'name',
  'customizations',
  'settings',
  'extensions',
  'portsAttributes',
  'otherPortsAttributes',
  'shutdownAction',
];

const variableName = matching(/^[A-Za-z_]\w*$/, 'the name of a variable');
const anyText = matching(/^[^\0]*$/, 'a string');
const word = matching(/^\w[\w.:-]*$/, 'a name');

function readText(folder: Folder, path: string): string | undefined {
  const file = folder.read(
    toBytes(path),
    new Budget(MEBIBYTE, `${path} is too large, with over 1 MiB. Check the file.`),
  );
  if (file?.mode === MODE.link) throw invalid(`${folder.root}/${path} is a link. Put the file itself there.`);
  return file?.data.toString();
}

function parse(text: string, file: string): Record<string, unknown> {
  let json: unknown;
  try {
    json = parseJsonWithComments(text);
  } catch (error) {
    throw invalid(`${file} is not JSON: ${messageOf(error)}. Mend the file.`);
  }
  if (!isRecord(json)) throw invalid(`${file} must hold an object, such as { "image": "debian" }. Mend the file.`);
  return json;
}

/** A list is one command's words. An object has commands, which run here one after the other. */
function commandOf(value: unknown, path: string, root: string): string {
  if (Array.isArray(value))
    return listOf(anyText)(value, path)
      .map((part) => expandInCommand(part, root, true))
      .join(' ');
  if (!isRecord(value)) return expandInCommand(anyText(value, path), root, false);
  const commands = Object.entries(value).map(([name, command]) => commandOf(command, `${path}.${name}`, root));
  return commands
    .filter(Boolean)
    .map((command) => `(\n${command}\n)`)
    .join(' && ');
}

export function readDevcontainer(root: string): Recipe {
  const folder = new Folder(root);
  const place = PLACES.find((path) => folder.find(path));
  if (!place)
    throw invalid(`The project ${root} has neither ${PLACES.join(' nor ')}. Add one, or give build a dockerfile.`);
  const file = `${root}/${place}`;
  const json = parse(readText(folder, place) ?? '', file);
  const build = isRecord(json.build) ? json.build : {};
  const leftOut = [
    ...Object.keys(json).filter((name) => !USED.includes(name) && !PASSED_OVER.includes(name)),
    ...Object.keys(build).flatMap((name) => (USED_IN_BUILD.includes(name) ? [] : `build.${name}`)),
  ];
  const expanded = (value: unknown, name: string, escaped?: (text: string) => string): string | undefined => {
    const said = value === undefined ? undefined : expand(anyText(value, `${file}: ${name}`), root, escaped);
    if (said === undefined && value !== undefined) leftOut.push(name);
    return said;
  };
  const variables = (value: unknown, name: string, escaped?: (text: string) => string): [string, string][] =>
    Object.entries(mapOf(variableName, anyText)(value ?? {}, `${file}: ${name}`)).flatMap(([variable, given]) => {
      const said = expanded(given, `${name}.${variable}`, escaped);
      // A Dockerfile has no way to say a line end.
      if (said?.includes('\n')) leftOut.push(`${name}.${variable}`);
      return said === undefined || said.includes('\n') ? [] : [[variable, said]];
    });
  const inProject = (value: unknown, name: string): string => {
    const given = text(value, `${file}: ${name}`);
    const path = posix.join(posix.dirname(place), given).replace(/\/$/, '');
    if (/^\.\.(\/|$)/.test(path) || given.startsWith('/'))
      throw invalid(`${file}: ${name} leads out of the project. Give a path inside it.`);
    return path === '.' ? '' : toBytes(path);
  };

  const named = build.dockerfile ?? json.dockerFile;
  if (named === undefined && json.image === undefined)
    throw invalid(`${file} has neither an image nor build.dockerfile. Add one: Compose files are not used.`);
  const path = named === undefined ? undefined : fromBytes(inProject(named, 'build.dockerfile'));
  const base =
    path === undefined
      ? `FROM ${sandboxFields.image(expanded(json.image, 'image') ?? json.image, `${file}: image`)}`
      : readText(folder, path);
  if (base === undefined) throw invalid(`${file} names the Dockerfile ${path}, which does not exist. Mend that path.`);
  const user = expanded(json.remoteUser, 'remoteUser') ?? expanded(json.containerUser, 'containerUser');
  const lines = [
    ...(build.target === undefined ? [] : [`FROM ${word(build.target, `${file}: build.target`)}`]),
    ...variables(json.containerEnv, 'containerEnv', (part) => part.replace(/["\\$]/g, '\\$&')).map(
      ([name, value]) => `ENV ${name}="${value}"`,
    ),
    ...(user === undefined ? [] : [`USER ${word(user, `${file}: remoteUser`)}`]),
  ];
  const args = Object.fromEntries(variables(build.args, 'build.args'));
  const why =
    "a sandbox takes no more than the image, its variables, its user and postCreateCommand, and nothing of the host's";
  return {
    ...{ root, args, dockerfile: `${[checkDockerfile(base, path ?? file), ...lines].join('\n')}\n` },
    context: inProject(build.context ?? json.context ?? '.', 'build.context'),
    setup: commandOf(json.postCreateCommand ?? '', `${file}: postCreateCommand`, root) || undefined,
    warning:
      leftOut.length > 0
        ? `Of ${place}, these were left out: ${leftOut.join(', ')}. That is because ${why}.`
        : undefined,
  };
}
