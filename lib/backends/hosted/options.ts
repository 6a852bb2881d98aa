import { numberWhere } from '../../options/schema.js';

export interface HostedOptions {
  /** How long a broken connection may stay so. A `turn` or `session` sandbox then waits as long again for its owner. */
  reconnectMs?: number;
}

export const HOSTED_DEFAULTS = { reconnectMs: 30_000 };

export type HostedSettings = typeof HOSTED_DEFAULTS;

export const reconnectMs = numberWhere(
  'milliseconds, from 2000 to two minutes',
  (value) => value >= 2000 && value <= 120_000,
);
