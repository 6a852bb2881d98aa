import { expected } from './schema.js';

/** A size as Docker's flags take it, in bytes unless it has a unit. Rounds up. */
export function engineSizeInMb(word: string, path: string): number {
  const [, digits, unit = ''] = /^(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/i.exec(word) ?? [];
  if (digits === undefined) throw expected(path, 'a size such as 512m or 1g', word);
  return Math.ceil((Number(digits) * 1024 ** ['', 'k', 'm', 'g', 't'].indexOf(unit.toLowerCase())) / 2 ** 20);
}
