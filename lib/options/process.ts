import type { StartOptions } from '../contract/api.js';
import type { TerminalSize } from '../contract/processes.js';
import type { SharedOptions } from '../contract/shared.js';
import { abortSignal, shellOptions } from './call.js';
import { boolean, count, fields, numberWhere, oneOf, type Parser, required, satisfying, timeout } from './schema.js';

/** The kernel keeps each in 16 bits. */
export const terminalSide = numberWhere(
  'a whole number from 1 to 65535',
  (value) => Number.isInteger(value) && value >= 1 && value <= 0xffff,
);

const terminalSize: Parser<TerminalSize> = (value, path) => {
  const { cols, rows } = fields({ cols: terminalSide, rows: terminalSide }, new Map([['columns', 'cols']]))(
    value,
    path,
  );
  return { cols: required(cols, `${path}.cols`), rows: required(rows, `${path}.rows`) };
};

export const startOptions = fields({
  ...shellOptions,
  signal: abortSignal,
  pty: terminalSize,
  keepBackground: boolean,
} satisfies Record<keyof StartOptions, Parser<unknown>>);

export const sharedOptions = fields({
  ...shellOptions,
  pty: terminalSize,
  stdin: boolean,
  timeoutMs: timeout,
  label: satisfying('a string', (value) => typeof value === 'string'),
} satisfies Record<keyof SharedOptions, Parser<unknown>>);

export const inputOptions = fields({ end: boolean, signal: abortSignal });

/** In the order of their numbers on Linux, from 1. The host's own numbers may be others. */
const SIGNALS =
  'HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS'
    .split(' ')
    .map((name) => `SIG${name}`);

export const signalNumber: Parser<number> = (value, path) => SIGNALS.indexOf(oneOf(...SIGNALS)(value, path)) + 1;

export const followOptions = fields({ offset: count, signal: abortSignal });

export const interruptOptions = fields({ everywhere: boolean });
