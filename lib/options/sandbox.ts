import { isIP } from 'node:net';
import type { Egress, SandboxOptions, Spec } from '../contract/spec.js';
import { type Default, FORMER_DEFAULTS } from '../policy/fingerprint.js';
import { mounts, resolveHostPath } from './mounts.js';
import { allowPrivate, network } from './network.js';
import { build, project, services } from './project.js';
import {
  boolean,
  count,
  expected,
  expectedQuietly,
  fields,
  invalid,
  listOf,
  mapOf,
  matching,
  numberWhere,
  oneOf,
  type Parser,
  required,
  satisfying,
  text,
  timeout,
} from './schema.js';
import { hostVariableName, variables } from './variables.js';

export const DEFAULT_SPEC: Spec = {
  image: 'docker.io/library/debian:stable-slim',
  pull: 'missing',
  pullTimeoutMs: 1_800_000,
  lifetime: 'persistent',
  workspace: 'disk',
  onChange: 'replace',
  cwd: '/workspace',
  timeoutMs: 180_000,
  cpus: 0,
  memoryMb: 0,
  hasAutoMemory: true,
  diskMb: 0,
  keepsDiskReserve: true,
  pids: 2048,
  shmMb: 0,
  tmpMb: 0,
  network: 'public',
  allowPrivate: [],
  mounts: [],
  env: {},
  forwardEnv: [],
  passthroughEnv: [],
  user: undefined,
  entrypoint: 'auto',
  labels: {},
  egress: undefined,
};

const user: Parser<string | undefined> = (value, path) => {
  const given = matching(/^(host|\d+:\d+)$/, '"host" or "uid:gid" in numbers')(value, path);
  if (given !== 'host') return given;
  if (!process.getuid || !process.getgid)
    throw invalid(`${path} is "host", but this system has no uids. Use "uid:gid".`);
  return `${process.getuid()}:${process.getgid()}`;
};

const proxyUrl: Parser<string> = (value, path) => {
  if (typeof value === 'string' && /^https?:\/\//.test(value) && URL.canParse(value)) return value;
  throw expectedQuietly(path, 'a URL such as http://127.0.0.1:9090', value);
};

const egressFields = fields({
  proxyUrl,
  httpProxyUrl: proxyUrl,
  caCertPath: text,
  tokens: variables,
  enforce: boolean,
  hostAddress: satisfying('an IP address', (value): value is string => typeof value === 'string' && isIP(value) > 0),
});

const egress: Parser<Egress> = (value, path) => {
  const given = egressFields(value, path);
  const url = required(given.proxyUrl, `${path}.proxyUrl`);
  return {
    proxyUrl: url,
    httpProxyUrl: given.httpProxyUrl ?? url,
    caCertPath: resolveHostPath(required(given.caCertPath, `${path}.caCertPath`)),
    tokens: given.tokens ?? {},
    enforce: given.enforce ?? true,
    hostAddress: given.hostAddress,
  };
};

/** An engine refuses less only as it creates a container, and by then the old one is gone. */
const LEAST_MEMORY_MB = 6;

const memoryMb: Parser<number | 'auto'> = (value, path) => {
  if (value === 'auto') return value;
  const mb = numberWhere('a whole number of MiB, or "auto"', (n) => Number.isSafeInteger(n) && n >= 0)(value, path);
  if (mb === 0 || mb >= LEAST_MEMORY_MB) return mb;
  throw expected(path, `0 for no limit, or ${LEAST_MEMORY_MB} MiB or more`, mb, ` For ${mb} GiB, write ${mb * 1024}.`);
};

const labelValue = satisfying(
  'a string without NUL characters',
  (value): value is string => typeof value === 'string' && !value.includes('\0'),
);

export const sandboxFields = {
  image: matching(/^[A-Za-z0-9][\w.:/@+[\]-]*$/, 'an image reference such as docker.io/library/debian:stable-slim'),
  pull: oneOf('missing', 'always', 'never'),
  pullTimeoutMs: timeout,
  lifetime: oneOf('turn', 'session', 'persistent'),
  workspace: oneOf('disk', 'memory'),
  onChange: oneOf('replace', 'when-idle', 'refuse'),
  cwd: matching(/^(image|~|~?\/[^\0]*)$/, 'an absolute path in the sandbox, one that starts with ~, or "image"'),
  timeoutMs: timeout,
  cpus: numberWhere('0 for no limit, or 0.01 or more', (value) => value === 0 || (value >= 0.01 && value < Infinity)),
  memoryMb,
  diskMb: numberWhere(
    'a whole number, 0 or more, or Infinity',
    (n) => n === Infinity || (Number.isSafeInteger(n) && n >= 0),
  ),
  pids: numberWhere('0 for no limit, or a whole number from 16', (n) => Number.isInteger(n) && (n === 0 || n >= 16)),
  shmMb: count,
  tmpMb: count,
  network,
  allowPrivate,
  mounts,
  env: variables,
  forwardEnv: listOf(hostVariableName),
  passthroughEnv: listOf(hostVariableName),
  user,
  entrypoint: oneOf('auto', 'image'),
  labels: mapOf(
    matching(/^(?!sandkeeper\.)[^\s=\0]+$/, 'a label name outside "sandkeeper.", with no = or space'),
    labelValue,
  ),
  egress,
  project,
  build,
  setup: text,
  services,
} satisfies Record<keyof SandboxOptions, Parser<unknown>>;

/** What Docker and Compose call them. */
const OTHER_NAMES = { volumes: 'mounts', environment: 'env', workdir: 'cwd', workingDir: 'cwd', proxy: 'egress' };

const checkFields = fields(sandboxFields, new Map(Object.entries(OTHER_NAMES)));

/** A symbol, so that it survives a spread of the options and shows in no JSON. */
const LOADER_DEFAULTS = Symbol.for('sandkeeper.loaderDefaults');

type Marked = { [LOADER_DEFAULTS]?: Readonly<Record<string, Default & { value: unknown }>> };

/** The settings that a user wrote, checked. */
export type GivenSpec = ReturnType<typeof checkFields> & Marked;

export const sandboxOptions: Parser<GivenSpec> = (value, path) => {
  const given = checkFields(value, path);
  if (given.build && given.image) throw invalid(`${path} has both image and build. Keep one.`);
  const marks = (value as Marked | undefined)?.[LOADER_DEFAULTS];
  return marks ? { ...given, [LOADER_DEFAULTS]: marks } : given;
};

/**
 * For a loader of configuration: marks the settings that it chose itself, so that a change of its defaults replaces no
 * container. `former` names each of them, with the other values that the loader of 0.1.0 chose.
 */
export function markDefaults(
  options: SandboxOptions,
  chooser: string,
  former: { [Name in keyof SandboxOptions]?: readonly SandboxOptions[Name][] },
): SandboxOptions {
  const marks = Object.entries(former).map(([name, values]) => {
    return [name, { chooser, former: values, value: options[name as keyof SandboxOptions] }];
  });
  const marked: SandboxOptions & Marked = { ...options, [LOADER_DEFAULTS]: Object.fromEntries(marks) };
  return marked;
}

/** The same options as a spec has them, where a limit is a plain number. */
export function withPlainLimits<T extends Pick<SandboxOptions, 'memoryMb' | 'diskMb'>>({
  memoryMb,
  diskMb,
  ...others
}: T) {
  return {
    ...others,
    ...(memoryMb !== undefined && { memoryMb: memoryMb === 'auto' ? 0 : memoryMb, hasAutoMemory: memoryMb === 'auto' }),
    ...(diskMb !== undefined && { diskMb: diskMb === Infinity ? 0 : diskMb, keepsDiskReserve: diskMb !== Infinity }),
  };
}

/** The settings that the user left unsaid. */
export function defaultsOf(given: GivenSpec): Record<string, Default> {
  const written: Readonly<Record<string, unknown>> = given;
  const ours = Object.keys(DEFAULT_SPEC)
    .filter((name) => !(name in given))
    .map((name) => [name, { chooser: 'sandkeeper', former: name in FORMER_DEFAULTS ? [FORMER_DEFAULTS[name]] : [] }]);
  const loaded = Object.entries(given[LOADER_DEFAULTS] ?? {}).filter(([name, { value }]) => written[name] === value);
  return Object.fromEntries([...ours, ...loaded]);
}

/** An override replaces a setting whole, except that `env` and `labels` are added to. */
export function overlay(base: GivenSpec, overrides: GivenSpec): GivenSpec {
  const merged = { ...base, ...overrides };
  if (overrides.image && !overrides.build) delete merged.build;
  for (const name of ['env', 'labels'] as const) {
    if (base[name] && overrides[name]) merged[name] = { ...base[name], ...overrides[name] };
  }
  return merged;
}
