import { expected, expectedQuietly, invalid, mapOf, type Parser } from './schema.js';

/** Linux refuses to start a program with a variable of 128 KiB or more, or, by default, with 2 MiB of them. */
const MAX_VARIABLE_BYTES = 120 * 1024;
export const MAX_ENVIRONMENT_BYTES = 1024 * 1024;

const A_NAME = 'a variable name (letters, digits and _; not starting with a digit, _sk_ or _SANDKEEPER_)';

const isName = (value: unknown): value is string =>
  typeof value === 'string' && /^(?!_sk_|_SANDKEEPER_)[A-Za-z_]\w*$/.test(value);

export const variableName: Parser<string> = (value, path) => {
  if (isName(value)) return value;
  // Someone who writes NAME=value or NAME:value here must not see the value in an error.
  const shown = typeof value === 'string' ? value.replace(/([=:\s]).+/s, '$1…') : value;
  throw expected(path, A_NAME, shown);
};

/** What stands here in place of a name is often the secret itself. */
export const hostVariableName: Parser<string> = (value, path) => {
  if (isName(value)) return value;
  throw invalid(`${path} must be ${A_NAME}. Give the name alone: its value comes from hostEnv.`);
};

export const variableValue: Parser<string> = (value, path) => {
  if (typeof value === 'number' || typeof value === 'boolean') return String(value);
  if (typeof value !== 'string') throw expectedQuietly(path, 'a string, a number or a boolean', value);
  if (value.includes('\0')) throw invalid(`${path} holds a NUL character, which no variable can. Encode the value.`);
  if (Buffer.byteLength(value) > MAX_VARIABLE_BYTES) {
    throw invalid(`${path} is over ${MAX_VARIABLE_BYTES} bytes, too long for a variable. Put it in a file.`);
  }
  return value;
};

export const variables = mapOf(variableName, variableValue);
