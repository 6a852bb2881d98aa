import type { BuildOptions, ServiceOptions } from '../contract/project.js';
import { isTakenByProject } from '../policy/layout.js';
import { resolveHostPath } from './mounts.js';
import {
  expected,
  fields,
  invalid,
  isRecord,
  mapOf,
  matching,
  numberWhere,
  type Parser,
  required,
  text,
} from './schema.js';

const MAX_SERVICES = 16;

export const project: Parser<string> = (value, path) => resolveHostPath(text(value, path));

export function checkProjectMounts(mounts: readonly { source: string | undefined; target: string }[]): void {
  const taken = mounts.find(({ target }) => isTakenByProject(target));
  if (taken)
    throw invalid(
      `A project's copy needs ${taken.target} for itself, and ${taken.source ?? 'something else'} is mounted there. Mount it elsewhere.`,
    );
}

const dockerfileFields = fields({ dockerfile: text });

export const build: Parser<BuildOptions> = (value, path) => {
  if (value === 'devcontainer') return value;
  if (!isRecord(value)) throw expected(path, '"devcontainer" or { dockerfile }', value);
  return { dockerfile: required(dockerfileFields(value, path).dockerfile, `${path}.dockerfile`) };
};

const serviceFields = fields({
  command: text,
  port: numberWhere('a port, from 1 to 65535', (port) => Number.isInteger(port) && port >= 1 && port <= 65_535),
});

const service: Parser<ServiceOptions> = (value, path) => {
  const given = serviceFields(value, path);
  return { ...given, command: required(given.command, `${path}.command`) };
};

export const services: Parser<Readonly<Record<string, ServiceOptions>>> = (value, path) => {
  const all = mapOf(matching(/^\w[\w.-]{0,62}$/, 'up to 63 letters, digits, dots and dashes'), service)(value, path);
  if (Object.keys(all).length > MAX_SERVICES) throw invalid(`${path} has over ${MAX_SERVICES} services. Drop some.`);
  return all;
};

export const applyOptions = fields({ branch: text });
