import { userName as user } from './call.js';
import { resolveHostPath } from './mounts.js';
import {
  boolean,
  callback,
  count,
  fields,
  invalid,
  isRecord,
  numberWhere,
  type Parser,
  satisfying,
  text,
} from './schema.js';

export const DEFAULT_MAX_DOWNLOAD_BYTES = 10 * 2 ** 30;

const countFrom = (least: number): Parser<number> =>
  numberWhere(
    `a whole number from ${least}, or Infinity`,
    (value) => value === Infinity || (Number.isSafeInteger(value) && value >= least),
  );

const mode = numberWhere(
  'permission bits from 0 to 0o7777, such as 0o644',
  (value) => Number.isInteger(value) && value >= 0 && value <= 0o7777,
);

const transfer = {
  user,
  signal: satisfying('an AbortSignal', (value) => value instanceof AbortSignal),
  onProgress: callback<number>(),
};

export const hostPath: Parser<string> = (value, path) => resolveHostPath(text(value, path));

export const userOptions = fields({ user });
export const statOptions = fields({ user, details: boolean });
export const listOptions = fields({ user, details: boolean, depth: countFrom(1) }, new Map([['recursive', 'depth']]));
export const treeOptions = fields({ user, recursive: boolean });
export const uploadOptions = fields(transfer);
export const downloadOptions = fields({ ...transfer, maxBytes: countFrom(0), outsideLinks: boolean });
export const writeOptions = fields({ user, mode });

export function rangeOptions(value: unknown, path: string): { start: number; end: number; user?: string } {
  const { start = 0, end = Infinity, ...others } = fields({ user, start: count, end: countFrom(0) })(value, path);
  if (end < start)
    throw invalid(`${path}.end (${end}) is before ${path}.start (${start}). It is the last byte to read.`);
  return { start, end, ...others };
}

/** An encoding that was ignored would give a Buffer to a caller who expects text. */
export function readFileOptions(options: unknown): { user?: string } {
  if (options === undefined || (isRecord(options) && !('encoding' in options))) return userOptions(options, 'options');
  throw invalid(
    'readFile() takes only a path and { user }. It gives all of the file as a Buffer: call toString() on that for text.',
  );
}
