import { Readable, Writable } from 'node:stream';
import type { ExecOptions, SpawnOptions } from '../contract/api.js';
import { isUserName } from '../policy/accounts.js';
import {
  boolean,
  callback,
  count,
  duration,
  expectedQuietly,
  fields,
  invalid,
  numberWhere,
  type Parser,
  satisfying,
  text,
  timeout,
} from './schema.js';
import { anyName } from './supervisor.js';
import { MAX_ENVIRONMENT_BYTES, variables } from './variables.js';

const MIB = 1024 * 1024;
const MAX_COMMAND_BYTES = 4 * MIB;
/** Well within the longest string that Node can make. */
const MAX_OUTPUT_BYTES = 256 * MIB;

export const command: Parser<string> = (value, path) => {
  if (typeof value !== 'string') throw expectedQuietly(path, 'a string of shell code', value);
  if (value.includes('\0'))
    throw invalid(`${path} holds a NUL character, which no shell can run. Pass binary data as stdin.`);
  if (Buffer.byteLength(value) > MAX_COMMAND_BYTES)
    throw invalid(`${path} is over 4 MiB. Pass data as stdin, or with writeFile().`);
  return value;
};

export const sandboxPath: Parser<string> = (value, path) => {
  const given = text(value, path);
  if (Buffer.byteLength(given) >= 4096)
    throw invalid(`${path} is longer than any path can be (4,095 bytes). Shorten it.`);
  return given;
};

/** Bytes are copied, since the caller may reuse its buffer before they are sent. */
export const bytes: Parser<Uint8Array> = (value, path) => {
  if (typeof value === 'string' || value instanceof Uint8Array) return Buffer.from(value);
  throw expectedQuietly(path, 'a string or a Uint8Array', value);
};

const env: Parser<Record<string, string>> = (value, path) => {
  const parsed = variables(value, path);
  if (Buffer.byteLength(Object.entries(parsed).join()) <= MAX_ENVIRONMENT_BYTES) return parsed;
  throw invalid(`${path} is over 1 MiB in all. Put large values in files.`);
};

export const abortSignal = satisfying('an AbortSignal', (value) => value instanceof AbortSignal);

const writable = satisfying('a writable stream', (value) => value instanceof Writable);

export const userName = satisfying('"root", or the name of a user in the sandbox', isUserName);

export const shellOptions = {
  user: userName,
  cwd: sandboxPath,
  env,
  shell: (value: unknown, path: string) => (value === false ? (false as const) : anyName(value, path)),
} satisfies Record<keyof SpawnOptions, Parser<unknown>>;

export const spawnOptions = fields(shellOptions);

export const execOptions = fields({
  ...shellOptions,
  stdin: (value, path) => (value instanceof Readable ? value : bytes(value, path)),
  stdout: writable,
  stderr: writable,
  timeoutMs: timeout,
  signal: abortSignal,
  onStdout: callback<string>(),
  onStderr: callback<string>(),
  mergeOutput: boolean,
  truncationMarker: boolean,
  maxOutputBytes: numberWhere(
    `a whole number from 0 to ${MAX_OUTPUT_BYTES} (onStdout and onStderr have no limit)`,
    (value) => Number.isInteger(value) && value >= 0 && value <= MAX_OUTPUT_BYTES,
  ),
} satisfies Record<keyof ExecOptions, Parser<unknown>>);

export const logsOptions = fields({
  offset: count,
  maxBytes: numberWhere('a whole number, 4 or more', (value) => Number.isSafeInteger(value) && value >= 4),
});
export const waitOptions = fields({ timeoutMs: duration, signal: abortSignal });
export const listOptions = fields({ disk: boolean });
export const reapOptions = fields({ dryRun: boolean });
export const restoreOptions = fields({ id: text });
