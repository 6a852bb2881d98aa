import type { SandboxOptions } from '../../contract/spec.js';
import { sandboxOptions } from '../../options/sandbox.js';
import { expected, expectedQuietly, invalid, isRecord, numberWhere, type Parser } from '../../options/schema.js';
import { engineSizeInMb } from '../../options/sizes.js';
import type { Value } from './value.js';

/** Has the supervisor's own schema judge a value now, while its file and line are known. */
export function asOption<T>(name: keyof SandboxOptions, value: T, path: string): T {
  sandboxOptions({ [name]: value }, `${path}: sandbox`);
  return value;
}

export const scalar: Parser<string> = (value, path) => {
  if (typeof value === 'string') return value.trim();
  throw expectedQuietly(path, 'a single value', value);
};

export const flag: Parser<boolean> = (value, path) => {
  const word = scalar(value, path);
  if (/^(true|yes|y|on|1)$/i.test(word)) return true;
  if (/^(false|no|n|off|0)$/i.test(word)) return false;
  throw expected(path, 'true or false', value);
};

const AMBIGUOUS_NUMBERS = [
  [/^[+-]?0\d+$/, 'YAML reads a leading 0 as octal'],
  [/^\d+(:\d+)+$/, 'YAML reads a colon as base 60'],
  [/^[1-9]\d{0,2}\.000$/, 'a point may mark decimals or thousands'],
  [/^[\d.]+,[\d.,]+$/, 'a comma may mark decimals or thousands'],
] as const;

/** A number in `unit`, however it is spelled, that `check` then accepts. */
export function numberOf(unit: string, check: Parser<number>): Parser<number> {
  return (value, path) => {
    const word = scalar(value, path).replace(/(?<=\d)_(?=\d)/g, '');
    const [, doubt] = AMBIGUOUS_NUMBERS.find(([pattern]) => pattern.test(word)) ?? [];
    const number = word === '' ? Number.NaN : Number(word);
    if (doubt === undefined && Number.isFinite(number)) return check(number, path);
    const hint = doubt === undefined ? '' : ` That is ambiguous: ${doubt}.`;
    throw expected(path, `a plain number (${unit})`, value, hint);
  };
}

export const seconds = numberOf(
  'seconds',
  numberWhere('0 seconds or more', (value) => value >= 0),
);

/** A size as the engine takes it (`1g`, `512m`, or bytes), in MiB rounded up. */
export const sizeInMb: Parser<number> = (value, path) => {
  const word = scalar(value, path);
  if (word === '') return 0;
  return engineSizeInMb(word, path);
};

/** No setting holds anything deeper than a list or a map of scalars. */
function fromJson(json: unknown, place: string, isEntry = false): Value['content'] {
  const entry = (item: unknown): Value => ({ content: fromJson(item, place, true), place });
  if (Array.isArray(json)) return isEntry ? [] : json.map(entry);
  if (!isRecord(json)) return json === null ? null : String(json);
  return new Map(isEntry ? [] : Object.entries(json).map(([name, item]) => [name, entry(item)]));
}

/** A list or a map as it stands, or from text that holds one as JSON. The text may hold secrets, and is never shown. */
export function collectionOf({ content, place }: Value, path: string, example: string): Value[] | Map<string, Value> {
  let parsed = content;
  try {
    if (typeof content === 'string') parsed = fromJson(JSON.parse(content), place);
  } catch {}
  if (typeof parsed === 'object' && parsed !== null) return parsed;
  throw invalid(`${path} holds text that is not a JSON list or map. Write it as ${example}, with double quotes.`);
}
