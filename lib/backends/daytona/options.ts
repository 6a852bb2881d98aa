import { fields, numberWhere, type Parser, text } from '../../options/schema.js';
import { HOSTED_DEFAULTS, type HostedOptions, reconnectMs } from '../hosted/options.js';

/** docs/hosted.md has every default. The key comes from `DAYTONA_API_KEY`, or the SDK's other settings. */
export interface DaytonaOptions extends HostedOptions {
  /** The region. Default: `DAYTONA_TARGET`, or the organization's. */
  target?: string;
  /** The size of each sandbox's disk. */
  diskGb?: number;
  /** Daytona stops a persistent sandbox that no host has reached for this long, even if a job runs in it. */
  autoStopMs?: number;
}

const parse = fields({
  reconnectMs,
  target: text,
  diskGb: numberWhere('a whole number above 0', (value) => Number.isSafeInteger(value) && value > 0),
  autoStopMs: numberWhere('milliseconds, from five minutes to Infinity', (value) => value >= 300_000),
} satisfies Record<keyof DaytonaOptions, Parser<unknown>>);

const DEFAULTS = { ...HOSTED_DEFAULTS, autoStopMs: 3_600_000 };

export type DaytonaSettings = DaytonaOptions & typeof DEFAULTS;

export const parseOptions = (options: unknown): DaytonaSettings => ({ ...DEFAULTS, ...parse(options, 'daytona()') });
