import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import type { SupervisorOptions } from '../contract/api.js';
import type { Backend } from '../contract/backend.js';
import type { SandboxEvent } from '../contract/events.js';
import type { Retention } from '../contract/spec.js';
import { resolveHostPath } from './mounts.js';
import { DEFAULT_SPEC, type GivenSpec, sandboxOptions } from './sandbox.js';
import {
  boolean,
  callback,
  duration,
  expected,
  expectedQuietly,
  fields,
  isRecord,
  numberWhere,
  oneOf,
  type Parser,
  required,
  satisfying,
  text,
  timeout,
} from './schema.js';

const MINUTE = 60_000;
const DAY = 24 * 60 * MINUTE;
const MAX_NAME_BYTES = 1024;
const MAX_POOL_SIZE = 256;

export const DEFAULT_RETENTION: Retention = {
  idleMs: 5 * MINUTE,
  sleepMs: 60 * MINUTE,
  removeMs: 7 * DAY,
  dataMs: Infinity,
  trashMs: 7 * DAY,
};

/** Where `dataMs` is unsaid, what holds nothing of the user's is kept this long. */
export const DEFAULT_EMPTY_MS = 30 * DAY;

export interface Settings {
  profile: string;
  stateDir: string;
  snapshotDir: string | undefined;
  backend: Backend | undefined;
  sandbox: GivenSpec;
  /** Only what was said: `retentionFor` adds the key's own, and the defaults. */
  retention: Partial<Retention>;
  startFrom: NonNullable<SupervisorOptions['startFrom']>;
  /** Undefined when the reaper is off. */
  sweepIntervalMs: number | undefined;
  maxSandboxes: number;
  poolSize: number;
  hostEnv: Readonly<Record<string, unknown>>;
  exitHooks: boolean;
  shutdownMs: number;
  onEvent: ((event: SandboxEvent) => unknown) | undefined;
}

/** A key, a profile or a shell's name. None is ever used raw, so any characters will do. */
export const anyName: Parser<string> = (value, path) => {
  if (typeof value === 'string' && value !== '' && Buffer.byteLength(value) <= MAX_NAME_BYTES) return value;
  throw expected(path, `a non-empty string of at most ${MAX_NAME_BYTES} bytes`, value);
};

const BACKEND_METHODS = ['list', 'find', 'create', 'exec', 'resume', 'remove', 'removeSync'];

const backendLike = satisfying(
  'a backend, such as docker() or podman()',
  (value): value is Backend => isRecord(value) && BACKEND_METHODS.every((name) => typeof value[name] === 'function'),
);

const backend: Parser<Backend> = (value, path) => {
  const given = backendLike(value, path);
  const honours: unknown = given.capabilities?.honours;
  if (Array.isArray(honours)) return given;
  const wanted = "a list of the isolating options that the backend applies, such as ['network', 'memoryMb'] or []";
  throw expected(`${path}.capabilities.honours`, wanted, honours);
};

const MISPLACED = new Map([
  ...Object.keys(DEFAULT_SPEC).map((name) => [name, `sandbox.${name}`] as const),
  ...Object.keys(DEFAULT_RETENTION).map((name) => [name, `retention.${name}`] as const),
]);

const supervisorFields = {
  profile: anyName,
  stateDir: text,
  snapshotDir: text,
  backend,
  sandbox: sandboxOptions,
  retention: fields({ idleMs: duration, sleepMs: duration, removeMs: duration, dataMs: duration, trashMs: duration }),
  startFrom: oneOf('options', 'record', 'defaults'),
  reaper: (value, path) => (typeof value === 'boolean' ? value && {} : fields({ intervalMs: timeout })(value, path)),
  maxSandboxes: numberWhere('a whole number above 0, or Infinity', (n) => n >= 1 && n === Math.floor(n)),
  pool: fields({
    size: numberWhere(
      `a whole number from 0 to ${MAX_POOL_SIZE}`,
      (n) => Number.isInteger(n) && n >= 0 && n <= MAX_POOL_SIZE,
    ),
  }),
  hostEnv: (value, path) => {
    if (!isRecord(value)) throw expectedQuietly(path, 'an object such as process.env', value);
    return value;
  },
  exitHooks: boolean,
  shutdownMs: duration,
  onEvent: callback<SandboxEvent>(),
} satisfies Record<keyof SupervisorOptions, Parser<unknown>>;

const supervisorOptions = fields(supervisorFields, MISPLACED);

export function defaultStateDir(): string {
  const base = process.env.XDG_STATE_HOME;
  return join(base && isAbsolute(base) ? base : join(homedir(), '.local', 'state'), 'sandkeeper');
}

export function parseSettings(options: unknown): Settings {
  const given = supervisorOptions(options, 'options');
  const reaper: { intervalMs?: number } | false = given.reaper ?? {};
  return {
    profile: given.profile ?? 'default',
    stateDir: resolveHostPath(given.stateDir ?? defaultStateDir()),
    snapshotDir: given.snapshotDir && resolveHostPath(given.snapshotDir),
    backend: given.backend,
    sandbox: given.sandbox ?? {},
    retention: given.retention ?? {},
    startFrom: given.startFrom ?? 'options',
    sweepIntervalMs: reaper ? (reaper.intervalMs ?? 10 * MINUTE) : undefined,
    maxSandboxes: given.maxSandboxes ?? 256,
    poolSize: given.pool ? required(given.pool.size, 'options.pool.size') : 0,
    hostEnv: given.hostEnv ?? process.env,
    exitHooks: given.exitHooks ?? true,
    shutdownMs: given.shutdownMs ?? 15_000,
    onEvent: given.onEvent,
  };
}
