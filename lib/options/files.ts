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
  signal: satisfying('an AbortSignal', (value) => value instanceof AbortSignal),
  onProgress: callback<number>(),
};

export const hostPath: Parser<string> = (value, path) => resolveHostPath(text(value, path));

export const listOptions = fields({ depth: countFrom(1) }, new Map([['recursive', 'depth']]));
export const removeOptions = fields({ recursive: boolean });
export const uploadOptions = fields(transfer);
export const downloadOptions = fields({ ...transfer, maxBytes: countFrom(0), outsideLinks: boolean });
export const writeOptions = fields({ mode });

export function rangeOptions(value: unknown, path: string): { start: number; end: number } {
  const { start = 0, end = Infinity } = fields({ start: count, end: countFrom(0) })(value, path);
  if (end < start)
    throw invalid(`${path}.end (${end}) is before ${path}.start (${start}). It is the last byte to read.`);
  return { start, end };
}

/** What a caller may take for an option of node:fs. The index that `paths.map(box.readFile, box)` adds is none, nor is 'utf8'. */
function strayOption(extra: unknown, known?: string): string | undefined {
  if (typeof extra === 'string') return /^utf-?8$/i.test(extra) ? undefined : 'an encoding';
  const stray = isRecord(extra) && Object.keys(extra).find((name) => name !== known && extra[name] !== undefined);
  return stray ? JSON.stringify(stray) : undefined;
}

export function readFileOptions(extra: unknown): void {
  const stray = strayOption(extra);
  const advice = 'It gives all of the file as a Buffer: call toString() on that for text.';
  if (stray) throw invalid(`readFile() takes no options, but got ${stray}. ${advice}`);
}

export function writeFileOptions(extra: unknown): { mode?: number } {
  const stray = strayOption(extra, 'mode');
  const advice = 'It replaces the file with a Buffer, or a string as UTF-8: use exec() to append.';
  if (stray) throw invalid(`writeFile() takes no options but mode, and got ${stray}. ${advice}`);
  return writeOptions({ mode: isRecord(extra) ? extra.mode : undefined }, 'options');
}
