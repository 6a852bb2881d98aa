import type { CodeOutput, RunCodeOptions } from '../contract/code.js';
import { abortSignal, shellOptions } from './call.js';
import { callback, expectedQuietly, fields, invalid, type Parser, timeout } from './schema.js';
import { anyName } from './supervisor.js';

const MAX_CODE_BYTES = 4 * 1024 * 1024;

export const pythonCode: Parser<string> = (value, path) => {
  if (typeof value !== 'string') throw expectedQuietly(path, 'a string of Python code', value);
  if (Buffer.byteLength(value) > MAX_CODE_BYTES) throw invalid(`${path} is over 4 MiB. Pass data with writeFile().`);
  return value;
};

const { cwd, env, shell } = shellOptions;

export const runCodeOptions = fields({
  context: anyName,
  timeoutMs: timeout,
  signal: abortSignal,
  env,
  shell,
  onStdout: callback<string>(),
  onStderr: callback<string>(),
  onResult: callback<CodeOutput>(),
} satisfies Record<keyof RunCodeOptions, Parser<unknown>>);

export const contextOptions = fields({ cwd, shell });
