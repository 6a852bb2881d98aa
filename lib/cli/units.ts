import { InvalidArgumentError } from 'commander';

const UNIT_MS: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  min: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};
const SIZE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];

/** For commander: `0s`, `10m`, `1.5h`, `7d` or `never`, in milliseconds. A bare number would be a guess. */
export function parseDuration(text: string): number {
  if (text === 'never') return Infinity;
  if (text === '0') return 0;
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)(ms|s|m|min|h|d)$/.exec(text) ?? [];
  const unitMs = UNIT_MS[unit];
  if (unitMs === undefined) throw new InvalidArgumentError('Write a duration such as 30s, 10m, 2h or 7d, or "never".');
  return Number(amount) * unitMs;
}

/** In the largest whole unit, as `parseDuration` reads it. */
export function formatAge(ms: number): string {
  const unit = ['d', 'h', 'm'].find((name) => ms >= (UNIT_MS[name] ?? 0)) ?? 's';
  return `${Math.round(Math.max(ms, 0) / (UNIT_MS[unit] ?? 1))}${unit}`;
}

export function formatBytes(bytes: number): string {
  const power = SIZE_UNITS.findLastIndex((_, index) => index === 0 || bytes >= 1024 ** index);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${SIZE_UNITS[power]}`;
}
